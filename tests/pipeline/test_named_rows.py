"""Rows with names and params of their own, from the fit to every command."""

import json

import pandas as pd
import pytest

import adame as library
from tests.projects import (
    adame,
    all_runs,
    copy_project,
    make_project,
    run_stages,
    set_params,
    table,
)

OURS, STIFF = "Ours (α/β) & co", "Stiff"
METHODS = (
    "methods=[erm, {name: Stiff, method: erm, params: {penalty: 5000}}, "
    "{name: weak, method: reweight, params: {power: 0.1}}, reweight, "
    f"{{name: '{OURS}', method: adame, params: {{linear.adapt_penalty: 0.3}}}}]"
)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("named") / "project"
    return run_stages(make_project(folder, METHODS, "baselines.cross_fit=true"))


def rows(project):
    return {row["method"]: row for row in table(project)["rows"]}


def test_a_rows_params_give_what_a_project_with_those_params_gives(project, tmp_path):
    other = copy_project(project, tmp_path / "other")
    set_params(other, "methods=[adame]", "finetune.families.linear.adapt_penalty=0.3")
    plain, named = rows(run_stages(other, "finetune"))["adame"], rows(project)[OURS]
    assert (named["metrics"], named["held_out"]) == (plain["metrics"], plain["held_out"])


def test_one_method_gives_two_rows_that_differ(project):
    found = rows(project)
    assert list(found) == ["majority", "erm", STIFF, "weak", "reweight", OURS]
    for first, second in ("erm", STIFF), ("weak", "reweight"):
        assert found[first]["algorithm"] == found[second]["algorithm"]
        assert found[first]["metrics"]["log_loss"] != found[second]["metrics"]["log_loss"]
        assert found[first]["held_out"] and found[second]["held_out"]


def test_adame_is_the_featured_row_under_any_name(project):
    assert rows(project)["erm"]["adame_less_this"] and not rows(project)[OURS]["adame_less_this"]
    evaluation = json.loads((project / "outputs/evaluate/0/evaluation.json").read_text())
    assert evaluation["rounds"] and evaluation["methods"][OURS]["bound"]


def test_its_params_reach_the_table_mlflow_and_trace(project):
    assert rows(project)[STIFF]["params"] == [{"penalty": 5000}]
    [run] = (run for run in all_runs(project) if run.data.tags.get("adame.method") == STIFF)
    assert (run.data.params["method.penalty"], run.data.params["algorithm"]) == ("5000", "erm")
    traced = json.loads(adame(project, "trace", f"{STIFF}/test", "--json").ok().out)
    assert traced["replicates"][0]["method_params"]["method.penalty"] == "5000"
    assert "5000" in (project / "results/table.md").read_text()


def test_it_is_exported_verified_and_compared(project, tmp_path):
    adame(project, "export", tmp_path / "model", "--row", OURS).ok()
    frame = pd.read_csv(project / "data.csv")
    assert (library.load(tmp_path / "model").predict(frame) == frame["label"]).mean() > 0.85
    adame(project, "verify", STIFF).ok()
    assert OURS in adame(project, "compare", "workspace", "workspace", "--row", OURS).ok().out
