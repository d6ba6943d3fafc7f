"""`adame verify`: rechecks the table, link by link."""

from collections.abc import Callable
from contextlib import chdir
from typing import Annotated, TypeAlias

import typer

from adame.evaluation.report.table import Row
from adame.experiment.audit import rebuilding
from adame.experiment.audit.bundled import FIX, is_bundle
from adame.experiment.audit.links import BrokenLinkError, Caveat, Passed, check_bundle
from adame.experiment.audit.verification import Verification
from adame.experiment.params.sections import read_params
from adame.experiment.project.layout import Project
from adame.experiment.study.results import check_results, find_cells
from adame.experiment.study.table import cell_id

from ..running.terminal import note, say

Show: TypeAlias = Callable[[Passed | Caveat | str], None]
"""Is told of each finding, and of each data set's name."""


def verify(
    row: Annotated[
        str | None,
        typer.Argument(metavar="[ROW]", help="A row, a method or `recommended`. Default: all."),
    ] = None,
    retrain: Annotated[
        bool,
        typer.Option(
            "--retrain", help="Also train it again, from the stored source code and with no cache."
        ),
    ] = False,
) -> None:
    """Work the table out again, and check every link from the data to MLflow.

    It exits with 1 at the first broken link, and names the command that fixes it. In a study,
    a row is named as in heart/adame/test, and a data set's name stands for all of its rows.

    Example: adame verify adame/test --retrain
    """
    project = Project.here()
    try:
        ids = verified_rows(project, row, retrain, _show)
    except BrokenLinkError as broken:
        for line in broken.problem.split("\n"):
            say(f"BROKEN  {broken.link:<12} {line}", "bold red")
        say(f"To fix it: {FIX if is_bundle(project) else broken.fix}")
        raise typer.Exit(1) from None
    say(f"Verified {ids[0] if len(ids) == 1 else f'{len(ids)} rows'}.", "bold green")


def verified_rows(project: Project, row: str | None, retrain: bool, show: Show) -> list[str]:
    """Their ids. Raises `BrokenLinkError` at the first link that does not hold."""
    if is_bundle(project):
        show(check_bundle(project))
    if project.is_study:
        return _verify_study(project, row, retrain, show)
    return [verified.id for verified in _verify_project(project, row, retrain, show)]


def _verify_project(project: Project, row: str | None, retrain: bool, show: Show) -> list[Row]:
    verification = Verification(project, read_params(project.params_file), row)
    for finding in verification.findings():
        show(finding)
    if retrain:
        note("Training again from the stored code. This takes as long as the first run did.")
        for finding in rebuilding.retrain(verification):
            show(finding)
    return verification.rows


def _verify_study(root: Project, cell: str | None, retrain: bool, show: Show) -> list[str]:
    verified = {}
    for name, row in find_cells(root, cell).items():
        show(name)
        project = root.member(name)
        try:
            with chdir(project.root):  # where the paths in its params start
                verified[name] = _verify_project(project, row, retrain, show)
        except BrokenLinkError as broken:
            raise BrokenLinkError(
                broken.link, broken.problem, f"(cd {name} && {broken.fix})"
            ) from None
    for finding in check_results(root, verified):
        show(finding)
    return [cell_id(name, row) for name, rows in verified.items() for row in rows]


def _show(finding: Passed | Caveat | str) -> None:
    if isinstance(finding, Passed):
        say(f"ok      {finding.link:<12} {finding.detail}")
    elif isinstance(finding, Caveat):
        say(f"note    {finding.detail}", "yellow")
    else:
        say(finding, "bold")
