"""Weak slices: rules of one or two columns under which a model is clearly worse.

The groups are dealt into three folds. Any two propose their few worst rules, and the third tests
them, so no rule is confirmed by rows that chose it. The tests share one chance of error.

The search is two matrix products. SliceLine's library joins only equalities, and so cannot say
`x > 90`; pysubgroup needs NumPy 1. Neither confirms what it finds, or knows of groups.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaincc, xlogy

from adame.core.arrays import Bools, Floats, Ints
from adame.evaluation.bins import Bins, bins_of, design_effect, group_codes
from adame.learners.rare_values import FEWEST_GROUPS

MOST_ROWS = 100_000
"""More rows than these would cost time and show nothing new, so a sample of them is read."""

_FALSE_ALARM, _FOLDS = 0.05, 3
_PROPOSALS, _CHOOSING_ROWS, _MOST_STATEMENTS = 5, 15_000, 700
_FEWEST_ROWS, _LEAST_SHARE, _MOST_SHARE = 15, 0.01, 0.6
_CLEARLY = 1.25
"""A slice's error is at least so many times that of the other rows."""
_DOMAIN_ROWS, _MOST_DOMAINS = 30, 30


@dataclass(frozen=True)
class Slice:
    rule: str
    columns: tuple[str, ...]
    rows: int
    error: float
    """On all of its rows. Most of them chose it, so new rows tend to do a little better."""
    others: float
    """The error of the rows outside it."""
    domain: tuple[str, ...]
    """Those of `columns` that divide the rows into a few sizeable parts, as domains do."""


@dataclass(frozen=True, eq=False)
class _Statement:
    text: str
    bins: Bins
    codes: NDArray[np.uint8]
    """(n,) each row's bin."""
    where: Bools
    """The bins in which it holds."""

    def holds(self, rows: Ints | slice = slice(None)) -> Bools:
        return self.where[self.codes[rows]]


_Rule: TypeAlias = tuple[_Statement, ...]


def weak_slices(
    frame: pd.DataFrame,
    losses: NDArray[Any],
    groups: Ints | None = None,
    power: int = 1,
    total: int | None = None,
) -> list[Slice]:
    """From the worst down. `frame` is like a `Features.frame`, and `losses` (n,) are at least 0.

    An error is the `power`-th root of the mean loss. If the rows are a sample, `total` is the
    number that they stand for.
    """
    random, total = np.random.default_rng(0), total or len(frame)
    read = random.permutation(len(frame))[:MOST_ROWS]
    losses, groups = np.asarray(losses, np.float64)[read], group_codes(groups, len(frame))[read]
    if len(read) < 4 * _FEWEST_ROWS or not np.ptp(losses):
        return []
    statements = list(_statements(frame.iloc[np.sort(read)], read, groups))
    # A few huge errors of a regression must not make a slice, or hide one.
    capped = np.minimum(losses, np.quantile(losses[losses > 0], 0.99))
    folds, rules = (random.permutation(groups.max() + 1) % _FOLDS)[groups], list[_Rule]()
    for fold in range(_FOLDS):
        proposed = _proposed(statements, capped, np.flatnonzero(folds != fold)[:_CHOOSING_ROWS])
        rules += _confirmed(proposed, capped, groups, np.flatnonzero(folds == fold))
    slices = []
    for rule in _distinct(rules, capped, groups):
        inside = _holds(rule)
        error, others = (float(losses[rows].mean() ** (1 / power)) for rows in (inside, ~inside))
        if error >= _CLEARLY * others:
            text = " and ".join(statement.text for statement in rule)
            columns = tuple(dict.fromkeys(statement.bins.name for statement in rule))
            domain = tuple(dict.fromkeys(s.bins.name for s in rule if _could_be_domain(s)))
            rows = round(float(inside.mean()) * total)
            slices.append(Slice(text, columns, rows, error, others, domain))
    return sorted(slices, key=lambda found: -found.error)


def domain_columns(slices: Sequence[Slice], taken: Collection[str] = ()) -> list[str]:
    """The columns that would serve as `data.domain`, apart from those that are `taken` for it."""
    names = dict.fromkeys(name for found in slices for name in found.domain)
    return [name for name in names if name not in taken]


def _statements(frame: pd.DataFrame, read: Ints, groups: Ints) -> Iterator[_Statement]:
    """On the rows in the order `read`. `frame` keeps the file's, which gives identifiers away."""
    places = read.argsort()
    for bins in bins_of(frame, groups[places]):
        codes = np.empty(len(read), np.uint8)
        codes[places] = bins.codes(frame[bins.column])
        shares, seen = np.bincount(codes, minlength=bins.count) / len(codes), set()
        for text, where in bins.statements().items():
            filled = where[shares > 0].tobytes()
            if _LEAST_SHARE <= shares[where].sum() <= 1 - _LEAST_SHARE and filled not in seen:
                seen.add(filled)
                yield _Statement(text, bins, codes, where)


