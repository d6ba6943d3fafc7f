"""The one table of examples that every source produces."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Floats, Ints
from adame.core.tasks import PredictionTask, task_of
from adame.data.inputs import Inputs
from adame.provenance.hashing import digest


@dataclass(frozen=True)
class Note:
    """Something in the user's data that was left out or changed, and the reason."""

    what: str
    why: str


@dataclass(frozen=True, eq=False)
class Examples:
    inputs: Inputs
    labels: NDArray[Any]
    """(n,) indices into `class_names`. For regression they are float64, and there is no class."""
    domains: Ints
    """(n,) indices into `domain_names`."""
    groups: Ints
    """(n,) rows of one group stay on one side of every split and fold."""
    splits: NDArray[np.str_]
    """(n,) `train`, `test` or another name that the source gave; empty where it gave none."""
    class_names: tuple[str, ...]
    domain_names: tuple[str, ...]
    skipped: tuple[Note, ...] = ()
    shifted_splits: tuple[str, ...] = ()
    """Splits drawn from other years or places than training, where no certificate holds."""
    minor_domains: tuple[str, ...] = ()
    """Domains that are reported, but get no expert and never count as the worst."""
    official_splits: bool = False
    """A benchmark fixed the splits, so nothing may be fitted on any but `train`."""
    text_labels: bool = False
    """The source stored its labels as text, so a model gives `"1"` and never the number."""
    weights: Floats | None = None
    """(n,) how much each row counts, from 0 up. None counts all alike."""
    copies: Ints | None = None
    """(n,) a number that near copies share. `group_copies` sets it, and it is not stored."""
    times: Floats | None = None
    """(n,) when each row happened. With these, splits and folds follow the order of time."""
    times_are_dates: bool = False
    """If so they are days since 1970, and otherwise the user's own numbers."""

    @property
    def task(self) -> PredictionTask:
        return task_of(self.class_names)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def digest(self) -> str:
        """The content hash of the data set. It does not depend on where the files lie."""
        labels = self.labels.astype(self.task.label_type)
        return digest(
            self.inputs.digest,
            [labels, self.domains.astype(np.int64), self.groups.astype(np.int64)],
            self.splits.tolist(),
            self.class_names,
            self.domain_names,
            *([] if self.weights is None else [self.weights.astype(np.float64)]),
            *([] if self.times is None else [self.times_are_dates, self.times]),
        )
