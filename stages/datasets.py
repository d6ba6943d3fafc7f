"""`adame datasets`: the first stage of a study, which runs each of its projects."""

import os

import typer

from adame.errors import InputError
from adame.experiment.project.creating import settle
from adame.experiment.project.layout import Project
from adame.experiment.study.building import Builder, is_edited
from adame.experiment.study.results import note_outcomes

from .projects.run import INTERRUPTED, VERBOSE_VARIABLE, run_project
from .running.progress import Bars
from .running.terminal import note, warn


def datasets() -> None:
    """Bring each data set's project up to date with study.yaml, and run it.

    One that fails stops no other, and `adame join` names it.
    """
    root = Project.here().as_study()
    with Bars() as bars:
        names = list(Builder(root, bars.show, warn).update([]).datasets)
    settle(root)
    failed = []
    for number, name in enumerate(names, 1):
        note(f"{name} ({number} of {len(names)})", "bold")
        if is_edited(root.member(name)):
            warn(f"{name}/params.yaml was edited by hand, so it may differ from study.yaml.")
        try:
            code = run_project(root.member(name), [], VERBOSE_VARIABLE in os.environ)
        except InputError as error:
            note(f"Error: {error}", "red")
            code = 2
        if code == INTERRUPTED:
            raise typer.Exit(code)
        failed += [name] * bool(code)
    note_outcomes(root, failed)
