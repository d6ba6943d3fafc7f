"""`time_limit`: each part of the fit gets a share, and is made smaller or dropped to keep to it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Generic, TypeVar

from adame.errors import TimeUpError
from adame.methods.trainer import Trainer
from adame.recipes.settings import setting

T = TypeVar("T")

SHARES = {"pool": 0.56, "q": 0.12, "gate": 0.04, "candidates": 0.04, "weights": 0.1, "refit": 0.11}
"""In the order of the fit. The rest is for calibration and summaries."""
_STARTS = dict(zip(SHARES, accumulate(SHARES.values(), initial=0.0), strict=False))
_FEW_ROWS, _FEW_SCORES = 2000, 60_000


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
    limit: float | None = setting(None, "Seconds for the whole fit.", gt=0)
    cut: list[str] = field(default_factory=list)
    """What time ran out on. With no limit just these are cut, which repeats an earlier fit."""
    began: float | None = None
    """When a fit that runs in one process began. The parts then share the time that is left.
    Otherwise each part is a stage of its own, and has its share of the whole limit."""
    _deadlines: dict[str, float] = field(default_factory=dict)

    @property
    def is_watched(self) -> bool:
        return bool(self.limit or self.cut)

    def attempt(
        self, part: str, name: str, trainer: Trainer, train: Callable[[Trainer], T]
    ) -> T | None:
        """`train`'s result, or None if the share of `part` runs out first."""
        return self.largest(part, name, trainer, [Size(name, 1, train)])

    def largest(
        self, part: str, name: str, trainer: Trainer, sizes: Sequence[Size[T]], needed: bool = False
    ) -> T | None:
        """The result of the last of `sizes` that there is time for, or None if there is none.

        The first is timed, which tells which one to try next. If the result is `needed`, the first
        has no deadline.
        """
        if name in self.cut:
            return None
        if self.limit is None:
            return next((size for size in sizes if size.name in self.cut), sizes[-1]).train(trainer)
        kept, deadline, began = sizes[0], self._deadline(part), time.time()
        result = kept.train(trainer) if needed else _before(deadline, kept, trainer)
        if result is None:
            self.cut.append(name)
            return None
        now = time.time()
        pace = (kept.seconds + now - began) / kept.work
        affordable = [size for size in sizes[1:] if now + pace * size.work < deadline]
        if affordable and (larger := _before(deadline, affordable[-1], trainer)) is not None:
            kept, result = affordable[-1], larger
        if kept is not sizes[-1]:
            self.cut.append(kept.name)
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


def row_counts(trainer: Trainer, outputs: int) -> list[int]:
    """Numbers of rows that a fold's model may learn from: a few, doubled until all are reached."""
    partition = trainer.partition
    every = max(len(partition.rows_trained(fold)) for fold in range(partition.seeds))
    counts = [min(_FEW_ROWS, _FEW_SCORES // outputs + 1)]
    while 1.5 * counts[-1] < every:
        counts.append(2 * counts[-1])
    return [*counts[:-1], every]


def _before(deadline: float, size: Size[T], trainer: Trainer) -> T | None:
    try:
        return size.train(replace(trainer, deadline=deadline))
    except TimeUpError:
        return None
