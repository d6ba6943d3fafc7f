import inspect
import shutil
import tarfile
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored")
KINDS = {
    "0.1.0": ("table", "text", "image"),
    "0.2.0": ("table", "regression", "text", "image"),
}


def pytest_generate_tests(metafunc):
    """A test that takes `kind` runs on each project of each release, and others on each release."""
    if "kind" in inspect.signature(metafunc.function).parameters:
        cases = [(version, kind) for version, kinds in KINDS.items() for kind in kinds]
        metafunc.parametrize("release, kind", cases, indirect=["release"], scope="session")
    elif "release" in metafunc.fixturenames:
        metafunc.parametrize("release", KINDS, indirect=True, scope="session")


@pytest.fixture(scope="session")
def release(request):
    return STORED / request.param


@pytest.fixture
def kind():
    return "table"


@pytest.fixture(scope="session")
def projects(release, tmp_path_factory):
    """A folder with a project of each kind of input. Do not change it: equal files are links."""
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(release / "projects.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def sh(projects, kind, terminal, tmp_path):
    """A terminal in a copy of a stored project."""
    return terminal.cd(shutil.copytree(projects / kind, tmp_path / kind))
