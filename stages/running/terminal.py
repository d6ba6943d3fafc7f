"""Results go to stdout and progress to stderr. Users' text is never read as markup or control."""

import os
import sys
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

STATUS_FILE = "ADAME_STATUS_FILE"
"""DVC hides a stage's exit code, so `adame run` names a file for it in this variable."""


@cache
def out() -> "Console":
    return _console(stderr=False)


@cache
def err() -> "Console":
    return _console(stderr=True)


def say(line: str, style: str = "") -> None:
    """One line of results."""
    out().print(printable(line), style=style, soft_wrap=True)


def note(line: str, style: str = "") -> None:
    """One line of progress."""
    err().print(printable(line), style=style, soft_wrap=True)


def warn(line: str) -> None:
    note(f"Warning: {line}", "yellow")


def under_adame_run() -> bool:
    """Then `adame run` prints the table, and no stage needs to."""
    return STATUS_FILE in os.environ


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


def _console(stderr: bool) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
