import getpass
import io
import json
import re
import shutil
import sys
import zipfile
from dataclasses import replace
from importlib import metadata

import pandas as pd
import pytest
from packaging.utils import canonicalize_name

from adame.data.store import load_inputs
from adame.evaluation.predictions import load_predictions, save_predictions
from adame.experiment.audit.bundled import MANIFEST, ORIGINALS, read_manifest, write_manifest
from adame.experiment.bundle.launcher import LIBRARIES
from adame.experiment.project.environment import _needed
from adame.experiment.project.layout import Project
from adame.experiment.study.results import note_outcomes
from adame.provenance.hashing import digest_files
from tests.projects import SMALL, adame, run_stages, set_params, shell, table, write_table

LOADED = """
import sys
from adame_stages.cli import invoke
code = invoke(["verify"])
print(sys.modules["adame"].__file__, *{name.partition(".")[0] for name in sys.modules})
sys.exit(code)
"""


def unpack(file, folder):
    zipfile.ZipFile(file).extractall(folder)
    return folder


def contents(file):
    """Every file of an archive, and of the archives in it."""
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            content = archive.read(name)
            if name.endswith((".zip", ".whl", ".npz")):
                yield from ((f"{name}/{n}", part) for n, part in contents(io.BytesIO(content)))
            else:
                yield name, content


def holding(file, text):
    return [name for name, content in contents(file) if text.encode() in content]


@pytest.fixture(scope="module")
def packed(reproduced, tmp_path_factory):
    file = tmp_path_factory.mktemp("packed") / "paper.zip"
    return file, adame(reproduced.folder, "bundle", file).ok().out


@pytest.fixture
def unpacked(packed, tmp_path):
    return unpack(packed[0], tmp_path / "unpacked")


