"""Finds the columns of whole numbers that are codes, such as postcodes and product numbers.

Nothing in a column's cells tells a code from a quantity, but the labels do. The effect of a
quantity is a smooth curve, and that of a code differs freely from one value to the next. So a
column counts as a code if each value's mean predicts held-out rows better than a curve does.
"""

from collections.abc import Sequence

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.learners.base import Task
from adame.learners.objectives import row_weights, targets
from adame.learners.rare_values import groups_of
from adame.learners.tabular.numbers import Number, bounded

_FOLDS = 5
_KNOTS, _VALUES_PER_KNOT = 10, 3
_PRIOR_ROWS = 5  # a value's mean is believed by half when it rests on so many rows
_STANDARD_ERRORS = 3  # many columns are tried, so a gain must be beyond doubt
_LEAST_GAIN = 0.005  # as a share of the loss
_MOST_EXPLAINING, _EXPLAINING_ROWS = 200, 5000
_WILD = 10  # in standard deviations of the targets


def may_be_code(cells: Floats) -> bool:
    """Whether a column holds only whole numbers that a float keeps exact, of three values or more.

    With two values, the number itself tells them apart.
    """
    cells = cells[~np.isnan(cells)]
    whole = (np.abs(cells) <= 2**53).all() and (cells == cells.round()).all()
    return bool(whole and len(np.unique(cells)) > 2)


def find_codes(task: Task, numbers: Sequence[Number], cells: Floats) -> set[str]:
    """The names of the `numbers` that are codes. `cells` (m, columns) line up with `task.rows`."""
    candidates = [index for index, column in enumerate(cells.T) if may_be_code(column)]
    if not candidates:
        return set()
    groups, weights = groups_of(task), row_weights(task)
    folds = np.random.default_rng(task.seed).permutation(groups.max() + 1)[groups] % _FOLDS
    residuals, found = _unexplained(task, numbers, cells), set()
    for index in candidates:
        filled = ~np.isnan(cells[:, index])
        column, wanted = cells[filled, index], residuals[filled]
        if _values_beat_a_curve(column, wanted, weights[filled], groups[filled], folds[filled]):
            found.add(numbers[index].name)
    return found


def _unexplained(task: Task, numbers: Sequence[Number], cells: Floats) -> Floats:
    """(m, outputs) the targets less a straight line in all numbers, which could drown a code."""
    wanted = targets(task).astype(np.float64).clip(-_WILD, _WILD)
    if len(numbers) > min(_MOST_EXPLAINING, len(cells) / 10):
        return wanted
    centres, scales = np.array([(number.centre, number.scale) for number in numbers]).T
    features = np.c_[bounded((cells - centres) / scales, numbers), np.ones(len(cells))]
    some = slice(None, None, 1 + len(cells) // _EXPLAINING_ROWS)
    residuals: Floats = wanted - features @ np.linalg.lstsq(features[some], wanted[some])[0]
    return residuals


def _values_beat_a_curve(
    cells: Floats, wanted: Floats, weights: Floats, groups: Ints, folds: Ints
) -> bool:
    """Whether the means of the other folds' rows with the same value clearly lower the loss."""
    values, places = np.unique(cells, return_inverse=True)
    residuals = wanted - _curve(values, places, wanted, weights)[places]
    pairs = places * _FOLDS + folds
    sums = _sums(pairs, len(values) * _FOLDS, residuals, weights).reshape(len(values), _FOLDS, -1)
    others = (sums.sum(axis=1, keepdims=True) - sums)[places, folds]
    guesses = others[:, 1:] / (others[:, :1] + _PRIOR_ROWS)
    losses = weights * (residuals**2).sum(axis=1)
    gains = np.bincount(groups, losses - weights * ((residuals - guesses) ** 2).sum(axis=1))
    doubt = _STANDARD_ERRORS * gains.std() * np.sqrt(len(gains))
    # What a curve leaves of a column that it fits exactly is only rounding.
    least = _LEAST_GAIN * max(losses.sum(), 1e-2 * weights.sum())
    return bool(gains.sum() > max(doubt, least))


def _curve(values: Floats, places: Ints, wanted: Floats, weights: Floats) -> Floats:
    """(values, outputs) the best broken line through the rows, which bends at a few quantiles."""
    count = int(np.clip(len(values) // _VALUES_PER_KNOT, 2, _KNOTS))
    knots = np.quantile(values, np.linspace(0, 1, count))
    basis = np.stack([np.interp(values, knots, peak) for peak in np.eye(count)], axis=1)
    sums = _sums(places, len(values), wanted, weights)
    heights = np.linalg.lstsq(basis.T @ (basis * sums[:, :1]), basis.T @ sums[:, 1:])[0]
    curve: Floats = basis @ heights
    return curve


def _sums(places: Ints, count: int, wanted: Floats, weights: Floats) -> Floats:
    """(count, 1 + outputs) the weight of the rows at each place, then their weighted sums."""
    columns = [weights, *(wanted.T * weights)]
    return np.stack([np.bincount(places, column, count) for column in columns], axis=1)
