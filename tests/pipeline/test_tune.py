"""The stage `tune`, from `dvc repro` to the table."""

import json
import re
import shutil

import pandas as pd
import pytest

from adame.experiment.project.creating import project_files
from adame.experiment.project.layout import STAGES
from adame.provenance.hashing import digest_files
from tests.projects import (
    adame,
    all_runs,
    copy_project,
    make_project,
    record,
    run_stages,
    set_params,
    table,
)

MINE = "{name: Mine, method: 'mine:shrunk', params: {note: /home/ann/n, file: ../scale.txt}}"
METHODS = f"methods=[erm, {MINE}, adame]"
PLUGIN = """
from dataclasses import replace
from pathlib import Path

from adame.methods.ensemble import Ensemble


def shrunk(context, share=1.0, note="", file=""):
    fit = Ensemble.of(context.best)
    return replace(fit, alpha=fit.alpha * share * float(Path(file).read_text()))


shrunk.search = {"share": {"low": 0.1, "high": 1}}
"""


def tuning(project, fit=0):
    return json.loads((project / "outputs/tune/0/tuning.json").read_text())["fits"][fit]


@pytest.fixture(scope="module")
def tuned(terminal, finished, tmp_path_factory):
    """It began with a pipeline that had no `tune`, and with a stage of the user's."""
    folder = tmp_path_factory.mktemp("tuned") / "project"
    folder.mkdir()
    (folder / "mine.py").write_text(PLUGIN)
    (folder.parent / "scale.txt").write_text("1")
    make_project(folder, METHODS, "boost.learning_curve=false")
    shutil.copy(finished / "mlflow.db", folder)
    earlier = project_files(stages=[name for name in STAGES if name != "tune"])["dvc.yaml"]
    users = "  # Mine.\n  hello:\n    cmd: echo hello\nmetrics:"
    (folder / "dvc.yaml").write_text(earlier.replace("metrics:", users))
    ran = terminal.cd(folder)("adame run --set tune.trials=3").ok()
    expected = project_files()["dvc.yaml"].replace("metrics:", users)
    assert (folder / "dvc.yaml").read_text() == expected
    assert re.findall(r"\] (\w+)", ran.err)[:4] == ["download", "split", "tune", "finetune"]
    return folder


@pytest.fixture
def copy(tuned, tmp_path):
    return copy_project(tuned.parent, tmp_path / "copy") / "project"


def test_every_method_has_as_many_runs_and_its_row_takes_the_best(tuned):
    runs = [run.data for run in all_runs(tuned) if "adame.trial" in run.data.tags]
    rows = {row["method"]: row for row in table(tuned)["rows"]}
    for name in ("erm", "Mine", "adame"):
        trials = [run for run in runs if run.tags["adame.trial_of"] == name]
        [chosen] = (run for run in trials if "adame.chosen" in run.tags)
        figures = [run.metrics["held_out/worst_error"] for run in trials]
        assert len(trials) == rows[name]["trials"] == 3
        costs = [run.metrics["training_flops"] for run in trials]
        assert rows[name]["tuning_flops"] == pytest.approx(sum(costs)) and min(costs) > 0
        assert chosen.metrics["held_out/worst_error"] == min(figures)
        assert rows[name]["held_out"]["mean"] == pytest.approx(min(figures))
        for key, value in rows[name]["params"][0].items():
            assert chosen.params[f"method.{key}"] == str(value)
    assert rows["Mine"]["params"][0].keys() == {"note", "file", "share"}
    assert not any("/home/ann" in file.read_text() for file in tuned.glob("results/table.*"))


def test_the_pool_and_the_chosen_adame_are_not_trained_again(tuned):
    assert record(tuned, "finetune").run.metrics["models/trained"] == [(0, 0)]
    assert record(tuned, "boost").run.metrics["models/trained"] == [(0, 3)]  # majority's, and erm


