"""`adame verify`: rechecks the table, link by link."""

from collections.abc import Iterable
from contextlib import chdir
from typing import Annotated

import typer

from adame.evaluation.report.table import Row
from adame.experiment.audit import rebuilding
from adame.experiment.audit.links import BrokenLinkError, Caveat, Passed
from adame.experiment.audit.verification import Verification
from adame.experiment.params.sections import read_params
from adame.experiment.project.layout import Project
from adame.experiment.study.results import check_results, find_cells
from adame.experiment.study.table import cell_id

from ..running.terminal import note, say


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
        if project.is_study:
            ids = _verify_study(project, row, retrain)
        else:
            ids = [verified.id for verified in _verify_project(project, row, retrain)]
    except BrokenLinkError as broken:
        for line in broken.problem.split("\n"):
            say(f"BROKEN  {broken.link:<12} {line}", "bold red")
        say(f"To fix it: {broken.fix}")
        raise typer.Exit(1) from None
    say(f"Verified {ids[0] if len(ids) == 1 else f'{len(ids)} rows'}.", "bold green")


def _verify_project(project: Project, row: str | None, retrain: bool) -> list[Row]:
    verification = Verification(project, read_params(project.params_file), row)
    _show(verification.findings())
    if retrain:
        note("Training again from the stored code. This takes as long as the first run did.")
        _show(rebuilding.retrain(verification))
    return verification.rows


def _verify_study(root: Project, cell: str | None, retrain: bool) -> list[str]:
    verified = {}
    for name, row in find_cells(root, cell).items():
        say(name, "bold")
        project = root.member(name)
        try:
            with chdir(project.root):  # where the paths in its params start
                verified[name] = _verify_project(project, row, retrain)
        except BrokenLinkError as broken:
            raise BrokenLinkError(
                broken.link, broken.problem, f"(cd {name} && {broken.fix})"
            ) from None
    _show(check_results(root, verified))
    return [cell_id(name, row) for name, rows in verified.items() for row in rows]


def _show(findings: Iterable[Passed | Caveat]) -> None:
    for finding in findings:
        if isinstance(finding, Passed):
            say(f"ok      {finding.link:<12} {finding.detail}")
        else:
            say(f"note    {finding.detail}", "yellow")
