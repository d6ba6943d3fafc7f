"""What `adame ui` opens on: one line per setting, with its stages and methods beneath."""

import json

import pytest

from adame.experiment.tracking import overview
from adame.experiment.tracking.store import PARENT_TAG
from tests.projects import adame, all_runs, record, run_stages, set_params, store, table


def lines(project):
    return {run.info.run_id: run for run in all_runs(project) if PARENT_TAG not in run.data.tags}


def view(project):
    opened = store(project)
    experiment = all_runs(project)[0].info.experiment_id
    key = overview.save_view(opened, experiment).partition("viewStateShareKey=")[2]
    tags = opened.client.get_experiment(experiment).tags
    return json.loads(tags[f"mlflow.sharedViewState.{key}"])


def test_each_setting_is_one_line_with_its_figures_and_what_differs(project, monkeypatch):
    first, client = record(project, "report").run.id, store(project).client
    old_boost = record(project, "boost").run.id
    set_params(project, "boost.beta2=0.3")
    with monkeypatch.context() as patch:
        patch.setattr("adame_stages.boost.RoundLog.save", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            adame(project, "boost")
    run_stages(project, "boost")
    adame(project, "report").ok()  # the same setting again
    second = record(project, "report").run.id

    assert set(lines(project)) == {first, second}
    for stage, line in {"finetune": first, "boost": second, "evaluate": second}.items():
        assert client.get_run(record(project, stage).run.id).data.tags[PARENT_TAG] == line
    shown, row = lines(project)[second].data, table(project)["rows"][-1]
    assert shown.metrics["held_out/worst_error"] == row["held_out"]["mean"]
    assert shown.metrics["test/worst_error"] == row["worst"]["mean"]
    assert shown.metrics["test/error/north"] == row["domains"]["north"]["mean"]
    assert "| São Paulo &amp; Co." in shown.tags["mlflow.note.content"]
    assert client.get_run(row["runs"][0]).data.tags["adame.method"] == "adame"
    columns = [
        "metrics.`held_out/worst_error`",
        "metrics.`test/worst_error`",
        "tags.`adame.recommended`",
        "params.`boost.beta2`",
    ]
    assert (view(project)["selectedColumns"], view(project)["searchFilter"]) == (columns, "")
    assert "weights" in adame(project, "trace", old_boost).ok().out  # its outputs are gone
    assert "boost.beta2" in adame(project, "compare", first, second).ok().out

    monkeypatch.setattr(overview, "_RUNS_ON_A_PAGE", 5)
    found = store(project).search(
        [lines(project)[first].info.experiment_id], view(project)["searchFilter"]
    )
    assert {run.data.tags["adame.stage"] for run in found} == {"report"}


def test_a_rebuilt_store_has_the_same_line(finished, project):
    before = lines(finished)
    (project / "mlflow.db").unlink()
    adame(project, "sync").ok()
    assert list(lines(project)) == list(before) == [record(project, "report").run.id]
