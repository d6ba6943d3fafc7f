"""`adame verify`: rechecks the table, link by link."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from adame.experiment.audit import rebuilding
from adame.experiment.audit.findings import BrokenLinkError, Passed
from adame.experiment.audit.verification import Verification
from adame.experiment.params.sections import read_params
from adame.experiment.project.paths import Project

from ..running.terminal import note, say


def verify(
    row: Annotated[
        str | None,
        typer.Argument(metavar="[ROW]", help="A table row or a method. Default: every row."),
    ] = None,
    retrain: Annotated[
        bool,
        typer.Option(
            "--retrain", help="Also train it again, from the stored source and with no cache."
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
        for finding in verification.findings():
            if isinstance(finding, Passed):
                say(f"ok      {finding.link:<12} {finding.detail}")
            else:
                say(f"note    {finding.detail}", "yellow")
    except BrokenLinkError as broken:
        say(f"BROKEN  {broken.link:<12} {broken.problem}", "bold red")
        say(f"To fix it: {broken.fix}")
        raise typer.Exit(1) from None
    if retrain and not _retrain(verification):
        raise typer.Exit(1)
    rows = verification.rows
    say(f"Verified {rows[0].id if len(rows) == 1 else f'{len(rows)} rows'}.", "bold green")


def _retrain(verification: Verification) -> bool:
    state = verification.project.state  # the system's own scratch folder may be too small
    state.mkdir(exist_ok=True)
    note("Training again from the stored source. This takes as long as the first run did.")
    with TemporaryDirectory(prefix="retrain-", dir=state) as scratch:
        retrained = rebuilding.retrain(verification, Path(scratch))

    differing = [name for name, same in retrained.steps.items() if not same]
    if differing:
        say(f"note    Trained again, {differing[0]} is the first to write other bytes.", "yellow")
    else:
        say(f"ok      {'retrained':<12} {len(retrained.steps)} stages wrote the same bytes again")
    if retrained.setting:
        say(
            f"note    {'; '.join(retrained.setting)}. So each domain's error may move by "
            f"{rebuilding.SLACK} and two standard errors.",
            "yellow",
        )
    for one in retrained.outcomes:
        detail = (
            f"{one.row}, replicate {one.replicate}: worst error {one.stored:.4f}, now "
            f"{one.rebuilt:.4f}; {one.changed:,} of {one.predictions:,} predictions differ"
        )
        if one not in retrained.failed:
            say(f"ok      {'retrained':<12} {detail}")
        elif retrained.setting:
            detail += f"; beyond the tolerance on {', '.join(one.beyond[:5])}"
            say(f"BROKEN  {'retrained':<12} {detail}", "bold red")
        else:
            say(f"BROKEN  {'retrained':<12} {detail}, and on this CPU none may", "bold red")
    if retrained.failed:
        say("To fix it: ADAME_CACHE=$(mktemp -d) dvc repro --force")
    return not retrained.failed
