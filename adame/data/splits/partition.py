"""Which rows train each model, which rows fit the weights, and which rows are evaluated."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Floats, Ints
from adame.core.tasks import PredictionTask, task_of

Scheme: TypeAlias = Literal["crossfit", "holdout", "train"]

TRAIN = "train"
UNUSED = ""
_FEWEST_FIT_ROWS = 500


@dataclass(frozen=True, eq=False)
class Partition:
    """One replicate's view of the examples. It holds no label of an evaluated row."""

    scheme: Scheme
    seeds: int
    """How many models stand behind each member. Under `crossfit` they are the folds."""
    splits: NDArray[np.str_]
    """(n,) `TRAIN`, `UNUSED`, or the name of a split to evaluate."""
    labels: NDArray[Any]
    """(n,) the class or value of each training row, and -1 elsewhere."""
    domains: Ints
    """(n,) for each training row, the index into `domain_names`; -1 elsewhere and in minor domains.

    These are the p domains that get an expert. Where the data has too many, each stands for a
    cluster of the data's own domains.
    """
    folds: Ints
    """(n,) the fold of each row that fits the weights, and -1 elsewhere.

    There are `max(seeds, 2)` folds. Under `holdout` they divide the held-out rows, as they do under
    the params' `mixed`, which is `crossfit` here. Otherwise they divide all training rows.
    """
    class_names: tuple[str, ...]
    domain_names: tuple[str, ...]
    clusters: tuple[int, ...]
    """For each of the data's own domains, the index into `domain_names`, or -1 if it has none."""
    groups: Ints | None = None
    weights: Floats | None = None
    """(n,) how much each row counts. None counts all alike."""
    most_fit_rows: int | None = None
    copied_splits: tuple[str, ...] = ()
    """Evaluated splits that may hold near copies of training rows, and so get no certificate."""
    by_median: bool = False
    """Whether values are scaled so that outliers have no say, as the absolute loss needs."""

    @property
    def task(self) -> PredictionTask:
        return task_of(self.class_names)

    @cached_property
    def scaling(self) -> Floats | None:
        """The centre and the spread of the training values. None for classes."""
        return self.task.scaling(self.labels[self.train_rows], self.by_median)

    @cached_property
    def targets(self) -> NDArray[Any]:
        """(n,) what models learn: the classes, or the standardised values."""
        return self.task.targets(self.labels, self.scaling)

    def weights_of(self, rows: Ints) -> Floats:
        """Of training rows, with mean 1."""
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        return weights / (weights.mean() if len(rows) else 1)

    @property
    def train_rows(self) -> Ints:
        return np.flatnonzero(self.splits == TRAIN)

    @cached_property
    def fit_rows(self) -> Ints:
        """The training rows whose scores fit the weights and the gate."""
        rows = np.flatnonzero((self.folds >= 0) & (self.domains >= 0))
        if self.most_fit_rows is None or len(rows) <= self.most_fit_rows:
            return rows
        # Domains keep their shares, for Q's sake, unless that leaves one too few rows.
        sizes = np.bincount(self.domains[rows])
        kept = np.maximum(self.most_fit_rows / len(rows), _FEWEST_FIT_ROWS / sizes.clip(1))
        drawn: Ints = rows[np.random.default_rng(0).random(len(rows)) < kept[self.domains[rows]]]
        return drawn

    @property
    def prior(self) -> list[float]:
        """Each domain's share of the rows that Q learns from, which `fit_rows` may not keep."""
        domains = self.domains[self.domains >= 0]
        return [int(size) / len(domains) for size in np.bincount(domains)]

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
