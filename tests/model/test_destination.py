import shutil
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from adame import load
from adame.model.destination import reserved
from adame.provenance.hashing import digest_files
from tests.projects import adame, shell
from tests.release.conftest import STORED

KILLED = """
import os, sys
from pathlib import Path
from adame.model.destination import reserved
with reserved(Path("deep/other")) as other, reserved(Path("deep/model")) as destination:
    (other.draft / "half").touch()
    destination.folder.rename(destination.draft.with_name("old"))  # the first of the two renames
    os._exit(9)
"""


@pytest.fixture
def model(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "deep" / "model")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Each folder that a release exported from its project `table`."""
    scratch = tmp_path_factory.mktemp("released")
    for release in STORED.iterdir():
        with tarfile.open(release / "projects.tar.xz") as archive:
            archive.extractall(scratch / release.name, filter="data")
    return {release.name: release / "table" / "model" for release in scratch.iterdir()}


def export(project, target, *options):
    return adame(project, "export", target, "--no-log", *options)


@pytest.mark.parametrize(
    "name",
    [
        *("notes.txt", "assets/logo.png", "code/mine.py", "models/mine.pt", "wheels/mine.whl"),
        *("model.onnx", "requirements.txt", "manifest.json", "README.new.md"),
    ],
)
def test_a_file_that_the_user_added_or_edited_is_never_replaced(finished, model, name):
    (model / name).parent.mkdir(exist_ok=True)
    (model / name).write_text("mine")
    before = digest_files(model.parent)
    ran = export(finished, model)
    assert ran.code == 2 and "Name a new folder" in ran.err
    assert digest_files(model.parent) == before


def test_what_is_no_export_is_never_replaced(finished, tmp_path):
    (tmp_path / "app/assets").mkdir(parents=True)
    (tmp_path / "app/models").mkdir()
    for name in ("manifest.json", "README.md", "models/user.py"):
        (tmp_path / "app" / name).write_text('{"format": 1}')
    before = digest_files(tmp_path)
    for target in ("app", "app/README.md", "."):
        assert "is no exported model" in export(finished, tmp_path / target).err
    assert digest_files(tmp_path) == before


def test_a_damaged_model_is_replaced(finished, model):
    (model / "models.zip").write_bytes(b"cut")
    export(finished, model).ok()
    assert load(model).class_names == ("no", "yes")


def test_an_edited_card_is_kept_until_the_user_takes_the_new_one(finished, model):
    (model / "README.md").write_text("Approved by the board.")
    for row in ("erm", "q-ensemble"):
        assert "README.new.md" in export(finished, model, "--row", row).ok().err
        assert (model / "README.md").read_text() == "Approved by the board."
        assert (model / "README.new.md").read_text().startswith(f"# {row},")
    (model / "README.new.md").replace(model / "README.md")
    export(finished, model).ok()
    assert [card.read_text()[:8] for card in model.glob("README*")] == ["# adame,"]


@pytest.mark.parametrize(
    ("version", "note"), [("0.1.0", "Approved."), ("0.2.0", "Approved."), ("0.2.0", "")]
)
def test_an_earlier_releases_folder_is_replaced_but_for_an_edited_card(
    finished, released, tmp_path, version, note
):
    model = shutil.copytree(released[version], tmp_path / "model")
    card = (model / "README.md").read_text() + note
    (model / "README.md").write_text(card)
    (model / "assets/mine.txt").parent.mkdir(exist_ok=True)
    (model / "assets/mine.txt").touch()
    assert "assets/mine.txt" in export(finished, model).err
    (model / "assets/mine.txt").unlink()
    export(finished, model).ok()
    assert load(model).class_names == ("no", "yes")
    assert ((model / "README.md").read_text() == card) == bool(note)


def test_the_next_export_clears_up_after_a_killed_one(finished, model, tmp_path):
    before = digest_files(model)
    assert shell(tmp_path, sys.executable, "-c", KILLED).code == 9 and not model.exists()
    export(finished, model.with_name("third")).ok()
    assert sorted(path.name for path in model.parent.iterdir()) == ["model", "third"]
    assert digest_files(model) == before


def test_a_folder_stays_reserved_until_its_model_is_logged(project, monkeypatch):
    def second_export():
        with reserved(project / "model"):
            entered.set()

    def log_model(*arguments):
        waiting.append(pool.submit(second_export))
        assert not entered.wait(0.3)
        return "models:/logged", None

    entered, waiting = threading.Event(), []
    monkeypatch.setattr("adame_stages.models.export.log_model", log_model)
    with ThreadPoolExecutor() as pool:
        assert "MLFLOW_DISABLE_TELEMETRY=true mlflow" in adame(project, "export", "model").ok().out
        waiting[0].result()
    assert entered.is_set() and not list(project.glob(".model*"))
