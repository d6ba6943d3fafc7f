"""Runs a stage's work for one replicate, or for each in turn."""

import time
from collections.abc import Callable
from typing import Annotated, TypeAlias

import typer

from adame.errors import InputError
from adame.experiment.params.sections import parse_params
from adame.experiment.params.yaml_file import read_text
from adame.experiment.project.paths import Project
from adame.experiment.project.pipeline import steps
from adame.experiment.project.stage_run import StageRun, open_stage

from .terminal import detail, tell, warn

Stage: TypeAlias = StageRun
ReplicateOption: TypeAlias = Annotated[
    int | None,
    typer.Option(metavar="SEED", help="One of `replicates` in params.yaml. Default: all of them."),
]


def run_stage(name: str, work: Callable[[Stage], None], replicate: int | None = None) -> None:
    project = Project.here()
    text = read_text(project.params_file)
    replicates = parse_params(text).replicates
    if replicate is not None and replicate not in replicates:
        raise InputError(
            f"--replicate {replicate} is not among the replicates of params.yaml, which are "
            f"{', '.join(map(str, replicates))}. Choose one of them, or add it there."
        )
    for step in steps(replicates if replicate is None else [replicate]):
        if step.stage == name:
            began = time.monotonic()
            tell(step=step.name)
            with open_stage(project, text, step, warn) as stage:
                work(stage)
            detail(f"{step.name} took {time.monotonic() - began:.1f} s")
