"""DVC's experiments, and `adame compare` on what they leave."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from adame.experiment.reporting.replicates import load_replicate
from tests.projects import all_runs, copy_project, table

SETTINGS = {"first": "0.5", "second": "1e-05", "queued": "0.02", "here": "0.01"}


@pytest.fixture(scope="module")
def swept(reproduced, tmp_path_factory):
    """Two experiments at once, one from the queue, and one in the workspace."""
    sh = reproduced.cd(copy_project(reproduced.folder, tmp_path_factory.mktemp("swept") / "p"))
    run = "dvc exp run --name {} -S boost.beta2={} ".format
    with ThreadPoolExecutor() as pool:
        lines = [run("first", 0.5) + "--temp", run("second", "0.00001") + "--temp"]
        logs = [ran.ok() for ran in pool.map(sh, lines)]
    logs.append(sh(run("queued", 0.02) + "--queue && dvc exp run --run-all").ok())
    logs.append(sh(run("here", 0.01)).ok())
    return sh, "".join(ran.out + ran.err for ran in logs)


@pytest.mark.slow
def test_every_experiment_is_in_the_projects_store_under_its_name(swept):
    sh, _ = swept
    runs = all_runs(sh.folder)
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert len({run.info.experiment_id for run in runs}) == 1
    ours = {run.info.run_name: run for run in runs if run.data.tags.get("adame.method") == "adame"}
    for name, beta2 in SETTINGS.items():
        run = ours[f"adame r0 {name}"]
        assert (run.data.tags["dvc.experiment"], run.data.params["boost.beta2"]) == (name, beta2)
    # MLflow's compare view lines runs up by their keys.
    assert len({frozenset(run.data.params) for run in ours.values()}) == 1
    assert len({frozenset(run.data.metrics) for run in ours.values()}) == 1


@pytest.mark.slow
def test_experiments_share_every_trained_model(swept):
    sh, log = swept
    stages = [run.data.tags["adame.stage"] for run in all_runs(sh.folder)]
    assert [stages.count(name) for name in ("finetune", "train_q", "distill", "boost")] == [
        1,
        1,
        1,
        5,
    ]
    assert "Round 0" in log
    assert "Trained" not in log


@pytest.mark.slow
def test_an_applied_experiment_verifies(swept, tmp_path):
    sh = swept[0].cd(copy_project(swept[0].folder, tmp_path / "p"))
    sh("adame verify && dvc exp apply first && adame verify").ok()
    assert sh.json("adame trace adame")["params"]["boost.beta2"] == 0.5


@pytest.mark.slow
def test_dvc_lists_the_held_out_error_that_compare_gives(swept):
    sh, _ = swept
    key = "results/metrics.json:adame.held_out/worst_error"
    listed = sh(f"dvc exp show --only-changed --sort-by '{key}' --csv").ok().out
    assert all(name in listed for name in SETTINGS)
    shown = json.loads(sh("dvc metrics diff first second --all --json").ok().out)
    held_out = shown["results/metrics.json"]["adame.held_out/worst_error"]
    found = sh.json("adame compare first second")
    assert (found["a"]["held_out"], found["b"]["held_out"]) == (held_out["old"], held_out["new"])
    assert found["params"] == {"boost.beta2": [0.5, 1e-05]}
    assert (found["code"], found["a"]["data_hash"]) == ([], found["b"]["data_hash"])

    by_run = sh.json(f"adame compare {found['a']['runs'][0]} {found['b']['runs'][0]}")
    assert by_run["domains"] == found["domains"]
    text = sh("adame compare first second").ok().out
    assert "boost.beta2: 0.5 → 1e-05" in text
    assert text.index("held-out training rows") < text.index("error on test")


@pytest.mark.slow
def test_a_revision_is_compared_through_the_store_when_dvc_has_lost_it(swept, tmp_path):
    sh = swept[0].cd(copy_project(swept[0].folder, tmp_path / "p"))
    whole = sh.json("adame compare HEAD")
    assert {key: new for key, (_, new) in whole["params"].items()} == {"boost.beta2": 0.01}
    shutil.rmtree(sh / ".dvc/cache")
    assert sh.json("adame compare HEAD") == whole


def test_two_methods_differ_by_what_their_predictions_say(reproduced):
    _, erm, _, adame = table(reproduced.folder)["rows"]
    found = reproduced.json(f"adame compare {erm['runs'][0]} {adame['runs'][0]}")
    evaluated = load_replicate(reproduced / "outputs/evaluate/0")
    predictions = evaluated.predictions
    gaps = predictions.wrong("adame").astype(int) - predictions.wrong("erm")
    for index, name in enumerate(evaluated.evaluation.domain_names):
        change = found["domains"][name]["b_less_a"]
        assert change["mean"] == pytest.approx(gaps[predictions.domains == index].mean())
        assert change["low"] < change["mean"] < change["high"]
    assert found["overall"]["worst"]["b_less_a"] == pytest.approx(erm["adame_less_this"]["worst"])


def test_what_cannot_be_compared_is_bad_input(reproduced):
    split = reproduced.json("adame trace adame")["replicates"][0]["links"][-2]["run"]["id"]
    for words, hint in {
        "no-such-branch": "dvc exp list",
        "HEAD~1": "has no results",
        split: "run of split",
        "workspace --row adam": "Did you mean",
    }.items():
        ran = reproduced(f"adame compare {words}")
        assert (ran.code, ran.out, hint in ran.err) == (2, "", True), ran.err
