"""`time_limit`: each part of the fit gets a share, and is made smaller or dropped to keep to it."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Generic, TypeVar

from adame.errors import TimeUpError
from adame.methods.params import time_limit_setting
from adame.methods.trainer import Trainer

T = TypeVar("T")

SHARES = {"pool": 0.56, "q": 0.12, "gate": 0.04, "candidates": 0.04, "weights": 0.1, "refit": 0.11}
"""In the order of the fit. The rest is for calibration and summaries."""
_STARTS = dict(zip(SHARES, accumulate(SHARES.values(), initial=0.0), strict=False))
_FEW_ROWS, _FEW_ROWS_UNSTOPPED, _FEW_SCORES = 2000, 500, 60_000


@dataclass(frozen=True)
class Size(Generic[T]):
    """One way to train something, from a quick one to the one that the params ask for."""

    name: str
    """What `Clock.cut` says if the fit keeps this size and it is not the full one."""
    work: float
    """In any unit that the time is about proportional to."""
    train: Callable[[Trainer], T]
    seconds: float = 0.0
    """The time that went into it before `train` is called."""


@dataclass
class Clock:
    limit: float | None = time_limit_setting()
    cut: list[str] = field(default_factory=list)
    """What time ran out on. With no limit just these are cut, which repeats an earlier fit."""
    began: float | None = None
    """When a fit that runs in one process began. The parts then share the time that is left.
    Otherwise each part is a stage of its own, and has its share of the whole limit."""
    _deadlines: dict[str, float] = field(default_factory=dict)
    _unstoppable: dict[str, float] = field(default_factory=dict)
    """The seconds that each thing which cannot be stopped may take at its full size."""

    @property
    def is_watched(self) -> bool:
        return bool(self.limit or self.cut)

    def attempt(
        self,
        part: str,
        name: str,
        trainer: Trainer,
        train: Callable[[Trainer], T],
        repeats: Iterable[str | None] = (),
    ) -> T | None:
        """`train`'s result, or None if the share of `part` runs out first.

        It is not begun if it `repeats` a family that cannot be stopped, and would take too long.
        """
        seconds = sum(self._unstoppable.get(family or "", 0) for family in set(repeats))
        if seconds and time.time() + seconds > self._deadline(part):
            self.cut.append(name)
        return self.largest(part, name, trainer, [Size(name, 1, train)])

    def largest(
        self,
        part: str,
        name: str,
        trainer: Trainer,
        sizes: Sequence[Size[T]],
        needed: bool = False,
        stoppable: bool = True,
    ) -> T | None:
        """The result of the last of `sizes` that there is time for, or None if there is none.

        Each size that is trained is timed, which tells which one to try next. If the result is
        `needed`, the first has no deadline. What is not `stoppable` would overrun a deadline, so
        its time is taken to grow with the square of its work, as a kernel machine's does.
        """
        if name in self.cut:
            return None
        if self.limit is None:
            return next((size for size in sizes if size.name in self.cut), sizes[-1]).train(trainer)
        deadline, power = self._deadline(part), 1 if stoppable else 2
        place: int | None = 0
        kept, result = None, None
        while place is not None:
            size, began = sizes[place], time.time()
            end = None if needed and not place else deadline
            if (found := _before(end, size, trainer)) is None:
                break
            kept, result, now = size, found, time.time()
            seconds = [(kept.seconds + now - began) * (s.work / kept.work) ** power for s in sizes]
            if not stoppable:
                self._unstoppable[name] = seconds[-1]
            larger = range(place + 1, len(sizes))
            place = max((k for k in larger if now + seconds[k] < deadline), default=None)
        if kept is not sizes[-1]:
            self.cut.append(kept.name if kept else name)
        return result

    def in_advance(self, part: str, trainer: Trainer, size: Size[T]) -> Size[T]:
        """`size` with its result at hand. It is trained now, with no deadline."""
        self._deadline(part)
        began = time.time()
        result = size.train(trainer)
        return replace(size, train=lambda _: result, seconds=time.time() - began)

    def _deadline(self, part: str) -> float:
        now, seconds = time.time(), SHARES[part] * (self.limit or 0)
        if self.limit and self.began is not None:
            left = self.began + self.limit - now
            seconds = left * SHARES[part] / (1 - _STARTS[part])
        return self._deadlines.setdefault(part, now + seconds)


def is_stoppable(learner: object) -> bool:
    """Whether it looks at the clock while it trains."""
    return getattr(learner, "stoppable", True)


def row_counts(trainer: Trainer, learner: object, outputs: int) -> list[int]:
    """Numbers of rows that a fold's model may learn from: a few, doubled until all are reached."""
    partition = trainer.partition
    every = max(len(partition.rows_trained(fold)) for fold in range(partition.seeds))
    few = _FEW_ROWS if is_stoppable(learner) else _FEW_ROWS_UNSTOPPED
    counts = [min(few, _FEW_SCORES // outputs + 1)]
    while 1.5 * counts[-1] < every:
        counts.append(2 * counts[-1])
    return [*counts[:-1], every]


def _before(deadline: float | None, size: Size[T], trainer: Trainer) -> T | None:
    try:
        return size.train(replace(trainer, deadline=deadline))
    except TimeUpError:
        return None
