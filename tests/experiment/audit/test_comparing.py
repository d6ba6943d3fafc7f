"""`adame compare` on results whose rows differ."""

import json

import pandas as pd
import pytest

from adame.evaluation.predictions import load_predictions
from tests.projects import adame, run_stages, write_table


def test_only_the_rows_that_both_have_give_figures(finished, project):
    frame = pd.read_csv(project / "data.csv")
    noise = pd.read_csv(write_table(project / "data.csv", seed=1)).assign(label="yes")
    pd.concat([frame, noise]).to_csv(project / "data.csv", index=False)
    run_stages(project)

    found = json.loads(adame(project, "compare", finished, "--json").ok().out)
    before, after = (load_predictions(at / "outputs/evaluate/0") for at in (finished, project))
    for side, ours, theirs in (("a", before, after), ("b", after, before)):
        shared = pd.Index(ours.digests).isin(theirs.digests)
        assert 0 < shared.sum() == found["shared_rows"] < len(shared)
        wrong = ours.wrong("adame")[shared]
        assert found["overall"]["average"][side] == pytest.approx(wrong.mean())
    for change in (*found["overall"].values(), *found["domains"].values()):
        assert change["b"] - change["a"] == pytest.approx(change["b_less_a"]["mean"])
    text = " ".join(adame(project, "compare", finished).ok().out.split())
    assert "cannot be compared" in text and "Choose by that" not in text


def test_with_no_shared_row_there_is_no_figure(finished, project):
    write_table(project / "data.csv", seed=1)
    run_stages(project)
    found = json.loads(adame(project, "compare", finished, "--json").ok().out)
    assert found["overall"]["worst"] == {"a": None, "b": None, "b_less_a": None}
    assert "adame assess" in adame(project, "compare", finished).ok().out
