"""Which rows train each model, which rows fit the weights, and which rows are evaluated."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from adame.arrays import Ints

Scheme: TypeAlias = Literal["crossfit", "holdout", "train"]

TRAIN = "train"
UNUSED = ""


@dataclass(frozen=True, eq=False)
class Partition:
    """One replicate's view of the examples. It holds no label of an evaluated row."""

    scheme: Scheme
    seeds: int
    """How many models stand behind each member. Under `crossfit` they are the folds."""
    splits: NDArray[np.str_]
    """(n,) `TRAIN`, `UNUSED`, or the name of a split to evaluate."""
    labels: Ints
    """(n,) the class of each training row, and -1 elsewhere."""
    domains: Ints
    """(n,) for each training row, the index into `domain_names`; -1 elsewhere and in minor domains.

    These are the p domains that get an expert. Where the data has too many, each stands for a
    cluster of the data's own domains.
    """
    folds: Ints
    """(n,) the fold of each row that fits the weights, and -1 elsewhere.

    There are `max(seeds, 2)` folds. Under `holdout` they divide the held-out rows; otherwise
    they divide all training rows.
    """
    class_names: tuple[str, ...]
    domain_names: tuple[str, ...]
    clusters: tuple[int, ...]
    """For each of the data's own domains, the index into `domain_names`, or -1 if it has none."""

    @property
    def train_rows(self) -> Ints:
        return np.flatnonzero(self.splits == TRAIN)

    @property
    def fit_rows(self) -> Ints:
        """The training rows whose scores fit the weights and the gate."""
        return np.flatnonzero((self.folds >= 0) & (self.domains >= 0))

    @property
    def eval_rows(self) -> Ints:
        return np.flatnonzero((self.splits != TRAIN) & (self.splits != UNUSED))

    def rows_trained(self, seed: int) -> Ints:
        """The rows that model number `seed` of a member learns from."""
        rows = self.train_rows
        if self.scheme == "crossfit":
            seen: Ints = rows[self.folds[rows] != seed]
            return seen
        return rows[self.folds[rows] < 0] if self.scheme == "holdout" else rows

    def rows_scored(self, seed: int) -> Ints:
        """The `fit_rows` that model number `seed` of a member scores."""
        rows = self.fit_rows
        return rows[self.folds[rows] == seed] if self.scheme == "crossfit" else rows
