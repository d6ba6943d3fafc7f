"""A project with a requirement, from `init` to its export."""

import pandas as pd
import pytest

from adame import assess, load
from tests.projects import (
    SMALL,
    adame,
    copy_project,
    make_project,
    run_stages,
    set_params,
    table,
    write_table,
)

PROMISE = "is at least 0.7 in every domain"


@pytest.fixture(scope="module")
def required(tmp_path_factory):
    folder = tmp_path_factory.mktemp("required") / "project"
    return run_stages(make_project(folder, "require={recall: 0.7}", "boost.refit=true"))


def test_the_table_and_the_page_show_the_promise_and_who_makes_it(required):
    found = table(required)
    rows = {row["method"]: row for row in found["rows"]}
    assert rows["adame"]["measure"] == "flagged" and PROMISE in rows["adame"]["requirement"]["note"]
    assert rows["majority"]["metrics"]["flagged"]["average"]["mean"] == 1
    assert "not promised" in rows["erm"]["requirement"]["note"]
    assert found["recommended"]["row"] in ("adame/test", "q-ensemble/test")
    for name in ("table.md", "report.html"):
        assert PROMISE in (required / "results" / name).read_text()
    assert "Weak slices" in (required / "results" / "report.html").read_text()
    adame(required, "verify").ok()


def test_the_export_keeps_it_and_one_that_cannot_says_so(required, tmp_path):
    adame(required, "export", tmp_path / "model", "--no-log").ok()
    rows = pd.read_csv(write_table(tmp_path / "new.csv", (2000, 2000, 2000), seed=5))
    rows = rows[rows["label"].astype(str) == table(required)["positive"]]
    found = load(tmp_path / "model").predict(rows) == rows["label"]
    assert 0.7 <= found.groupby(rows["domain"]).mean().min() < 0.9
    assert PROMISE in (tmp_path / "model" / "README.md").read_text()
    [row] = assess(tmp_path / "new.csv", tmp_path / "model", log=False).table.rows
    assert row.measure == "balanced_error" and 0.3 < row.metrics["flagged"].average.mean < 0.7
    ran = adame(required, "export", tmp_path / "erm", "--row", "erm", "--no-log").ok()
    assert "not promised" in ran.err


@pytest.mark.parametrize("setting", ["evaluate.delta=0.01", "require={flagged: 0.1}"])
def test_a_new_delta_or_requirement_outdates_the_thresholds(required, tmp_path, setting):
    project = copy_project(required, tmp_path / "project")
    set_params(project, setting)
    ran = adame(project, "evaluate")
    assert ran.code == 2 and "boost@0 is out of date" in ran.err


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (["objective=balanced"], "require and objective"),
        (["data.label=a", "data.task=regression"], "a regression has none"),
    ],
)
def test_init_refuses_a_clash(tmp_path, settings, said):
    settings = (*SMALL, "require={recall: 0.8}", *settings)
    options = [word for setting in settings for word in ("--set", setting)]
    data = write_table(tmp_path / "data.csv")
    ran = adame(tmp_path, "init", "project", "--data", data, *options)
    assert ran.code == 2 and said in ran.err
