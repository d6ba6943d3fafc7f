"""Scores every decision stump at once, by one sparse product over binned features."""

import numpy as np
from scipy import sparse

from adame.core.arrays import Bools, Floats

_CELLS = 1 << 14  # thresholds in all: a narrow table gets exact ones, pixels get quantiles
_MIN_BINS, _MAX_BINS = 8, 256


class Splits:
    """The candidate questions "is feature j above t?" for `features` (m, d), by number.

    Number 0 has no feature, and every row answers no.
    """

    def __init__(self, features: Floats) -> None:
        count, width = features.shape
        bins = int(np.clip(_CELLS // max(width, 1), _MIN_BINS, _MAX_BINS))
        self._values = np.ascontiguousarray(features.T)
        columns, thresholds, members = [0], [np.inf], [np.empty(0, np.int32)]
        ends = [1]
        for column, values in enumerate(self._values):
            edges = _edges(values, bins)
            codes = np.searchsorted(edges, values).astype(np.int16)
            order = np.argsort(codes, kind="stable").astype(np.int32)
            # The lowest bin is the total less the others, so a rare word costs only its own rows.
            sizes = np.bincount(codes, minlength=len(edges) + 1)
            members += np.split(order, np.cumsum(sizes))[1:-1]
            columns += [column] * len(edges)
            thresholds += edges.tolist()
            ends += [len(columns)] * len(edges)
        self.columns, self.thresholds = np.array(columns), np.array(thresholds)
        self._ends = np.array(ends)
        starts = np.cumsum([0] + [len(rows) for rows in members])
        content = np.ones(starts[-1]), np.concatenate(members), starts
        self._bins = sparse.csr_array(content, shape=(len(columns), count))
        self.cells = int(starts[-1])

    def sums(self, values: Floats) -> tuple[Floats, Floats]:
        """Two (questions, k): the sums of `values` (m, k) over rows that answer no, and yes."""
        running = np.zeros((len(self.columns) + 1, values.shape[1]))
        np.cumsum(self._bins @ values, axis=0, out=running[1:])
        yes = running[self._ends] - running[:-1]
        return values.sum(axis=0) - yes, yes

    def answers(self, question: int) -> Bools:
        """(m,)"""
        if question == 0:
            return np.zeros(self._values.shape[1], bool)
        answers: Bools = self._values[self.columns[question]] > self.thresholds[question]
        return answers


def _edges(values: Floats, bins: int) -> Floats:
    """Midpoints between distinct values: all of them, or those at the quantiles."""
    distinct, counts = np.unique(values, return_counts=True)
    midpoints: Floats = (distinct[:-1].astype(np.float64) + distinct[1:]) / 2
    if len(distinct) <= bins:
        return midpoints
    below = np.searchsorted(np.cumsum(counts), np.arange(1, bins) * len(values) / bins)
    return np.unique(midpoints.take(below, mode="clip"))
