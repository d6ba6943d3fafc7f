"""Turns a stage's work into a command, for one replicate or for each in turn."""

import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Annotated, TypeAlias

import typer

from adame.errors import InputError
from adame.experiment.params.sections import parse_params
from adame.experiment.params.yaml_file import read_text
from adame.experiment.project.layout import STAGES, TUNE, Project, Step, steps
from adame.experiment.project.outputs import TUNING_FILE
from adame.experiment.stage_run import StageRun, open_stage
from adame.provenance.storage import write_json

from . import uncollected
from .terminal import detail, tell, warn

Stage: TypeAlias = StageRun
_Replicate: TypeAlias = Annotated[
    int | None,
    typer.Option(metavar="SEED", help="One of `replicates` in params.yaml. Default: all of them."),
]


def stage_command(work: Callable[[Stage], None]) -> Callable[..., None]:
    """The command takes its name and its help from `work`."""

    def replicated(replicate: _Replicate = None) -> None:
        _run(work, replicate)

    def once() -> None:
        _run(work, None)

    command = replicated if STAGES[work.__name__].replicated else once
    command.__name__, command.__doc__ = work.__name__, work.__doc__
    return command


def _run(work: Callable[[Stage], None], replicate: int | None) -> None:
    project = Project.here()
    text = read_text(project.params_file)
    params = parse_params(text)
    replicates = params.replicates
    if replicate is not None and replicate not in replicates:
        raise InputError(
            f"--replicate {replicate} is not among the replicates of params.yaml, which are "
            f"{', '.join(map(str, replicates))}. Choose one of them, or add it there."
        )
    for step in steps(replicates if replicate is None else [replicate], tuned=True):
        if step.stage == work.__name__ == TUNE and not params.is_tuned:
            _skip(project, step)
        elif step.stage == work.__name__:
            began = time.monotonic()
            tell(step=step.name)
            with ExitStack() as stack:
                with uncollected():  # It imports MLflow.
                    stage = stack.enter_context(open_stage(project, text, step, warn))
                work(stage)
            detail(f"{step.name} took {time.monotonic() - began:.1f} s")


def _skip(project: Project, step: Step) -> None:
    """DVC wants an output. There is no record and no run, and no stage reads it."""
    shutil.rmtree(step.folder(project), ignore_errors=True)
    write_json(step.folder(project) / TUNING_FILE, {"fits": []})
