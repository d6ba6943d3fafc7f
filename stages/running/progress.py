"""Progress: a stage's bars, and the line with the time left that `adame run` shows."""

import json
import math
import time
from collections.abc import Sequence
from typing import Any

from rich.live import Live
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from adame.experiment.project.layout import Step

from .terminal import EVENT, duration, err, note, printable, tell, under_adame_run

QUIET_SECONDS = 60

_SHARES = {"tune": 10.0, "finetune": 1.0, "train_q": 0.4, "distill": 0.4, "boost": 1.0}
"""How the work of training usually divides. Other stages take about as long as starting one."""
_START_SECONDS = 4.0
_STYLES = {"Warning": "yellow", "Error": "red", "ERROR": "red"}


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


def seconds_left(
    took: Sequence[tuple[str, float]], share: float, later: Sequence[str]
) -> float | None:
    """`took` ends with the running stage, which has done `share` of its models."""
    *done, (stage, spent) = took
    start = min((seconds for _, seconds in done), default=_START_SECONDS)
    whole = max(spent * 1.1, start)
    if stage in _SHARES and share:
        whole = max(whole, start + (spent - start) / share)
        done.append((stage, whole))
    trained = [(_SHARES[name], seconds - start) for name, seconds in done if name in _SHARES]
    if not trained and not _SHARES.keys().isdisjoint([stage, *later]):
        return None
    pace = sum(work for _, work in trained) / (sum(part for part, _ in trained) or 1)
    usual = {name: start + pace * part for name, part in _SHARES.items()} | dict(done)
    return max(whole, usual.get(stage, 0)) - spent + sum(usual.get(name, start) for name in later)


class Display:
    """Off a terminal, it writes a line for each stage, and one a minute within it."""

    def __init__(self, steps: Sequence[Step], verbose: bool) -> None:
        self._steps, self.verbose = list(steps), verbose
        self.began: list[tuple[Step, float]] = []
        self._share, self._doing, self._spoke = 0.0, "", time.monotonic()
        self.code: int | None = None
        """Set once the run has stopped for a reason that needs no word from DVC."""
        self.live = Live(
            console=err(), transient=True, redirect_stdout=False, get_renderable=self._line
        )

    def hear(self, line: str) -> None:
        """One line from a stage or from DVC."""
        text, marked, event = line.rstrip("\r\n").partition(EVENT)
        style = _STYLES.get(text.partition(":")[0], "")
        wanted = self.verbose or self.code is None or text.startswith(("Warning:", "Error:"))
        if wanted and (text or not marked):
            err().print(Text.from_ansi(text, style=style), soft_wrap=True)
        if marked:
            self._follow(json.loads(event))

    def summary(self) -> str:
        if not self.began:
            return "No stage had to run."
        took = duration(time.monotonic() - self.began[0][1])
        return f"Ran {len(self.began)} of {len(self._steps)} stages in {took}."

    def _follow(self, event: dict[str, Any]) -> None:
        now, step = time.monotonic(), event.get("step")
        self.code = event.get("code", self.code)
        if step:
            self.began.append((Step.named(step), now))
            self._share, self._doing = 0.0, ""
        self._share, self._doing = event.get("share", self._share), event.get("doing", self._doing)
        if "detail" in event and self.verbose:
            note(event["detail"], "dim")
        if not err().is_interactive and (step or now - self._spoke > QUIET_SECONDS):
            note(self._status()[1])
            self._spoke = now

    def _status(self) -> tuple[float, str]:
        """The steps that are behind, and a line of text."""
        if not (began := self.began[:]):  # another thread draws
            return 0, "Looking for stages that are out of date"
        ends = [*(moment for _, moment in began[1:]), time.monotonic()]
        took = [(step.stage, end - start) for (step, start), end in zip(began, ends, strict=True)]
        step = began[-1][0]
        place = self._steps.index(step) if step in self._steps else 0
        left = seconds_left(took, self._share, [later.stage for later in self._steps[place + 1 :]])
        when = "time left not known yet"
        if left is not None:
            when = f"about {duration(10 * math.ceil(left / 10))} left"
        words = [f"[{place + 1}/{len(self._steps)}] {step.name}", when, self._doing]
        return place + self._share, ", ".join(filter(None, words))

    def _line(self) -> Table:
        done, text = self._status()
        line = Table.grid(padding=(0, 1), expand=True)
        line.add_column(width=16)
        line.add_column(ratio=1, no_wrap=True)
        line.add_row(ProgressBar(len(self._steps), done), Text(printable(text)))
        return line
