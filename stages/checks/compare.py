"""`adame compare`: what differs between two results, and what that did to each domain."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..running.terminal import out, printable, say

if TYPE_CHECKING:
    from adame.experiment.audit.comparing import Change, Comparison, Side

_KINDS = "A git revision, DVC experiment, MLflow run id, project, exported model or `workspace`."
_MOST_FILES = 10


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help=_KINDS)],
    b: Annotated[str, typer.Argument(metavar="[B]", help="The same.")] = "workspace",
    row: Annotated[
        str | None,
        typer.Option("--row", metavar="ROW", help="A table row or a method. Default: adame."),
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Show how the code differs.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show which data, params and code differ, and each domain's change with a paired interval.

    Example: adame compare HEAD workspace
    """
    from dataclasses import asdict
    from tempfile import TemporaryDirectory

    from adame.experiment.audit import comparing, origins
    from adame.experiment.audit.archive import Archive
    from adame.experiment.project.paths import Project
    from adame.experiment.tracking.store import Store

    from .revisions import fetch_revision

    with TemporaryDirectory() as scratch:
        archive = Archive(Store(Project.here()), Path(scratch))
        sides = (
            origins.compared(archive, a, fetch_revision),
            origins.compared(archive, b, fetch_revision),
        )
        found = comparing.compare(archive, *sides, row)
        lines = list(comparing.code_diff(archive, *sides, found.code)) if diff else []
    if as_json:
        typer.echo(json.dumps({"format": 1, **asdict(found), "diff": lines}, indent=2))
        return
    _show_causes(found)
    _show_errors(found)
    for line in ["", *lines] if lines else []:
        say(line, {"+": "green", "-": "red"}.get(line[:1], ""))


def _show_causes(found: "Comparison") -> None:
    from adame.data.names import listing
    from adame.experiment.tracking.publishing import as_text

    def data(side: "Side") -> str:
        return f"{side.data['name']} ({side.data['examples']:,} examples, {side.data_hash[:12]})"

    def changes(pairs: dict[str, tuple[object, object]]) -> list[str]:
        return [f"{key}: {as_text(old)} → {as_text(new)}" for key, (old, new) in pairs.items()]

    a, b = found.a, found.b
    for letter, side in (("A", a), ("B", b)):
        say(f"{letter}: {side.method} in {side.name}", "bold")
    say("")
    causes = {
        "Data": [] if a.data_hash == b.data_hash else [f"{data(a)} → {data(b)}"],
        "Params": changes(found.params),
        "Code": [listing(found.code, _MOST_FILES)] if found.code else [],
        "Machine": changes(found.environment),
    }
    for title, lines in causes.items():
        for index, line in enumerate(lines or ["the same"]):
            say(f"{'' if index else title:<8} {line}")


def _show_errors(found: "Comparison") -> None:
    from rich.box import SIMPLE_HEAD
    from rich.table import Table
    from rich.text import Text

    from adame.evaluation.display import NONE, interval, plus_minus, shortened, title, visible

    def figure(error: float | None) -> str:
        return NONE if error is None else plus_minus(error)

    def cells(name: str, change: "Change") -> list[Text]:
        gap, verdict = change.b_less_a, ""
        if gap and not gap.low <= 0 <= gap.high:
            verdict = "B is lower" if gap.high < 0 else "B is higher"
        shown = [figure(change.a), figure(change.b), interval(gap) if gap else NONE, verdict]
        return [Text(printable(cell)) for cell in (shortened(visible(name), 24), *shown)]

    measures = list(dict.fromkeys(title(side.measure) for side in (found.a, found.b)))
    say("")
    say(
        f"Worst domain on held-out training rows: {figure(found.a.held_out)} in A, "
        f"{figure(found.b.held_out)} in B ({' and '.join(measures)}).",
        "bold",
    )
    advice = "Choose by that." if len(measures) == 1 else "These two cannot be compared."
    say(f"{advice} Choosing by the errors on {found.split} would spoil them as estimates.")
    say("")
    grid = Table(box=SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False, show_edge=False)
    grid.add_column(Text(printable(f"{title(found.measure)} on {found.split}")), overflow="fold")
    for heading in ("A", "B", f"difference, B - A [{found.level:.0%}, paired]", ""):
        grid.add_column(Text(heading), justify="right", overflow="fold")
    others = {f"worst {title(name)}": change for name, change in found.metrics.items()}
    for part in (found.overall, found.domains, others):
        for name, change in part.items():
            grid.add_row(*cells(name, change))
        grid.add_section()
    out().print(grid)
    if not found.shared_rows:
        say(f"The two share no row of {found.split}, so nothing can be paired.", "yellow")
    elif found.only_a or found.only_b:
        say(
            f"Differences are on the {found.shared_rows:,} rows that both have. "
            f"A has {found.only_a:,} more, and B {found.only_b:,}.",
            "yellow",
        )
