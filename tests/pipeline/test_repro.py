"""The real `dvc repro`, and what it leaves in MLflow."""

import json
import re
import shutil
from pathlib import Path

import pytest

from adame.provenance.source import source_files
from tests.projects import (
    DOMAINS,
    adame_process,
    all_runs,
    copy_project,
    dvc,
    figures,
    make_project,
    record,
    shell,
    store,
    table,
)

ALWAYS = ["fingerprint", "sync"]


def ran(output):
    return [name for name in re.findall(r"Running stage '(.*)'", output) if name not in ALWAYS]


def out_of_date(project, env=None):
    """The stages whose own inputs have changed. DVC also reruns all that follow them."""
    dvc(project, "repro", "fingerprint", env=env).ok()
    return set(json.loads(dvc(project, "status", "--json").ok().out)) - set(ALWAYS)


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("repro") / "project")
    assert len(ran(dvc(project, "repro").ok().out)) == 9
    return project


@pytest.fixture
def copy(reproduced, tmp_path):
    return copy_project(reproduced, tmp_path / "project")


def test_each_row_opens_in_mlflow_and_leads_back_to_the_data(reproduced):
    client = store(reproduced).client
    rows = table(reproduced)["rows"]
    assert [row["method"] for row in rows] == ["majority", "erm", "q-ensemble", "adame"]
    head = shell(reproduced, "git", "rev-parse", "HEAD").out.strip()
    for row in rows:
        run = client.get_run(*row["runs"])
        tags = run.data.tags
        assert run.info.status == "FINISHED"
        assert run.data.metrics["test/worst_error"] == row["worst"]["mean"]
        assert run.data.params["boost.rounds"] == "2"
        assert (tags["mlflow.source.git.commit"], tags["adame.git.dirty"]) == (head, "false")
        assert tags["adame.code_hash"] == row["code_hash"]
        assert tags["version.torch"] and tags["hardware.cpu"]
        assert tags["mlflow.parentRunId"] == record(reproduced, "evaluate").run.id
        for step in ("boost.0", "distill.0", "finetune.0", "split.0", "download"):
            run = client.get_run(run.data.tags[f"adame.upstream.{step}"])
            assert run.data.tags["adame.stage"] == step.removesuffix(".0")
            assert run.inputs.dataset_inputs[0].dataset.digest == row["data_hash"]


def test_boosting_logs_its_rounds_and_artifacts(reproduced):
    client, run_id = store(reproduced).client, record(reproduced, "boost").run.id
    rounds = json.loads((reproduced / "outputs/boost/0/rounds.json").read_text())["rounds"]
    curve = sorted(client.get_metric_history(run_id, "objective"), key=lambda point: point.step)
    assert [point.value for point in curve] == [item["objective"] for item in rounds]
    run = client.get_run(run_id)
    assert sum(key.startswith("lambda/") for key in run.data.metrics) == len(DOMAINS)
    assert DOMAINS[2] in run.data.tags.values()
    stored = Path(client.download_artifacts(run_id, "provenance/params.yaml"))
    assert stored.read_text() == (reproduced / "params.yaml").read_text()


def test_only_the_lock_and_results_are_new_to_git(reproduced):
    status = shell(reproduced, "git", "status", "--porcelain").ok().out
    assert status.split() == ["??", "dvc.lock", "??", "results/"]


def test_another_project_gets_the_same_table(reproduced, finished):
    assert figures(reproduced) == figures(finished)


def test_dvc_shows_the_metrics_and_plots(copy):
    shown = json.loads(dvc(copy, "metrics", "show", "--json").ok().out)
    metrics = shown[""]["data"]["results/metrics.json"]["data"]
    assert metrics["adame"]["test/worst_error"] == table(copy)["rows"][-1]["worst"]["mean"]
    dvc(copy, "plots", "show").ok()
    assert "error_by_domain" in (copy / "dvc_plots" / "index.html").read_text()


def test_a_second_repro_runs_and_logs_nothing(copy):
    before = len(all_runs(copy)), table(copy)
    assert ran(dvc(copy, "repro").ok().out) == []
    assert (len(all_runs(copy)), table(copy)) == before


def test_changing_a_penalty_trains_nothing(copy):
    done = adame_process(copy, "run", "--verbose", "--set", "boost.beta2=0.05").ok()
    assert ran(done.err) == ["boost@0", "evaluate@0", "report"]
    assert record(copy, "boost").run.metrics["models/trained"] == [(0, 0)]
    assert done.out.count("Error on test") == 1
    assert "Running stage" not in done.out
    assert record(copy, "evaluate").params["boost.beta2"] == 0.05


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        ("adame/learners/tabular/linear.py", {"finetune@0", "train_q@0", "distill@0", "boost@0"}),
        ("adame/learners/neural/networks.py", set()),
        ("adame/core/solver.py", {"boost@0", "evaluate@0"}),
        ("adame/jobs/cluster.py", set()),
    ],
)
def test_changed_code_reruns_what_depends_on_it(copy, tmp_path, file, stages):
    for name, path in source_files().items():
        target = tmp_path / "site" / name.replace("stages/", "adame_stages/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    with (tmp_path / "site" / file).open("a") as source:
        source.write("CHANGED = True\n")
    assert out_of_date(copy, {"PYTHONPATH": str(tmp_path / "site")}) == stages


def test_changed_data_is_noticed_and_a_touch_is_not(copy):
    data = copy / "data.csv"
    data.write_text(data.read_text())
    assert out_of_date(copy) == set()
    data.write_text(data.read_text().replace(",yes,", ",no,", 1))
    assert out_of_date(copy) == {"download"}


def test_bad_input_in_a_stage_exits_with_2_and_no_traceback(copy):
    done = adame_process(copy, "run", "--set", "data.classes=[yes]")
    assert done.code == 2
    assert "at least two classes" in done.err
    assert "Traceback" not in done.err
    assert (copy / "results" / "table.json").exists()
