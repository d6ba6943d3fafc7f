"""Progress bars on a terminal, and a line now and then in a log file."""

import time

from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from .terminal import err, note, printable, tell, under_adame_run

QUIET_SECONDS = 60


class Bars(Progress):
    def __init__(self) -> None:
        super().__init__(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeRemainingColumn(),
            console=err(),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=under_adame_run() or not err().is_terminal,
        )
        self._ids: dict[str, TaskID] = {}
        self._spoke = time.monotonic()

    def show(self, what: str, done: int, total: int) -> None:
        """Show `what` until it is done. A `total` of 0 is unknown."""
        if what not in self._ids:
            self._ids[what] = self.add_task(printable(what))
        self.update(self._ids[what], completed=done, total=total or None)
        count = f"{what}: {done:,}" + (f" of {total:,}" if total else "")
        if under_adame_run() and (done == total or time.monotonic() - self._spoke > 0.2):
            whole, *parts = self.tasks  # the first bar counts the others
            steps = whole.completed + sum(part.percentage for part in parts) / 100
            tell(doing=count, share=min(steps / whole.total, 1) if whole.total else 0)
            self._spoke = time.monotonic()
        if total and done >= total:
            self.remove(what)
        elif self.disable and time.monotonic() - self._spoke > QUIET_SECONDS:
            note(count)
            self._spoke = time.monotonic()

    def remove(self, what: str) -> None:
        if what in self._ids:
            self.remove_task(self._ids.pop(what))
