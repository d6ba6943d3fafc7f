import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from adame import load
from adame.data.images.sequences import PACKED_BYTES
from adame.experiment.project.layout import Project
from adame.experiment.project.records import as_record, read_record, stored_records, write_record
from adame.model.folder import is_model_folder, read_manifest
from adame.provenance.hashing import digest_files
from tests.learners.toy_tasks import toy
from tests.model.exported import assert_as_evaluated, evaluated
from tests.pipeline.forgery import forge
from tests.projects import SMALL, adame, make_project, set_params, table

MIXED = (
    "finetune.families={linear: {kind: linear}, trees: {kind: trees, rounds: 8, adapt_rounds: 4, "
    "extra_rounds: 0}, forest: {kind: forest, trees: 4}}",
    "train_q.learner={kind: trees, rounds: 15, adapt_rounds: 3, extra_rounds: 0}",
    "distill.keep=gate",
    "boost.refit=true",
    "boost.cost_penalty=0.002",
    "baselines={stumps: 5}",
    "methods=[erm-ensemble, dfr, dmsa, multiboost, adanet, adame-student, adame]",
)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Every table learner, with a text column, empty cells, and classes that look like code."""
    project = make_project(tmp_path_factory.mktemp("mixed") / "project", *MIXED)
    frame = pd.read_csv(project / "data.csv")
    frame["label"] = frame["label"].map({"yes": "=1+1", "no": "<b>|007"})
    frame["Shade"] = np.resize(["dark", "light", None], len(frame))
    frame.loc[::7, "a"] = np.nan
    frame.to_csv(project / "data.csv", index=False)
    return evaluated(project)


@pytest.mark.parametrize("method", MIXED[-1].partition("=")[2].strip("[]").split(", "))
def test_each_rows_model_predicts_what_evaluate_scored(mixed, tmp_path, method):
    adame(mixed, "export", tmp_path / "model", "--row", f"{method}/test", "--no-log").ok()
    assert_as_evaluated(mixed, tmp_path / "model", mixed / "data.csv", method)
    if method == "adame-student":
        ensemble = load(tmp_path / "model").ensemble
        assert [len(member.models) for member in ensemble.members] == [1] and not ensemble.gate


def test_names_stay_text_in_the_card_and_the_csv(mixed, tmp_path):
    adame(mixed, "export", tmp_path / "model", "--no-log").ok()
    card = (tmp_path / "model" / "README.md").read_text()
    assert "&lt;b&gt;\\|007" in card and "Shade (category)" in card
    assert "| linear |" in card and "likeliest" not in card
    assert (
        "Shade" in json.loads((tmp_path / "model" / "MLmodel").read_text())["signature"]["inputs"]
    )
    adame(tmp_path, "predict", "model", mixed / "data.csv", "--out", "out.csv").ok()
    assert set(pd.read_csv(tmp_path / "out.csv")["prediction"]) == {"'=1+1", "<b>|007"}
    assert set(load(tmp_path / "model").predict(mixed / "data.csv")) == {"=1+1", "<b>|007"}


def test_the_card_and_the_manifest_hold_the_rows_figures_and_origin(shipped, folder):
    [row] = [row for row in table(shipped)["rows"] if row["id"] == "adame/test"]
    card, source = (folder / "README.md").read_text(), read_manifest(folder)["provenance"]
    for name, figure in row["domains"].items():
        escaped = name.replace("&", "&amp;")
        assert f"| {escaped} | {figure['n']} | {figure['mean']:.3f} |" in card
    assert f"Certificate: {np.ceil(row['certificate'] * 1000) / 1000:.3f}" in card
    assert [source["run"]] == row["runs"] and row["runs"][0] in card
    assert source["data_hash"] == row["data_hash"] and source["code_hash"] == row["code_hash"]
    assert [as_record(entry).stage for entry in source["records"]][::6] == ["download", "evaluate"]


def test_the_card_vouches_only_for_what_the_installed_learners_keep(project, folder):
    assert "may keep more" not in (folder / "README.md").read_text()
    record = read_record(project / "outputs/finetune/0")
    record.code["adame/learners/base.py"] = "0" * 32
    write_record(record, project / "outputs/finetune/0")
    adame(project, "export", "model", "--no-log").ok()
    assert "may keep more" in (project / "model/README.md").read_text()


def test_exporting_again_gives_the_same_bytes_and_no_link_to_the_project(project, folder):
    for _ in range(2):
        adame(project, "export", "deep/model", "--no-log").ok()
    copy = project / "deep" / "model"
    assert is_model_folder(copy) and digest_files(copy) == digest_files(folder)
    files = [path for path in copy.rglob("*") if path.is_file()]
    assert all(path.stat().st_nlink == 1 and not path.is_symlink() for path in files)
    assert len(files) == 11
    packed = map(Path, zipfile.ZipFile(copy / "models.zip").namelist())
    assert {path.suffix for path in packed} == {".json", ".safetensors"}
    assert [path.name for path in copy.parent.iterdir()] == ["model"]


def test_large_models_are_not_packed(project, folder, monkeypatch):
    monkeypatch.setattr("adame.model.folder._PACKED_BYTES", 100)
    shutil.copytree(folder, project / "model")
    adame(project, "export", "model", "--no-log").ok()
    assert (project / "model/models/0").is_dir() and not (project / "model/models.zip").exists()
    assert_as_evaluated(project, project / "model", project / "data.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--row", "adme/test"], "adame/test"),
        (["--replicate", "5"], "--replicate"),
        (["--register", "a/b"], "no /"),
        (["--register", "a", "--no-log"], "--no-log"),
    ],
)
def test_a_bad_option_is_named(finished, tmp_path, options, message):
    ran = adame(finished, "export", tmp_path / "model", *options)
    assert ran.code == 2 and message in ran.err and not any(tmp_path.iterdir())


def test_outputs_that_are_stale_or_missing_are_refused(project):
    set_params(project, "boost.floor=0.9")
    ran = adame(project, "export", "model")
    assert ran.code == 2 and "boost.floor" in ran.err
    shutil.rmtree(project / "outputs")
    assert "adame run" in adame(project, "export", "model").err


def test_a_project_whose_images_cannot_be_read_still_exports_a_whole_model(tmp_path):
    """As in a clone of a WILDS project, whose outputs only link to the images."""
    images, labels, domains = toy("image", 60)
    for row, content in enumerate(images.items):
        path = tmp_path / "photos" / str(domains[row]) / str(labels[row]) / f"{row}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    hog = "{kind: hog, landmarks: 16}"
    settings = [*SMALL[2:], f"finetune.families={{hog: {hog}}}", f"train_q.learner={hog}"]
    options = [word for setting in settings for word in ("--set", setting)]
    adame(tmp_path, "init", "project", "--data", "photos", *options).ok()
    project = evaluated(tmp_path / "project")
    files = sorted((tmp_path / "photos").rglob("*.png"))
    packed = project / "outputs" / "download" / PACKED_BYTES
    packed.write_bytes(bytes(packed.stat().st_size))
    forge(packed.parent)  # so that this is what download wrote, and the later stages read
    for later, folder in stored_records(Project.at(project)):
        later.inputs["download"] = read_record(packed.parent).content_hash
        write_record(later, folder)
    shutil.rmtree(project / ".adame" / "cache")
    assert "--fast" in adame(project, "export", "model", "--no-log").ok().err
    model = load(project / "model", fast=True)
    assert model.predict(files).tolist() == load(project / "model").predict(files).tolist()
    assert "cannot tell" in model.mixture(files).warnings[0]


def test_one_domain_gives_a_model_with_no_gate(tmp_path):
    project = evaluated(make_project(tmp_path / "project", "data.domains=[north]"))
    adame(project, "export", "model", "--no-log").ok()
    data = pd.read_csv(project / "data.csv")
    assert_as_evaluated(project, project / "model", data)
    model = load(project / "model")
    assert model.predict_gate(data).shape == (len(data), 0)
    assert [source.share for source in model.mixture(data[:240]).sources] == [1.0]
    assert model.mixture(data[240:]).unfamiliar
