"""`adame ui`: the MLflow UI on this project's store."""

import os
import socket
import sys
from typing import Annotated

import typer

from adame.errors import InputError
from adame.experiment.params.sections import read_params
from adame.experiment.project.layout import Project
from adame.experiment.study.file import EXPERIMENT, with_members
from adame.experiment.tracking.overview import save_view
from adame.experiment.tracking.sqlite_store import ARTIFACTS
from adame.experiment.tracking.store import Store, experiment_name
from adame.experiment.tracking.tracker import sync

from ..running.terminal import note, say


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port, on loopback.")] = 5000,
) -> None:
    """Open the MLflow UI on one line per setting. Ctrl-C stops it."""
    project = Project.here()
    recipe = EXPERIMENT if project.is_study else read_params(project.params_file).recipe
    store = Store(project)
    if not store.is_server:
        _check_free(port)
    for each in with_members(project):
        sync(Store(each), thorough=True)
    with store.requesting():
        page = save_view(store, store.experiment_id(experiment_name(recipe)))
    say(store.address(port) + page)
    if store.is_server:
        return

    note("Starting MLflow. The address above opens once it says that startup is complete.")
    options = {
        "MLFLOW_BACKEND_STORE_URI": store.uri,  # on the command line, others could read it
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # it would take 3 GB
    }
    registry = os.environ.get("MLFLOW_REGISTRY_URI", "")
    if registry.startswith(("sqlite", "postgresql", "mysql", "mssql")):
        options["MLFLOW_REGISTRY_STORE_URI"] = registry
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--workers", "1"]
    command += ["--artifacts-destination", (project.repository / ARTIFACTS).as_uri()]
    sys.stdout.flush()
    os.execve(sys.executable, command, {**os.environ, **options})


def _check_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used: {error.strerror}. Choose another, as in: "
            f"adame ui --port {port % 65535 + 1}"
        ) from None
