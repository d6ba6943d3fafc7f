"""A few thousand rows that stand for all, so that a plan takes no longer on large data."""

from dataclasses import dataclass, replace

import numpy as np

from adame.arrays import Floats, Ints
from adame.data.examples import Examples
from adame.data.selection import take
from adame.data.splits.partition import TRAIN, UNUSED, Partition
from adame.data.splits.strata import codes, ranks
from adame.learners.base import Task

_ROWS, _LEAST_ROWS = 4000, 20  # in all, and in each cell


@dataclass(frozen=True, eq=False)
class Sample:
    """Drawn by split, domain and fold. A job takes such cells whole, so its counts are exact."""

    examples: Examples
    partition: Partition
    stands_for: Floats
    """(n,) how many rows of the whole data each row stands for."""

    def count(self, rows: Ints) -> int:
        return round(float(self.stands_for[rows].sum()))

    def effective_count(self, task: Task) -> float:
        """The rows in one epoch of the task on the whole data: 1 / Σ (a row's share)²."""
        if task.weights is None:
            return self.count(task.rows)
        # Rows of one weight have the same share of the loss together, however many they are.
        kinds = codes(task.weights)
        shares = np.bincount(kinds, task.weights) / task.weights.sum()
        return float(1 / (shares**2 / np.bincount(kinds, self.stands_for[task.rows])).sum())


def draw_sample(examples: Examples, partition: Partition) -> Sample:
    splits = partition.splits
    cells = codes(splits == TRAIN, codes(splits == UNUSED), partition.domains, partition.folds)
    sizes = np.bincount(cells)
    quotas = np.minimum(sizes, np.maximum(sizes * _ROWS // len(cells), _LEAST_ROWS))
    shuffled = np.random.default_rng(0).permutation(len(cells))
    rows = np.flatnonzero(ranks(cells, shuffled) < quotas[cells])
    part = replace(
        partition,
        splits=splits[rows],
        labels=partition.labels[rows],
        domains=partition.domains[rows],
        folds=partition.folds[rows],
    )
    return Sample(take(examples, rows), part, (sizes / quotas)[cells[rows]])