def test_a_tuned_row_is_traced_exported_and_made_again(copy):
    [chain] = json.loads(adame(copy, "trace", "adame/test", "--json").ok().out)["replicates"]
    [chosen] = (trial for trial in chain["trials"] if trial["chosen"])
    assert chosen["params"] == chain["method_params"] and chosen["run"]["url"]
    assert "tune@0" in [link["stage"] for link in chain["links"]]
    adame(copy, "export", "model").ok()
    assert "Mine/test" in adame(copy, "verify", "Mine", "--retrain").ok().out


def test_an_edit_to_a_file_that_a_row_names_reruns_the_stages_that_fit_it(copy):
    before = digest_files(copy / "outputs/fingerprint")
    (copy.parent / "scale.txt").write_text("2")
    adame(copy, "fingerprint").ok()
    after = digest_files(copy / "outputs/fingerprint")
    assert {name for name in before if before[name] != after[name]} == {"tune.json", "boost.json"}


def with_marked_splits(finished, folder, change=lambda frame: frame):
    copy_project(finished, folder)  # making a new store takes seconds
    frame = pd.read_csv(folder / "data.csv")
    frame["split"] = [("train", "train", "val", "test")[row % 4] for row in range(len(frame))]
    change(frame).to_csv(folder / "data.csv", index=False)
    set_params(folder, "data.split=split", "methods=[erm]", "tune={trials: 3, by: val}")
    for stage in ("download", "split", "tune"):
        adame(folder, stage).ok()
    return folder


def test_val_chooses_and_loses_its_certificate_and_test_rows_have_no_say(finished, tmp_path):
    def spoil(frame):
        test = frame["split"] == "test"
        frame.loc[test, "a"] *= -3
        frame.loc[test, "label"] = "yes"
        return frame

    project = run_stages(with_marked_splits(finished, tmp_path / "clean"), "finetune")
    assert tuning(with_marked_splits(finished, tmp_path / "spoilt", spoil)) == tuning(project)
    rows = {row["id"]: row for row in table(project)["rows"]}
    best = min(trial["worst"] for trial in tuning(project)["erm"]["trials"])
    assert rows["erm/val"]["worst"]["mean"] == pytest.approx(best)
    assert rows["erm/val"]["certificate"] is None and rows["erm/test"]["certificate"]
    adame(project, "verify").ok()


def test_a_fit_that_leaves_a_domain_out_is_tuned_without_it(copy):
    set_params(copy, "methods=[erm]", "split.leave_out=each", "tune={trials: 1, by: domain}")
    for stage in ("split", "tune", "finetune", "train-q", "distill", "boost"):
        adame(copy, stage).ok()
    figures = {tuning(copy, fit)["erm"]["trials"][0]["uniform"] for fit in range(4)}
    assert len(figures) == 4


def test_with_no_trials_there_is_no_run_and_other_params_do_not_start_it(project):
    def fingerprint():
        adame(project, "fingerprint").ok()
        return (project / "outputs/fingerprint/tune.json").read_text()

    before, runs = fingerprint(), len(all_runs(project))
    set_params(project, "boost.floor=0.3", "methods=[erm]")
    adame(project, "tune").ok()
    assert (fingerprint(), len(all_runs(project))) == (before, runs)
    set_params(project, "tune.trials=2")
    tuned = fingerprint()
    set_params(project, "boost.floor=0.4")
    assert len({before, tuned, fingerprint()}) == 3
    assert "adame tune" in adame(project, "boost").err


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("methods=[{method: erm, search: {penalty: [1, -1]}}]", "methods.erm.search.penalty"),
        ("time_limit=60", "time_limit"),
        ("split.scheme=train", "tune.by"),
    ],
)
def test_what_cannot_be_tuned_is_refused_before_anything_trains(project, setting, words):
    set_params(project, "tune.trials=2", setting)
    jobs = set(project.glob(".adame/cache/jobs/*"))
    refused = adame(project, "tune")
    assert refused.code == 2 and words in refused.err
    assert set(project.glob(".adame/cache/jobs/*")) == jobs
