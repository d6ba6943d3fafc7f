"""Which rows each step trains on: a function of the seed and the step, so resuming is exact."""

from functools import lru_cache

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.errors import InputError
from adame.learners.base import Task, WorstDomain


class Batches:
    """Full batches from an endless run of shuffled passes. Domains take turns for group DRO."""

    def __init__(self, task: Task, batch_size: int) -> None:
        count = len(task.rows)
        weights = np.ones(count) if task.weights is None else task.weights.astype(np.float64)
        used = weights > 0
        if not used.any():
            raise InputError("There are no rows to train on. Add rows, or use fewer folds.")
        balanced = isinstance(task.objective, WorstDomain)
        self.groups: Ints = np.zeros(count, np.int64)
        """(m,) the rows of a group share a weight in the loss, and mix only with each other."""
        if isinstance(task.objective, WorstDomain):
            self.groups[used] = np.unique(task.objective.domains[used], return_inverse=True)[1]
        self._streams = [
            _Passes(np.flatnonzero(used & (self.groups == group)), weights, (task.seed, group))
            for group in range(self.groups.max() + 1 if balanced else 1)
        ]
        # Batch norm cannot train on one row, so a task of one row sees it twice.
        self.size = max(2, min(batch_size, int(used.sum())))
        self.steps_per_epoch = float(weights.sum() ** 2 / (weights**2).sum()) / self.size

    def at(self, step: int) -> Ints:
        """(size,) positions in the task's rows."""
        count = len(self._streams)
        first = step * self.size
        batch = np.empty(self.size, np.int64)
        for offset in range(min(count, self.size)):
            turn, stream = divmod(first + offset, count)
            slots = batch[offset::count]
            slots[:] = self._streams[stream].take(turn, len(slots))
        return batch


def micro_batches(size: int, limit: int | None) -> list[slice]:
    """Cut a batch into near-equal parts of at most `limit` rows, but never leave a part of one."""
    parts = min(-(-size // (limit or size)), size // 2)
    return [slice(size * part // parts, size * (part + 1) // parts) for part in range(parts)]


class _Passes:
    def __init__(self, positions: Ints, weights: Floats, seed: tuple[int, int]) -> None:
        self._length = len(positions)
        edges = np.cumsum(weights[positions])
        edges *= self._length / edges[-1]

        @lru_cache(maxsize=2)
        def shuffled(number: int) -> Ints:
            # Systematic sampling: a row occurs its expected number of times, give or take one.
            random = np.random.default_rng([*seed, number, 1])
            drawn = np.searchsorted(edges[:-1], np.arange(len(edges)) + random.random(), "right")
            return random.permutation(positions[drawn])

        self._shuffled = shuffled

    def take(self, first: int, count: int) -> Ints:
        start, skip = divmod(first, self._length)
        parts = [self._shuffled(start)[skip : skip + count]]
        while count := count - len(parts[-1]):
            parts.append(self._shuffled(start + len(parts))[:count])
        return np.concatenate(parts)
