"""The examples of docs/extending.md, in one project outside the checkout."""

import json
import re
import shutil
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from adame import load
from adame.data.sources.fingerprint import fingerprint
from adame.data.sources.registry import DataParams
from adame.errors import InputError
from adame.experiment.params.sections import parse_params
from adame.experiment.project.freshness import outside_code
from adame.experiment.project.layout import Project
from adame.experiment.project.outputs import Outputs
from adame.methods.ensemble import Ensemble
from adame.methods.registry import checked_fit
from adame.model.folder import read_manifest, write_manifest
from adame.provenance import plugins
from adame.provenance.hashing import digest_bytes
from adame.testing import check_source
from tests.learners.toy_tasks import toy
from tests.methods.contexts import context_of, disagreeing
from tests.projects import (
    SMALL,
    adame,
    all_runs,
    copy_project,
    record,
    run_stages,
    set_params,
    shell,
    table,
)

PAGE = (Path(__file__).parents[1] / "docs" / "extending.md").read_text()
FILES = {name: text for text, name in re.findall(r"```python\n(# (\S+)\n.*?)```", PAGE, re.DOTALL)}
PARAMS = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])


def write_examples(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in FILES.items():
        (folder / name).write_text(text)


def make(folder, *names):
    write_examples(folder)
    few = {"train": {"steps": 20}, "adapt": {"steps": 5}}
    families = PARAMS["finetune"]["families"]
    families = {name: families[name] | (few if name == "mlp" else {}) for name in names}
    settings = [
        *SMALL,
        f"data.source={PARAMS['data']['source']}",
        f"finetune.families={json.dumps(families)}",
        f"methods={json.dumps(PARAMS['methods'])}",
    ]
    options = [word for setting in settings for word in ("--set", setting)]
    adame(folder.parent, "init", folder, "--recipe", "tabular", *options).ok()
    return run_stages(folder)


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    project = make(tmp_path_factory.mktemp("extended") / "project", "centres", "svm", "mlp")
    adame(project, "export", "model", "--row", "average:average").ok()
    return project


@pytest.fixture
def copy(extended, tmp_path):
    return copy_project(extended, tmp_path / "project")


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def fingerprints(project):
    adame(project, "fingerprint").ok()
    return {file.stem: file.read_text() for file in (project / "outputs/fingerprint").iterdir()}


def test_the_examples_are_short_and_pass_their_checks(tmp_path, monkeypatch):
    assert all(len(text.splitlines()) < 40 for text in FILES.values())
    write_examples(tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(FILES["test_mine.py"], {})


def test_the_examples_get_a_traced_row(extended):
    [row] = [row for row in table(extended)["rows"] if row["id"] == "average:average/test"]
    assert row["worst"]["mean"] < 0.3 and row["certificate"] < 1
    [chain] = json.loads(adame(extended, "trace", row["id"], "--json").ok().out)["replicates"]
    assert chain["run"]["url"]
    assert {name.split("/")[0] for name in chain["members"]} == {"centres", "svm", "mlp"}
    stored = zipfile.ZipFile(extended / "outputs/evaluate/0/provenance/source.zip")
    for name in FILES.keys() - {"test_mine.py"}:
        assert stored.read(f"outside/{name}").decode() == FILES[name]
    assert "code that ran" not in adame(extended, "verify").ok().out
    assert not (extended / "__pycache__").exists()


def test_a_loss_gets_a_row_a_curve_and_an_export_without_its_file(copy):
    rows = {row["method"]: row for row in table(copy)["rows"]}
    for figure in ("worst", "held_out"):
        assert rows["mine:loss"][figure]["mean"] < rows["majority"]["worst"]["mean"] - 0.1
    assert "erm-network" in rows
    logged = {key for run in all_runs(copy) for key in run.data.metrics}
    assert any(key.startswith("held_out_curve/worst_error/mine") for key in logged)
    adame(copy, "export", "trained", "--row", "mine:loss").ok()
    assert read_manifest(copy / "trained")["code"]["names"] == ["nets:mlp"]


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        ("clinics.py", {"download"}),
        ("nets.py", {"finetune", "boost"}),
        ("average.py", {"boost"}),
        ("mine.py", {"boost"}),
        ("test_mine.py", set()),
    ],
)
def test_an_edit_reruns_the_stages_that_use_it_and_verify_notes_it(copy, file, stages):
    before = fingerprints(copy)
    (copy / file).write_text(FILES[file] + "EDITED = True\n")
    assert {name for name, now in fingerprints(copy).items() if now != before[name]} == stages
    assert (f"outside/{file}" in adame(copy, "verify").ok().out) == bool(stages)


def test_an_edit_trains_its_own_family_again_and_a_comment_trains_nothing(copy):
    edit(copy / "centres.py", "# (rows, outputs)", "# one row per row")
    assert "Trained" not in adame(copy, "finetune").ok().err
    before = record(copy, "finetune").outputs
    edit(copy / "centres.py", "axis=0) + 1)", "axis=0) + 2)")
    assert set(re.findall(r"Trained (\w+)", adame(copy, "finetune").ok().err)) == {"centres"}
    assert record(copy, "finetune").outputs["scores/0-fit.npy"] != before["scores/0-fit.npy"]


def test_the_weights_that_a_learner_starts_from_are_followed_and_traced(copy):
    edit(copy / "centres.py", "    reads =", "    start: str = ''\n    reads =")
    (copy / "start.bin").write_bytes(b"old")
    set_params(copy, "finetune.families.centres.start=start.bin")
    adame(copy, "finetune").ok()
    traced = adame(copy, "trace", record(copy, "finetune").run.id).ok().out
    assert f"start.bin at {digest_bytes(b'old')}" in traced
    before = fingerprints(copy)
    (copy / "start.bin").write_bytes(b"new")
    assert fingerprints(copy)["finetune"] != before["finetune"]


