"""Results go to stdout and progress to stderr. Users' text is never read as markup or control."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Annotated, TypeAlias

import typer
from rich.box import SIMPLE
from rich.console import Console
from rich.table import Table

RUN_VARIABLE, EVENT = "ADAME_RUN", "\x1eadame "
"""`adame run` sets the variable and reads its stages' stderr, where the mark starts an event."""

out = cache(partial(Console, markup=False, emoji=False, highlight=False))
err = cache(partial(Console, markup=False, emoji=False, highlight=False, stderr=True))

SetOption: TypeAlias = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a key of params.yaml. VALUE is YAML."),
]


def say(line: str, style: str = "") -> None:
    """One line of results."""
    out().print(printable(line), style=style, soft_wrap=True)


def note(line: str, style: str = "") -> None:
    """One line of progress."""
    err().print(printable(line), style=style, soft_wrap=True)


def detail(line: str) -> None:
    """A line of progress that `adame run` keeps for --verbose."""
    if under_adame_run():
        tell(detail=line)
    else:
        note(line, "dim")


def tell(**event: object) -> None:
    """Pass an event to the display of `adame run`, if there is one."""
    if under_adame_run():
        os.write(2, f"{EVENT}{json.dumps(event)}\n".encode())


def warn(line: str) -> None:
    note(f"Warning: {line}", "yellow")


def show_table(headings: Sequence[str], *parts: Iterable[Sequence[str]], names: int = 1) -> None:
    """Each part is some rows. The first `names` columns hold words, and the rest figures."""
    table = Table(box=SIMPLE)
    for index, heading in enumerate(map(printable, headings)):
        table.add_column(heading, justify="left" if index < names else "right", overflow="fold")
    for rows in parts:
        for row in rows:
            table.add_row(*map(printable, row))
        table.add_section()
    out().print(table)


def under_adame_run() -> bool:
    """Then `adame run` prints the table, and no stage needs to."""
    return RUN_VARIABLE in os.environ


def printable(text: str) -> str:
    """Escape what the terminal cannot show, or would obey."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    visible = "".join(ascii(c)[1:-1] if c < " " or "\x7f" <= c < "\xa0" else c for c in text)
    return visible.encode(encoding, errors="backslashreplace").decode(encoding)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            count = seconds / length
            return f"{count:,.{int(count < 10)}f} {unit}"
    return f"{seconds:.{int(seconds < 10)}f} s"
