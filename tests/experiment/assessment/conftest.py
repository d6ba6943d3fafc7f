"""Two exports of one problem, a poor one and a good one, and new rows for both."""

import pandas as pd
import pytest

from tests.projects import adame, copy_project, write_table


@pytest.fixture(scope="session")
def registered(finished, tmp_path_factory):
    """A project with `erm` in `poor` and as `demo/1`, `adame` in `good`, and `new.csv`."""
    project = copy_project(finished, tmp_path_factory.mktemp("registered") / "project")
    adame(project, "export", "poor", "--row", "erm", "--register", "demo").ok()
    adame(project, "export", "good", "--no-log").ok()
    write_table(project / "new.csv", (400, 400, 400), seed=1)
    return project


@pytest.fixture
def new(registered):
    return pd.read_csv(registered / "new.csv")
