import pytest

from tests.audit.terminal import open_terminal
from tests.projects import copy_project


@pytest.fixture(scope="session")
def terminal(tmp_path_factory):
    with open_terminal(tmp_path_factory.mktemp("bin")) as opened:
        yield opened


@pytest.fixture(scope="session")
def reproduced(terminal, tmp_path_factory):
    """A terminal in a project that DVC has run, with all committed. Do not change it."""
    inside = terminal.init(tmp_path_factory.mktemp("reproduced") / "project")
    inside("adame run").ok()
    inside.commit()
    return inside


@pytest.fixture
def sh(reproduced, tmp_path):
    """A terminal in a copy of `reproduced`."""
    return reproduced.cd(copy_project(reproduced.folder, tmp_path / "project"))
