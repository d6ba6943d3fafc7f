"""Projects and models that earlier releases wrote must still open. Never replace an archive.

Add one for a new release with `python -m tests.release.test_archives`.
"""

import shutil
import tarfile
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest

from tests.pipeline.terminal import open_terminal
from tests.projects import table

RELEASES = Path(__file__).with_name("archives")
_FAMILIES = "finetune.families={linear: {kind: linear}, trees: {kind: trees}}"
_LEFT_OUT = {".git", ".adame", "mlartifacts", "cache", "tmp", ".partial"}


@pytest.fixture(params=sorted(RELEASES.glob("*.tar.xz")), ids=lambda path: path.name)
def old(request, terminal, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return terminal.cd(tmp_path / "project")


def worst_errors(sh):
    return {row["id"]: row["worst"]["mean"] for row in table(sh.folder)["rows"]}


def test_an_old_project_is_verified_traced_and_reported_again(old):
    before = worst_errors(old)
    assert "ok      MLflow" in old("adame verify").ok().out
    assert len(old.json("adame trace adame/test")["replicates"][0]["links"]) == 7
    assert old.json("adame compare model")["shared_rows"] == 150
    old("adame evaluate && adame report && adame verify").ok()
    assert worst_errors(old) == pytest.approx(before)


@pytest.mark.slow
def test_an_old_pool_is_weighed_again_as_it_was(old):
    before, copy = worst_errors(old), shutil.copytree(old.folder, old.folder.with_name("copy"))
    old("adame boost && adame evaluate && adame report").ok()
    assert worst_errors(old)["adame/test"] == pytest.approx(before["adame/test"], rel=0.02)
    assert "cannot be compared" in " ".join(old(f"adame compare {copy}").ok().out.split())


def test_an_old_model_predicts_what_it_did(old):
    old("adame predict model data.csv --out now.csv").ok()
    then, now = (pd.read_csv(old / name) for name in ("predicted.csv", "now.csv"))
    pd.testing.assert_frame_equal(now[then.columns], then, atol=1e-4)


def store_this_release():
    def kept(entry):
        return None if _LEFT_OUT & set(Path(entry.name).parts) else entry

    with TemporaryDirectory() as scratch, open_terminal(Path(scratch)) as terminal:
        sh = terminal.init(Path(scratch) / "project", _FAMILIES)
        sh("adame run && adame export model --no-log").ok()
        sh("adame predict model data.csv --out predicted.csv").ok()
        with tarfile.open(RELEASES / f"{metadata.version('adame-ml')}.tar.xz", "x:xz") as archive:
            archive.add(sh.folder, "project", filter=kept)


if __name__ == "__main__":
    store_this_release()
