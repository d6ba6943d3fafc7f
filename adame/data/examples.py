"""The one table of examples that every source produces."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from adame.arrays import Ints
from adame.data.inputs import Inputs
from adame.hashing import digest


@dataclass(frozen=True)
class Note:
    """Something in the user's data that was left out or changed, and the reason."""

    what: str
    why: str


@dataclass(frozen=True, eq=False)
class Examples:
    inputs: Inputs
    labels: Ints
    """(n,) indices into `class_names`."""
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

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def digest(self) -> str:
        """The content hash of the data set. It does not depend on where the files lie."""
        columns = (self.labels, self.domains, self.groups)
        return digest(
            self.inputs.digest,
            [column.astype(np.int64) for column in columns],
            self.splits.tolist(),
            self.class_names,
            self.domain_names,
        )
