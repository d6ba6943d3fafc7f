"""A loss by domain, with intervals for one method and for the difference between two.

Each figure comes with every example's influence on it, so one pass over the examples gives its
variance.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.sparse import csc_array
from scipy.special import ndtri

from adame.core.arrays import Bools, Floats, Ints

LEVEL = 0.95
RANKING = ("auroc", "average_precision")
"""The measures of `ranking_loss`. They are about the positive class, against all others."""
_DRAWS = 2000
_BLOCKS = 1024  # more groups than this are dealt into as many blocks, which bounds the work


@dataclass(frozen=True)
class Interval:
    """A difference as measured, and its bootstrap limits."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Floats) -> "Interval":
        """The first of `draws` is the data's own."""
        limits = np.quantile(draws[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
        return cls(float(draws[0]), *limits.tolist())


@dataclass(frozen=True, eq=False)
class Estimate:
    values: Floats
    """(p, k) the loss in each cell, or NaN. A domain's is the largest of its k cells'."""
    cells: Ints
    """(n,) indices into the flattened `values`."""
    groups: Ints
    """(n,) integers from 0. Examples of different groups are independent."""
    shares: Floats
    """(n,) each example's part in its cell, summing to 1 there."""
    influence: Floats
    """(n,) how far each example moves its cell's value, to first order."""
    fraction: bool
    """The values lie between 0 and 1."""

    @property
    def by_domain(self) -> Floats:
        largest: Floats = np.fmax.reduce(self.values, axis=1)
        return largest

    def worst(self, counted: Bools) -> "Estimate":
        """Of the domains that are `counted` (p,), as one domain."""
        return replace(self, values=np.where(counted[:, None], self.values, np.nan).reshape(1, -1))

    def uniform(self, counted: Bools) -> "Estimate":
        """The mean over the domains that are `counted` (p,), as one domain."""
        leading = (self.values == self.by_domain[:, None]) & counted[:, None]
        part = leading / leading.sum(axis=1, keepdims=True).clip(1) / counted.sum()
        part = part.ravel()[self.cells]
        values = self.by_domain[counted].mean().reshape(1, 1)
        shares, influence = part * self.shares, part * self.influence
        return Estimate(values, 0 * self.cells, self.groups, shares, influence, self.fraction)

    @np.errstate(divide="ignore", invalid="ignore")
    def intervals(self) -> Floats:
        """(p, 3) each domain's value and its limits, which are NaN where one group is all it has.

        A fraction gets Wilson's interval on the examples that it is worth, and any other a normal
        one. The largest of several cells is flattered by luck, so their lower limits share the
        risk.
        """
        values, variance = self.values, self._squares(self.influence, self.groups)
        groups = 1 / self._squares(self.shares, self.groups)
        rows = 1 / self._squares(self.shares, np.arange(len(self.cells)))
        worth = np.where(variance > 1e-20, np.fmin(values * (1 - values) / variance, rows), groups)
        error = np.sqrt(np.where(groups > 1.001, variance * groups / (groups - 1), np.nan))

        def limit(z: Floats) -> Floats:
            pull = z**2 / worth
            reach = z * np.sqrt((values * (1 - values) + pull / 4) / worth)
            wilson = ((values + pull / 2 + reach) / (1 + pull)).clip(0, 1)
            found = wilson if self.fraction else (values + z * error).clip(0)
            largest: Floats = np.where(np.isnan(values), 0, found).max(axis=1)
            return largest

        tail, cells = (1 - LEVEL) / 2, np.isfinite(values).sum(axis=1, keepdims=True)
        return np.column_stack([self.by_domain, limit(ndtri(tail / cells)), limit(-ndtri(tail))])

    def resampled(self) -> Floats:
        """(1 + draws, p) `by_domain`, then as it might have been: a multiplier bootstrap.

        Estimates on the same groups get the same draws, so their differences are paired.
        """
        dealt = np.random.default_rng(0).permutation(self.groups.max(initial=0) + 1) % _BLOCKS
        shape = (_BLOCKS, self.values.size)
        moves = _multipliers() @ csc_array(
            (self.influence, (dealt[self.groups], self.cells)), shape
        )
        drawn: Floats = np.fmax.reduce(self.values + moves.reshape(-1, *self.values.shape), axis=2)
        return drawn

    def _squares(self, parts: Floats, units: Ints) -> Floats:
        """(p, k) the sum over each cell's `units` (n,) of the square of their `parts` (n,)."""
        count = self.values.size
        cells, sums = self.cells, parts
        if not (units[1:] > units[:-1]).all():  # or else each example is a unit, as is usual
            pairs, places = np.unique(units * np.int64(count) + cells, return_inverse=True)
            cells, sums = pairs % count, np.asarray(np.bincount(places, parts), float)
        return np.asarray(np.bincount(cells, sums**2, count), float).reshape(self.values.shape)


def domain_errors(wrong: Bools | Floats, domains: Ints, count: int) -> Floats:
    """The mean (count,) of `wrong` (n,) in each domain; NaN where it has no example."""
    sizes = np.bincount(domains, minlength=count)
    errors = np.bincount(domains, weights=wrong, minlength=count)
    return np.where(sizes > 0, errors / np.maximum(sizes, 1), np.nan)


def ranking_loss(scores: Floats, positive: Bools, precision: bool) -> tuple[float, Floats]:
    """1 − average precision, or else 1 − AUROC, and each example's influence (n,) on it."""
    level = np.unique(-scores, return_inverse=True)[1]
    hits, misses = np.bincount(level, positive), np.bincount(level, ~positive)
    found, false = hits.cumsum(), misses.cumsum()
    if not found[-1] or not false[-1]:
        return np.nan, np.zeros(len(scores))
    if precision:
        impure = false / (found + false)
        loss = hits @ impure / found[-1]
        pull = hits / (found + false)
        below, diluted = (terms[::-1].cumsum()[::-1][level] for terms in (pull, pull * impure))
        return loss, (np.where(positive, impure[level] - loss, below) - diluted) / found[-1]
    outranked, outranking = (false - misses / 2) / false[-1], 1 - (found - hits / 2) / found[-1]
    loss = hits @ outranked / found[-1]
    as_each_class = (outranked[level] - loss) / found[-1], (outranking[level] - loss) / false[-1]
    return loss, np.where(positive, *as_each_class)


@cache
def _multipliers() -> Floats:
    """Stored by column, or SciPy would copy them for each product with a sparse array."""
    random, draws = np.random.default_rng(0), np.zeros((1 + _DRAWS, _BLOCKS), order="F")
    for draw in draws[1:]:  # Drawing all at once, and then copying them, takes three times as long.
        draw[:] = random.normal(size=_BLOCKS)
    return draws