def test_every_row_verifies_from_the_bundle_alone(reproduced, packed, unpacked, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///the-reviewers-own.db")
    lines = adame(unpacked, "verify").ok().out.splitlines()
    links = "bundle data split members Q gate weights predictions table params source dvc.lock"
    assert set(links.split()) <= {line.split()[1] for line in lines if line.startswith("ok")}
    assert lines[-1] == "Verified 4 rows." and lines[0].split()[-1] in packed[1]
    assert table(unpacked) == table(reproduced.folder)
    assert reproduced("git status --porcelain").out == ""


def test_it_holds_no_user_path_input_or_model(reproduced, packed, unpacked):
    file, names = packed[0], zipfile.ZipFile(packed[0]).namelist()
    user = f'"{getpass.getuser()}"'
    assert user in (reproduced / "outputs/split/0/run.json").read_text()
    assert not [name for name in holding(file, user) if not name.endswith(".py")]
    assert not holding(file, str(reproduced.folder.parent))
    assert not [name for name in names if re.search(r"models/|inputs\.parquet|data\.csv", name)]
    assert sum(name.endswith("source.zip") for name in names) == 1
    row = load_predictions(reproduced / "outputs/evaluate/0").rows[0]
    hashed = load_inputs(reproduced / "outputs/download", reproduced.folder).digests[row]
    assert not holding(file, hashed.decode())


def test_a_change_to_any_file_fails(unpacked):
    for name in (*read_manifest(unpacked), MANIFEST):
        before = (unpacked / name).read_bytes()
        middle = len(before) // 2
        (unpacked / name).write_bytes(before[:middle] + b"7" + before[middle:])
        ran = adame(unpacked, "verify")
        assert (ran.code, ran.out.split()[:2]) == (1, ["BROKEN", "bundle"]) and name in ran.out
        (unpacked / name).write_bytes(before)
    (unpacked / "requirements.txt").unlink()
    assert "requirements.txt is missing" in adame(unpacked, "verify").out


@pytest.mark.parametrize("what", ["predictions", "members", "table"])
def test_a_forgery_fails_with_a_new_manifest_too(unpacked, what):
    if what == "predictions":
        said = load_predictions(folder := unpacked / "outputs/evaluate/0")
        save_predictions(replace(said, predicted=said.predicted * 0 + said.labels), folder)
    elif what == "members":
        scores = unpacked / "outputs/finetune/0/scores"
        shutil.copy(scores / "0-eval.npy", scores / "1-eval.npy")
    else:
        file, worst = unpacked / "results/table.json", table(unpacked)["rows"][0]["worst"]["mean"]
        file.write_text(file.read_text().replace(repr(worst), "0.001"))
    (unpacked / MANIFEST).unlink()
    write_manifest(unpacked, digest_files(unpacked))
    ran = adame(unpacked, "verify")
    assert (ran.code, ran.out.splitlines()[-2].split()[:2]) == (1, ["BROKEN", what])


def test_a_project_cannot_excuse_a_missing_file_as_a_bundle_does(project, unpacked):
    shutil.rmtree(project / "outputs/finetune/0/models")
    shutil.copy(unpacked / "outputs/finetune/0" / ORIGINALS, project / "outputs/finetune/0")
    assert "is missing" in adame(project, "verify").out


def test_its_wheel_checks_it_with_only_the_libraries_that_are_installed_for_that(unpacked):
    [wheel] = unpacked.glob("wheels/*.whl")
    site = unpack(wheel, unpacked.parent / "site")
    ran = shell(unpacked, sys.executable, "-P", "-c", LOADED, env={"PYTHONPATH": str(site)}).ok()
    source, *modules = ran.out.splitlines()[-1].split()
    assert source.startswith(str(site))
    [ours] = metadata.distributions(path=[str(site)])
    installed = _needed([*ours.requires, *LIBRARIES], {})
    pins = dict(re.findall(r"(?m)^(\S+)==(\S+)", (unpacked / "requirements.txt").read_text()))
    assert installed.items() <= pins.items() and "torch" in pins.keys() - installed.keys()
    # A library may import another if it is there. Only our own imports must be.
    imported = set(re.findall(r"(?m)^(?:from|import) (\w+)", _our_source(site)))
    owners = metadata.packages_distributions()
    used = {canonicalize_name(owners[m][0]) for m in imported & set(modules) & owners.keys()}
    assert used - {"adame-ml"} <= installed.keys()


def _our_source(site):
    return "\n".join(file.read_text() for file in site.rglob("*.py"))


def test_it_can_be_traced_and_compared_but_not_run_over(unpacked):
    assert "adame/test" in adame(unpacked, "trace", "adame/test").ok().out
    adame(unpacked, "compare", "workspace", "workspace").ok()
    adame(unpacked, "trace", "adame/test", "--into", "rebuilt").ok()
    assert (unpacked / "rebuilt/source/adame/errors.py").exists()
    for command in (["run"], ["bundle", "again.zip"]):
        ran = adame(unpacked, *command)
        assert ran.code == 2 and "is a bundle" in ran.err
    lacking = adame(unpacked, "verify", "--retrain")
    assert lacking.code == 2 and "Put it at data.csv" in lacking.err
    assert not (unpacked / "mlflow.db").exists()


def test_a_bundle_from_a_later_release_is_refused(unpacked):
    manifest = json.loads((unpacked / MANIFEST).read_text())
    (unpacked / MANIFEST).write_text(json.dumps(manifest | {"format": manifest["format"] + 1}))
    ran = adame(unpacked, "verify")
    assert ran.code == 2 and "Upgrade adame-ml" in ran.err


def test_data_from_elsewhere_loses_its_path_and_comes_along_only_if_asked(finished, tmp_path):
    data = write_table(tmp_path / "ann smith's" / "sites" / "all.csv")
    pd.read_csv(data).assign(ward=["oncology", "maternity"] * 250).to_csv(data, index=False)
    project, plain, whole = tmp_path / "project", tmp_path / "plain.zip", tmp_path / "whole.zip"
    options = [word for setting in SMALL for word in ("--set", setting)]
    adame(tmp_path, "init", project, "--data", data.with_name("*.csv"), *options).ok()
    shutil.copy(finished / "mlflow.db", project)  # making a new store takes seconds
    with (project / "params.yaml").open("a") as file:
        file.write(f"# from {data}\n")
    run_stages(project)
    adame(project, "bundle", plain).ok()
    adame(project, "bundle", whole, "--with-data").ok()
    shutil.rmtree(data.parent)

    assert not holding(plain, "ann smith") + holding(whole, "ann smith")
    assert not holding(plain, "oncology")
    assert holding(whole, "oncology") == ["external/1/all.csv"]
    checked = adame(unpack(whole, tmp_path / "whole"), "verify", "erm", "--retrain").ok().out
    assert "not on this machine" not in checked and "ok      retrained" in checked

    folder = unpack(plain, tmp_path / "plain")
    write_table(folder / "external/1/all.csv")
    assert "it gives other examples" in adame(folder, "verify").out


def test_only_a_bundle_is_replaced_and_only_by_one_that_verifies(project, packed, tmp_path):
    mine, earlier = tmp_path / "mine.zip", shutil.copy(packed[0], tmp_path / "earlier.zip")
    zipfile.ZipFile(mine, "w").close()
    (tmp_path / "folder.zip").mkdir()
    for name in (mine, tmp_path / "folder.zip", "data.csv", "results/paper.zip"):
        assert adame(project, "bundle", name).code == 2
    assert not zipfile.ZipFile(mine).namelist()
    assert adame(tmp_path, "bundle", "nothing.zip").code == 2

    params = (project / "params.yaml").read_bytes()
    set_params(project, "boost.floor=0.123")
    stale = adame(project, "bundle", earlier)
    assert stale.code == 1 and "boost.floor" in stale.err
    assert earlier.read_bytes() == packed[0].read_bytes()
    (project / "params.yaml").write_bytes(params)
    adame(project, "bundle", earlier).ok()
    assert earlier.read_bytes() != packed[0].read_bytes()
    assert not list(tmp_path.glob(".partial*"))


STUDY = """
set: {methods: [erm, {name: Mine, method: "mine:best", params: {notes: NOTES}}], SETTINGS}
datasets:
  north: {data: "ann smith/a/rows.csv"}
  south: {data: "ann smith/b/rows.csv", set: {tune.trials: 2}}
"""
PLUGIN = """
from adame.methods.ensemble import Ensemble
def best(context, notes="", choice=1):
    return Ensemble.of(context.best)
best.search = {"choice": [1, 2]}
"""


def test_every_cell_of_a_study_verifies_from_its_bundle(finished, tmp_path):
    settings = ", ".join(s.replace("=", ": ", 1) for s in SMALL if not s.startswith("methods"))
    text = STUDY.replace("SETTINGS", settings).replace("NOTES", f"{tmp_path}/ann smith/notes.txt")
    (tmp_path / "plan.yaml").write_text(text)
    (tmp_path / "mine.py").write_text(PLUGIN)
    for seed, name in enumerate("ab"):
        write_table(tmp_path / "ann smith" / name / "rows.csv", (120, 80), seed)
    study, file = tmp_path / "study", tmp_path / "paper.zip"
    adame(tmp_path, "init", study, "--study", "plan.yaml").ok()
    shutil.copy(finished / "mlflow.db", study)
    for stage in ("download", "split", "tune"):
        adame(study / "south", stage).ok()
    run_stages(study / "south", "finetune")
    run_stages(study / "north")
    note_outcomes(Project.at(study), [])
    adame(study, "join").ok()
    adame(study, "bundle", file, "--with-data").ok()
    adame(study / "north", "bundle", study / "north.zip").ok()

    assert not holding(file, "ann smith") + holding(file, str(tmp_path))
    folder = unpack(file, tmp_path / "unpacked")
    assert (folder / "mine.py").read_text() == PLUGIN
    assert len(list(folder.glob("external/*/rows.csv"))) == 2
    checked = adame(folder, "verify").ok().out
    assert "outputs/tune/0" in checked
    assert "joined again" in checked and "not on this machine" not in checked
    assert checked.endswith(f"Verified {len(table(study)['rows'])} rows.\n")
    assert "Verified south/Mine/test" in adame(folder, "verify", "south/Mine/test").ok().out
    assert "Verified 3 rows" in adame(unpack(study / "north.zip", study / "n"), "verify").out
    (folder / "south/results/table.tex").write_text("0.001")
    assert "south/results/table.tex has changed" in adame(folder, "verify").out

    note_outcomes(Project.at(study), ["south"])
    assert adame(study, "join").code == 1
    assert "lacks the data sets that failed: south" in adame(study, "bundle", file).ok().err


def test_a_path_in_the_users_own_code_stops_the_bundle(project):
    (project / "mine.py").write_text(f"{PLUGIN}NOTES = '{project}/notes.txt'\n")
    set_params(project, "methods=['mine:best']")
    ran = adame(run_stages(project, "boost"), "bundle", "paper.zip")
    assert ran.code == 2 and "mine.py names the folder" in ran.err
    assert not (project / "paper.zip").exists()
