"""Errors by domain, and paired bootstrap intervals for the difference between two methods."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from adame.arrays import Bools, Floats, Ints
from adame.errors import InputError

DRAWS = 2000


@dataclass(frozen=True)
class Interval:
    """A difference in error as measured, and its percentile bootstrap limits."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class PairedDifference:
    """The error of a minus that of b, each a mean over replicates: below zero, a is better."""

    worst: Interval
    uniform: Interval
    average: Interval
    domains: dict[int, Interval]


def domain_errors(wrong: Bools, domains: Ints, count: int) -> Floats:
    """The share (count,) of each domain's rows that are `wrong` (n,); NaN where it has none."""
    sizes = np.bincount(domains, minlength=count)
    errors = np.bincount(domains, weights=wrong, minlength=count)
    return np.where(sizes > 0, errors / np.maximum(sizes, 1), np.nan)


def paired_interval(
    wrong_a: Bools,
    wrong_b: Bools,
    domains: Ints,
    groups: ArrayLike,
    level: float = 0.95,
    seed: int = 0,
) -> PairedDifference:
    """Compare two methods on the same rows, resampling whole groups within each domain.

    `wrong_a` and `wrong_b` are (replicates, n), and may differ in their replicates; `domains` and
    `groups` are (n,). The interval covers the choice of rows, not the choice of training seeds.
    """
    wrong_a, wrong_b, groups = np.atleast_2d(wrong_a), np.atleast_2d(wrong_b), np.asarray(groups)
    if not wrong_a.shape[1] == wrong_b.shape[1] == len(domains) == len(groups) > 0:
        raise InputError("A paired interval needs both methods' results on the same rows.")
    if not 0 < level < 1:
        raise InputError(f"level is {level}; give a probability between 0 and 1, such as 0.95.")
    present, domains = np.unique(domains, return_inverse=True)
    tallies = np.concatenate([wrong_a, wrong_b, np.ones((1, len(domains)), bool)]).T
    totals = _resampled_totals(tallies, domains, groups, np.random.default_rng(seed))
    sizes = totals[:, :, -1:]
    differences = _summaries(totals[:, :, : len(wrong_a)], sizes)
    differences -= _summaries(totals[:, :, len(wrong_a) : -1], sizes)
    limits = np.nanquantile(differences[1:], [(1 - level) / 2, (1 + level) / 2], axis=0)
    worst, uniform, average, *each = map(Interval, differences[0].tolist(), *limits.tolist())
    return PairedDifference(worst, uniform, average, dict(zip(present.tolist(), each, strict=True)))


def _resampled_totals(
    tallies: Bools, domains: Ints, groups: ArrayLike, rng: np.random.Generator
) -> Floats:
    """Sums of `tallies` (n, t) by domain, as (1 + DRAWS, p, t). The first is the data itself."""
    _, first_rows, group_of = np.unique(groups, return_index=True, return_inverse=True)
    strata = domains[first_rows][group_of]  # a group that spans domains is drawn with its first
    totals = np.zeros((1 + DRAWS, domains.max() + 1, tallies.shape[1]))
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        own_groups, group = np.unique(group_of[rows], return_inverse=True)
        reached, domain = np.unique(domains[rows], return_inverse=True)
        sums = np.zeros((len(own_groups), len(reached), tallies.shape[1]))
        np.add.at(sums, (group, domain), tallies[rows])
        # Groups with equal sums are interchangeable, and there are few kinds: draw their counts.
        kinds, counts = np.unique(sums.reshape(len(sums), -1), axis=0, return_counts=True)
        totals[0, reached] += sums.sum(axis=0)
        for draws in np.array_split(totals[1:], 20):
            drawn = rng.multinomial(len(sums), counts / len(sums), size=len(draws))
            draws[:, reached] += (drawn @ kinds).reshape(len(draws), len(reached), -1)
    return totals


def _summaries(errors: Floats, sizes: Floats) -> Floats:
    """Worst, uniform, average and each domain's error (draws, 3 + p), over the replicates.

    `errors` is (draws, p, replicates) and `sizes` (draws, p, 1).
    """
    shares = errors / np.where(sizes > 0, sizes, np.nan)
    overall = [np.nanmax(shares, 1), np.nanmean(shares, 1), errors.sum(1) / sizes.sum(1)]
    summaries: Floats = np.concatenate([np.stack(overall, axis=1), shares], axis=1).mean(axis=2)
    return summaries
