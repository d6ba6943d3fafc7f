import pytest

from tests.projects import adame, copy_project


@pytest.fixture(scope="session")
def shipped(finished, tmp_path_factory):
    """A copy of `finished` with its model exported to `model`, logged and registered."""
    project = copy_project(finished, tmp_path_factory.mktemp("shipped") / "project")
    adame(project, "export", "model", "--register", "demo").ok()
    return project


@pytest.fixture(scope="session")
def folder(shipped):
    return shipped / "model"
