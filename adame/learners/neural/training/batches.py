"""Which rows each step trains on: a function of the seed and the step, so resuming is exact."""

from functools import lru_cache

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.errors import InputError
from adame.learners.base import BatchLoss, Task, WorstDomain

_ROWS_OF_A_GROUP = 4  # at least, in a balanced batch, so that a loss can compare groups


class Batches:
    """Full batches from an endless run of shuffled passes. In balanced ones, groups take turns."""

    def __init__(self, task: Task, batch_size: int) -> None:
        count = len(task.rows)
        weights = np.ones(count) if task.weights is None else task.weights.astype(np.float64)
        used = weights > 0
        if not used.any():
            raise InputError("There are no rows to train on. Add rows, or use fewer folds.")
        objective, balanced = task.objective, isinstance(task.objective, WorstDomain)
        self.groups: Ints = np.zeros(count, np.int64)
        """(m,) images mix only with those of their own group."""
        if isinstance(objective, WorstDomain):
            self.groups[used] = np.unique(objective.domains[used], return_inverse=True)[1]
        if isinstance(objective, BatchLoss):
            self.groups[used] = np.unique(objective.groups[used], return_inverse=True)[1]
            balanced = objective.balanced
        streams = self.groups if balanced else np.zeros(count, np.int64)
        self._streams = [
            _Passes(np.flatnonzero(used & (streams == stream)), weights, (task.seed, stream))
            for stream in range(streams.max() + 1)
        ]
        # Batch norm cannot train on one row, so a task of one row sees it twice.
        self.size = max(2, min(batch_size, int(used.sum())))
        # Rounded, or an error in the last digit of equal weights would add a step to each phase.
        self.steps_per_epoch = round(float(weights.sum() ** 2 / (weights**2).sum()), 6) / self.size
        self._seed, self._at_once = task.seed, len(self._streams)
        if isinstance(objective, BatchLoss):
            self._at_once = min(self._at_once, max(2, self.size // _ROWS_OF_A_GROUP))

    def at(self, step: int) -> Ints:
        """(size,) positions in the task's rows."""
        count = len(self._streams)
        if self._at_once < count:
            return self._of_some_groups(step)
        first = step * self.size
        batch = np.empty(self.size, np.int64)
        for offset in range(min(count, self.size)):
            turn, stream = divmod(first + offset, count)
            slots = batch[offset::count]
            slots[:] = self._streams[stream].take(turn, len(slots))
        return batch

    def _of_some_groups(self, step: int) -> Ints:
        random = np.random.default_rng([self._seed, step, 0, 3])
        chosen = random.choice(len(self._streams), self._at_once, replace=False)
        most = -(-self.size // self._at_once)
        parts = [self._streams[stream].take(step * most, most) for stream in chosen]
        return np.stack(parts, axis=1).ravel()[: self.size]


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
