"""`adame sync`: brings the MLflow store up to date with the outputs."""

from typing import Annotated

import typer

from adame.experiment.params.yaml_file import read_text
from adame.experiment.project.layout import Project
from adame.experiment.study.file import with_members
from adame.experiment.tracking import tracker
from adame.experiment.tracking.store import Store, StoreError

from ..running.terminal import say, warn


def sync(
    stage: Annotated[
        bool,
        typer.Option(
            "--stage", help="As a DVC stage: write the store's run ids, and let it be down."
        ),
    ] = False,
) -> None:
    """Log the runs that the store lacks, and close those of stages that were killed.

    Use it after `dvc pull`, after losing mlflow.db, or when a server is back.
    """
    project = Project.here()
    if not project.is_study:
        read_text(project.params_file)  # refuses a folder that is no project
    store = Store(project)
    if not stage:
        count = sum(tracker.sync(Store(each), thorough=True) for each in with_members(project))
        say(f"{store.name} is up to date. Runs of stages logged now: {count}.")
        return
    try:
        tracker.sync(store)
    except StoreError as error:
        warn(f"{error} {tracker.LATER}")
    tracker.write_aliases(store)
