"""`time_limit`: each part of the fit gets a share, and drops what does not end within it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from adame.errors import TimeUpError
from adame.methods.trainer import Trainer
from adame.recipes.settings import setting

T = TypeVar("T")

SHARES = {"pool": 0.55, "q": 0.13, "refit": 0.14, "gate": 0.05, "candidates": 0.05}
"""The rest is for the weights. Shares are fixed, since each part is a stage of its own."""
_FEW_ROWS = 5000


@dataclass
class Clock:
    limit: float | None = setting(None, "Seconds for the whole fit.", gt=0)
    cut: list[str] = field(default_factory=list)
    """What time ran out on. With no limit just these are dropped, which repeats an earlier fit."""
    _deadlines: dict[str, float] = field(default_factory=dict)

    def attempt(
        self, part: str, name: str, trainer: Trainer, train: Callable[[Trainer], T]
    ) -> T | None:
        """`train`'s result, or None if the share of `part` runs out first."""
        if name in self.cut:
            return None
        if self.limit is None:
            return train(trainer)
        try:
            return train(replace(trainer, deadline=self._deadline(part)))
        except TimeUpError:
            self.cut.append(name)
            return None

    def insist(self, part: str, name: str, trainer: Trainer, train: Callable[[Trainer], T]) -> T:
        """For what no ensemble can do without. A few rows train first, in case time runs out."""
        if self.limit is None and name not in self.cut:
            return train(trainer)
        self._deadline(part)
        quick = train(replace(trainer, most=_FEW_ROWS))
        folds = range(trainer.partition.seeds)
        if max(len(trainer.rows_trained(fold)) for fold in folds) <= _FEW_ROWS:
            return quick
        return self.attempt(part, name, trainer, train) or quick

    def _deadline(self, part: str) -> float:
        return self._deadlines.setdefault(part, time.time() + SHARES[part] * (self.limit or 0))
