import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from adame import AdaMEClassifier, assess, load
from adame.errors import InputError
from tests.projects import adame, copy_project, store


@pytest.fixture
def project(registered, tmp_path):
    return copy_project(registered, tmp_path / "project")


def promote(project, model, data="new.csv"):
    return adame(project, "assess", data, "--model", model, "--out", "out", "--promote", "demo")


def champion(project):
    return store(project).client.get_model_version_by_alias("demo", "champion")


def test_the_alias_moves_only_to_a_better_model(project, new):
    assert "no champion" in promote(project, "poor").ok().out
    first = champion(project)
    assert int(first.version) == 1 and {"test.worst", "assessed.worst"} <= set(first.tags)

    # In the north, the labels are now just what the champion says.
    north = new["domain"] == "north"
    theirs = load(project / "poor").predict(new)
    new.assign(label=np.where(north, theirs, new["label"])).to_csv(project / "n.csv", index=False)
    ran = promote(project, "good", "n.csv")
    assert ran.code == 1 and "but it is clearly worse in north" in ran.err
    assert not json.loads((project / "out/table.json").read_text())["promotion"]["promoted"]
    ran = promote(project, "good", "data.csv")
    assert ran.code == 1 and "trained on this very data" in ran.err
    assert int(champion(project).version) == 1

    (project / "good/patients.csv").write_text("private")
    assert "is now version 2" in promote(project, "good").ok().out
    table = json.loads((project / "out/table.json").read_text())
    assert [row["method"] for row in table["rows"]] == ["demo/1", "good"]
    tags = champion(project).tags
    assert float(tags["assessed.worst"]) == pytest.approx(table["rows"][1]["worst"]["mean"], 1e-5)
    assert not list((project / "mlartifacts").rglob("patients.csv"))

    for model, why in {"models:/demo/1": "no better", "good": "champion already"}.items():
        ran = promote(project, model)
        assert ran.code == 1 and why in ran.err
    assert int(champion(project).version) == 2


def test_a_version_is_scored_as_its_folder_is(project, monkeypatch):
    monkeypatch.chdir(project)
    table = assess("new.csv", ["poor", "models:/demo/latest"], log=False).table
    assert table.models["poor"] == table.models["demo/1"]
    assert table.rows[0].metrics == table.rows[1].metrics


def test_a_model_that_misses_its_requirement_is_not_promoted(tmp_path, monkeypatch):
    def rows(seed, shift):
        random = np.random.default_rng(seed)
        late, domain = random.random(600) < 0.4, np.resize(["a", "b"], 600)
        delay = random.normal(2 * late - shift * (domain == "b"))
        return pd.DataFrame({"delay": delay, "label": late, "domain": domain})

    monkeypatch.chdir(tmp_path)
    old = rows(0, 0)
    model = AdaMEClassifier([LogisticRegression()], require={"recall": 0.8}, random_state=0)
    model.fit(old[["delay"]], old["label"], old["domain"]).save("model")
    refused = assess(rows(1, 2), "model", promote="demo")
    assert not refused.table.promotion.promoted and "The requirement" in refused.html
    assert re.search(r"required recall of True.* has 0\.\d+ in b\.", refused.table.promotion.why)
    one_miss = pd.DataFrame({"delay": [-9.0], "label": [True], "domain": ["c"]})
    kept = assess(pd.concat([rows(1, 0), one_miss]), "model", promote="demo").table
    assert kept.promotion.promoted and not kept.warnings
    with pytest.raises(InputError, match="Leave out --positive"):
        assess(old, "model", positive=False)
