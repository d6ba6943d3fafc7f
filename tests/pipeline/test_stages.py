"""Stages called one at a time."""

import shutil

import pandas as pd
import pytest

from adame.provenance.hashing import digest_files
from tests.projects import (
    STAGES,
    adame,
    all_runs,
    make_project,
    record,
    run_stages,
    set_params,
    table,
    write_table,
)


def refused(project, *arguments):
    done = adame(project, *arguments)
    assert done.code == 2, done.out + done.err
    return done.err


def trained_nothing(project):
    return not list(project.glob(".adame/cache/jobs/*"))


@pytest.mark.parametrize(
    ("stage", "missing", "command"),
    [
        ("split", "download", "adame download"),
        ("finetune", "split", "adame split --replicate 0"),
        ("distill", "train_q", "adame train-q --replicate 0"),
        ("evaluate", "boost", "adame boost --replicate 0"),
        ("report", "evaluate", "adame evaluate --replicate 0"),
    ],
)
def test_a_missing_input_names_the_stage_to_run(project, stage, missing, command):
    shutil.rmtree(project / "outputs" / missing)
    assert f"`{command}`" in refused(project, stage)


def test_a_stage_refuses_inputs_made_with_other_params(project):
    set_params(project, "split.folds=3")
    assert "split.folds changed" in refused(project, "boost")
    adame(project, "split").ok()
    assert "`adame finetune --replicate 0`" in refused(project, "boost")


def test_a_stage_refuses_inputs_made_from_other_data(project):
    write_table(project / "data.csv", seed=1)
    assert "`adame download`" in refused(project, "finetune")
    adame(project, "download").ok()
    assert "`adame split --replicate 0`" in refused(project, "finetune")


@pytest.mark.parametrize("command", [*STAGES, "run", "ui", "sync"])
def test_a_command_outside_a_project_says_so_and_writes_nothing(tmp_path, command):
    assert "adame init" in refused(tmp_path, command)
    assert list(tmp_path.iterdir()) == []


def test_an_unlisted_replicate_is_refused(finished):
    assert "replicates" in refused(finished, "split", "--replicate", "7")


def test_a_tiny_domain_is_set_aside_with_a_warning_or_stops_at_split(project):
    write_table(project / "data.csv", sizes=(100, 100, 2))
    adame(project, "download").ok()
    said = " ".join(adame(project, "split").ok().err.split())
    assert "only train the all-domain members: 'São Paulo & Co.'" in said
    set_params(project, "split.min_domain_rows=1")
    assert "São Paulo & Co." in refused(project, "split")


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("methods=[expert-nort]", "expert-north"),
        ("boost.bounds={nort: [0.1, 0.5]}", "north"),
        ("boost.bounds={north: [0.7, 1], south: [0.7, 1]}", "bounds"),
        ("train_q.learner={kind: cnn}", "train_q.learner.kind"),
    ],
)
def test_a_slip_in_a_late_section_stops_before_any_training(project, setting, said):
    shutil.rmtree(project / ".adame" / "cache")
    set_params(project, setting)
    assert said in refused(project, "finetune")
    assert trained_nothing(project)


@pytest.mark.parametrize("setting", ["boost.flor=0.1", "boost.floor=2", "data.path=gone.csv"])
def test_run_keeps_params_as_they_were_when_a_setting_is_refused(project, setting):
    before = (project / "params.yaml").read_bytes()
    assert setting.partition("=")[0] in refused(project, "run", "--set", setting)
    assert (project / "params.yaml").read_bytes() == before


def test_a_diverged_loss_names_the_member_and_leaves_a_failed_run(tmp_path):
    settings = [
        "data.max_per_domain=100",
        "finetune.families.cnn.train="
        "{epochs: 4, optimiser: sgd, learning_rate: 1.0e+30, warmup: 0}",
    ]
    adame(tmp_path, "init", "digits", *(word for item in settings for word in ("--set", item))).ok()
    project = tmp_path / "digits"
    adame(project, "download").ok()
    adame(project, "split").ok()
    done = adame(project, "finetune")
    assert done.code == 1
    assert "Training cnn, fold 0 stopped" in done.err
    assert not (project / "outputs" / "finetune").exists()
    [run] = [run for run in all_runs(project) if run.data.tags["adame.stage"] == "finetune"]
    assert run.info.status == "FAILED"
    assert "cnn, fold 0" in run.data.tags["adame.error"]


def test_a_failed_stage_keeps_its_last_output(project):
    before = digest_files(project / "outputs" / "boost")
    set_params(project, "methods=[expert-nowhere]")
    refused(project, "boost")
    assert digest_files(project / "outputs" / "boost") == before


def test_shuffling_the_test_labels_changes_no_trained_artifact(tmp_path):
    projects = [make_project(tmp_path / name) for name in ("plain", "shuffled")]
    rows = pd.read_csv(projects[0] / "data.csv")
    rows["split"] = ["test" if index % 3 == 0 else "train" for index in rows.index]
    rows.to_csv(projects[0] / "data.csv", index=False)
    test = rows["split"] == "test"
    rows.loc[test, "label"] = rows["label"][test].sample(frac=1, random_state=0).to_numpy()
    rows.to_csv(projects[1] / "data.csv", index=False)
    plain, shuffled = map(run_stages, projects)
    for stage in ("split", "finetune", "train_q", "distill", "boost"):
        assert record(plain, stage).content_hash == record(shuffled, stage).content_hash
    assert table(plain)["rows"][-1]["average"] != table(shuffled)["rows"][-1]["average"]


def test_with_one_domain_adame_is_adanet(project):
    set_params(project, "data.domains=[north]", "methods=[adanet, adame]", "replicates=[0, 1]")
    _, adanet, ours = table(run_stages(project))["rows"]
    assert adanet["domains"] == ours["domains"]
    assert len(ours["runs"]) == 2
    assert ours["worst"]["std"] is not None
