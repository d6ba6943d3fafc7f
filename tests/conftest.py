import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import ONNX Runtime before adame
os.environ.pop("MLFLOW_TRACKING_URI", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A project whose stages have all run, each called alone. Do not change it."""
    from tests.projects import make_project, run_stages

    return run_stages(make_project(tmp_path_factory.mktemp("finished") / "project"))


@pytest.fixture
def project(finished, tmp_path):
    """A copy of `finished` to change."""
    from tests.projects import copy_project

    return copy_project(finished, tmp_path / "project")


@pytest.fixture(scope="session")
def terminal(tmp_path_factory):
    from tests.pipeline.terminal import open_terminal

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
    from tests.projects import copy_project

    return reproduced.cd(copy_project(reproduced.folder, tmp_path / "project"))
