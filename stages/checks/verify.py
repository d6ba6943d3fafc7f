"""`adame verify`: rechecks the table, link by link."""

from collections.abc import Iterable
from typing import Annotated

import typer

from adame.experiment.audit import rebuilding
from adame.experiment.audit.links import BrokenLinkError, Caveat, Passed
from adame.experiment.audit.verification import Verification
from adame.experiment.params.sections import read_params
from adame.experiment.project.layout import Project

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

    It exits with 1 at the first broken link, and names the command that fixes it.

    Example: adame verify adame/test --retrain
    """
    project = Project.here()
    verification = Verification(project, read_params(project.params_file), row)
    try:
        _show(verification.findings())
        if retrain:
            note("Training again from the stored code. This takes as long as the first run did.")
            _show(rebuilding.retrain(verification))
    except BrokenLinkError as broken:
        for line in broken.problem.split("\n"):
            say(f"BROKEN  {broken.link:<12} {line}", "bold red")
        say(f"To fix it: {broken.fix}")
        raise typer.Exit(1) from None
    rows = verification.rows
    say(f"Verified {rows[0].id if len(rows) == 1 else f'{len(rows)} rows'}.", "bold green")


def _show(findings: Iterable[Passed | Caveat]) -> None:
    for finding in findings:
        if isinstance(finding, Passed):
            say(f"ok      {finding.link:<12} {finding.detail}")
        else:
            say(f"note    {finding.detail}", "yellow")