def _proposed(statements: Sequence[_Statement], losses: Floats, rows: Ints) -> list[_Rule]:
    """The worst rule on `rows`, then the worst on the rows that it leaves, and so on."""
    losses, fewest = losses[rows], max(_FEWEST_ROWS, _LEAST_SHARE * len(rows))
    if not (statements and losses.any()):
        return []

    def alone(statement: _Statement) -> float:
        inside = statement.holds(rows)
        return float(_surprise(inside.sum(), inside @ losses, losses))

    if len(statements) > _MOST_STATEMENTS:
        kept = set(sorted(statements, key=alone)[-_MOST_STATEMENTS:])
        statements = [statement for statement in statements if statement in kept]
    holds = np.array([statement.holds(rows) for statement in statements], np.float32)
    weighted = holds * np.sqrt(losses / losses.max(), dtype=np.float32)
    sizes, sums, left = holds @ holds.T, weighted @ weighted.T, np.ones(len(rows), bool)
    # There are far more pairs than single statements, and so more that are bad by luck.
    luck = np.log(len(statements)) * (1 - np.eye(len(statements))) / 2
    rules: list[_Rule] = []
    while len(rules) < _PROPOSALS and losses[left].any():
        scores = _surprise(sizes, sums * losses.max(), losses[left]) - luck
        scores[(sizes < fewest) | (sizes > _MOST_SHARE * left.sum())] = 0
        if scores.max() <= 0:
            break
        pair = sorted({*map(int, np.unravel_index(scores.argmax(), scores.shape))})
        rules.append(tuple(statements[place] for place in pair))
        gone = left & holds[pair].all(axis=0)
        for table, of in ((sizes, holds[:, gone]), (sums, weighted[:, gone])):
            table -= of @ of.T
        left &= ~gone
    return rules


def _surprise(sizes: Any, sums: Any, losses: Floats) -> Floats:
    """The log likelihood ratio that parts of `losses` have a higher mean, as for Poisson counts."""
    expected = np.maximum(sizes, 1e-9) * losses.mean()
    sums, dispersion = np.maximum(sums, expected), losses.var() / losses.mean() + 1e-12
    return np.asarray((xlogy(sums, sums / expected) - sums + expected) / dispersion)


def _confirmed(rules: Sequence[_Rule], losses: Floats, groups: Ints, rows: Ints) -> Iterator[_Rule]:
    """Those that are worse on `rows` too. Earlier ones get more of the fold's chance of error."""
    for rank, rule in enumerate(rules, 1):
        inside = _holds(rule)[rows]
        if _chance(inside, losses[rows], groups[rows]) < _FALSE_ALARM / _FOLDS / (
            rank * (rank + 1)
        ):
            yield rule
            rows = rows[~inside]


def _distinct(rules: Sequence[_Rule], losses: Floats, groups: Ints) -> Iterator[_Rule]:
    """Without those that are weak only where a stronger one holds, as each fold's twin is."""
    inside = {rule: _holds(rule) for rule in rules}
    strength = {rule: _surprise(rows.sum(), rows @ losses, losses) for rule, rows in inside.items()}
    left = np.ones(len(losses), bool)
    for rule in sorted(inside, key=lambda rule: -strength[rule]):
        new = inside[rule][left]
        is_mostly_new = 2 * new.sum() > inside[rule].sum()
        if is_mostly_new and _chance(new, losses[left], groups[left]) < _FALSE_ALARM / _PROPOSALS:
            yield rule
            left &= ~inside[rule]


def _chance(inside: Bools, losses: Floats, groups: Ints) -> float:
    """That rows picked blindly would do as badly as those `inside`.

    Losses are skewed, so their sum is taken for a gamma variable with the same three moments.
    """
    if len(np.unique(groups[inside])) < FEWEST_GROUPS or inside.all() or not np.ptp(losses):
        return 1.0
    picks, centred = inside - inside.mean(), losses - losses.mean()
    inflation = design_effect((picks * centred)[:, None], groups)
    variance = inflation * (picks**2).sum() * (centred**2).mean()
    skew = max(inflation**2 * (picks**3).sum() * (centred**3).mean() / variance**1.5, 1e-3)
    shape, deviations = 4 / skew**2, picks @ centred / np.sqrt(variance)
    return float(gammaincc(shape, max(shape + deviations * np.sqrt(shape), 0)))


def _holds(rule: _Rule) -> Bools:
    return np.asarray(np.all([statement.holds() for statement in rule], axis=0))


def _could_be_domain(statement: _Statement) -> bool:
    """Whether nearly all rows have one of a few common values. A date's parts are no columns."""
    bins, sizes = statement.bins, np.bincount(statement.codes)
    values = sizes[2:] if bins.cuts is None else sizes[2::2]
    common = values[values >= _DOMAIN_ROWS]
    is_derived = bins.name.endswith((" (month)", " (weekday)", " (hour)"))
    is_flag = bins.cuts is not None and len(bins.cuts) == 1 and np.count_nonzero(sizes) == 2
    is_few = 2 <= len(common) <= _MOST_DOMAINS and common.sum() >= 0.95 * sizes.sum()
    return not is_derived and (is_few or is_flag)