def test_a_plan_times_outside_learners(copy):
    assert json.loads(adame(copy, "plan", "--json").ok().out)["jobs"]


def test_a_source_may_give_images_and_read_a_file_of_any_format(tmp_path, monkeypatch):
    images, labels, domains = toy("image", 12)
    frame = pd.DataFrame({"image": images.items, "label": labels, "domain": domains})
    frame.to_pickle(tmp_path / "own.bin")
    (tmp_path / "mine.py").write_text(
        "import pandas\ndef load(request):\n"
        "    return pandas.read_pickle(request.root / request.params.path)\n"
    )
    monkeypatch.chdir(tmp_path)
    assert list(check_source("mine:load", path="own.bin").inputs.items) == images.items
    assert fingerprint(DataParams("mine:load", "own.bin"), tmp_path, tmp_path / "hashes")


def test_edited_code_is_not_exported(copy):
    edit(copy / "centres.py", "@ self.weights", "@ -self.weights")
    refused = adame(copy, "export", "again")
    assert refused.code == 2 and "centres.py has changed" in refused.err


@pytest.mark.slow
def test_training_again_runs_the_stored_copy(tmp_path):
    project = make(tmp_path / "project", "centres")
    for name in FILES:
        (project / name).write_text("raise SystemExit('The edited file ran.')\n")
    assert "stages wrote the same bytes" in adame(project, "verify", "--retrain").ok().out


def test_an_export_carries_its_code_and_runs_it_only_when_trusted(copy, tmp_path, monkeypatch):
    from mlflow.pyfunc import load_model

    model = Path(shutil.move(copy / "model", tmp_path / "model"))
    assert read_manifest(model)["code"]["names"] == ["centres:Lines", "nets:mlp"]
    assert sorted(file.name for file in (model / "code").iterdir()) == ["centres.py", "nets.py"]
    frame = Outputs(Project.at(copy), 0).inputs.frame
    frame.to_csv(tmp_path / "new.csv", index=False)
    plugins.use_folder(None)
    refused = adame(tmp_path, "predict", model, "new.csv")
    assert refused.code == 2 and "centres:Lines" in refused.err and "--trust-code" in refused.err
    with pytest.raises(InputError, match="ADAME_TRUST_CODE"):
        load_model(str(model))
    assert "centres" not in sys.modules

    edit(copy / "centres.py", "@ self.weights", "@ -self.weights")
    monkeypatch.syspath_prepend(copy)
    outputs = Outputs(Project.at(copy), 0)
    wanted = outputs.ensembles["average:average"].eval_logits().argmax(axis=1)
    found = load(model, trust_code=True).predict_proba(frame).argmax(axis=1)
    np.testing.assert_array_equal(found[outputs.partition.eval_rows], wanted)
    adame(tmp_path, "predict", model, "new.csv", "--trust-code").ok()
    adame(tmp_path, "mixture", model, "new.csv", "--trust-code").ok()
    monkeypatch.setenv("ADAME_TRUST_CODE", "1")
    assert len(load_model(str(model)).predict(frame)) == len(frame)


def test_a_manifest_that_names_no_code_gets_none_run(copy):
    manifest = read_manifest(copy / "model")
    (copy / "model" / "manifest.json").unlink()
    del manifest["digest"]
    write_manifest(copy / "model", manifest | {"code": {"names": [], "libraries": {}}})
    with pytest.raises(InputError, match="needs outside code"):
        load(copy / "model")


def test_entry_points_give_short_names_and_their_package_is_stored(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    write_examples(site / "plugin")
    (site / "plugin-1.0.dist-info").mkdir()
    (site / "plugin-1.0.dist-info" / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    (site / "plugin-1.0.dist-info" / "entry_points.txt").write_text(
        "[adame.learners]\ncentres = plugin.centres:Centres\n"
        "[adame.methods]\naverage = plugin.average:average\nmine = plugin.mine:loss\n"
        "[adame.sources]\nclinics = plugin.clinics:load\n"
    )
    checks = re.sub(r'"(\w+):\w+"', r'"\1"', FILES["test_mine.py"])
    shell(tmp_path, sys.executable, "-c", checks, env={"PYTHONPATH": str(site)}).ok()

    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(plugins, "registered", plugins.registered.__wrapped__)
    params = parse_params(
        "{data: {source: clinics}, methods: [average], train_q: {learner: {kind: sklearn}},"
        "finetune: {families: {own: {kind: centres, sharpness: 2}}}}"
    )
    assert params.finetune.families["own"].params == {"sharpness": 2}
    names = ("average", "centres", "clinics")
    assert list(outside_code(params)) == [f"outside/plugin/{name}.py" for name in names]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda member: None, "Return an Ensemble"),
        (lambda member: Ensemble((member,), np.ones((2, 1))), r"the shape \(1, 1\)"),
        (lambda member: Ensemble((member,), -np.ones((1, 1))), "weights >= 0"),
        (lambda member: Ensemble.of(replace(member, models=member.models[:1])), "is taken"),
    ],
)
def test_a_methods_bad_answer_is_refused(answer, message, tmp_path):
    context = context_of(disagreeing((60,)), tmp_path)
    with pytest.raises(InputError, match=message):
        checked_fit("mine:method", lambda context: answer(context.best), context)
