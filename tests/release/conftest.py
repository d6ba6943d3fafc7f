import shutil
import tarfile
from pathlib import Path

import pytest

from tests.audit.terminal import open_terminal

RELEASES = sorted(Path(__file__).with_name("stored").iterdir())


@pytest.fixture(scope="session", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def projects(release, tmp_path_factory):
    """A folder with a project of each kind of input. Do not change it: equal files are links."""
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(release / "projects.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def terminal(tmp_path_factory):
    with open_terminal(tmp_path_factory.mktemp("bin")) as opened:
        yield opened


@pytest.fixture(params=["table", "text", "image"])
def kind(request):
    return request.param


@pytest.fixture
def sh(projects, kind, terminal, tmp_path):
    """A terminal in a copy of a stored project."""
    return terminal.cd(shutil.copytree(projects / kind, tmp_path / kind))
