"""Progress bars on a terminal, and a line now and then in a log file."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from .terminal import err, note, printable

_QUIET_SECONDS = 60


class Bars:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._tasks: dict[str, TaskID] = {}
        self._spoke = time.monotonic()

    def update(self, what: str, done: int, total: int) -> None:
        """Show `what` until it is done. A `total` of 0 is unknown."""
        if what not in self._tasks:
            self._tasks[what] = self._progress.add_task(printable(what))
        self._progress.update(self._tasks[what], completed=done, total=total or None)
        if total and done >= total:
            self.remove(what)
        elif not err().is_terminal and time.monotonic() - self._spoke > _QUIET_SECONDS:
            note(f"{what}: {done:,}" + (f" of {total:,}" if total else ""))
            self._spoke = time.monotonic()

    def remove(self, what: str) -> None:
        if what in self._tasks:
            self._progress.remove_task(self._tasks.pop(what))


@contextmanager
def bars() -> Iterator[Bars]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    with Progress(
        *columns,
        console=err(),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not err().is_terminal,
    ) as progress:
        yield Bars(progress)
