"""A column of numbers: its centre and scale, and how far from them a value is believed.

A linear score grows without end with its input, so one mistyped cell or one code such as
-999999999 could decide it alone. A classifier loses little if every input is held within a few
standard deviations. A regression must follow a skewed column, such as an amount, far beyond that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adame.core.arrays import Floats

OUTLIER = 8.0  # in standard deviations
_FEW, _FAR, _STRAY_SHARE = 20, 100, 0.005
_JUMP = 5  # a tail ends where the next value is this many times as far out
_SHORT_TAIL = 4  # a bell curve's tail ends at about this many times its median distance
_MOST_GROWTH = 30
_STRAY_REACHES = 3


@dataclass(frozen=True)
class Number:
    name: str
    centre: float
    scale: float
    reach: list[float] | None = None
    """The lowest and the highest standardised value that a regression follows."""

    @property
    def limits(self) -> list[float]:
        """A standardised value is held between these two."""
        return self.reach or [-OUTLIER, OUTLIER]

    @property
    def strays(self) -> list[float]:
        """A standardised value that is not between these two counts as the column's mean."""
        return [_STRAY_REACHES * end for end in self.reach] if self.reach else [-np.inf, np.inf]

    @property
    def long_tailed(self) -> bool:
        return max(map(abs, self.limits)) > OUTLIER


def fit_number(name: str, values: Floats, labels: Floats | None) -> Number:
    """From a column's `values` (m,), and for a regression its `labels` (m,)."""
    finite = np.isfinite(values)
    values = values[finite].clip(-1e150, 1e150)
    if not len(values):
        return Number(name, 0.0, 1.0)
    number = Number(name, *_centre_and_scale(values))
    if labels is None:
        return number
    standard, labels = (values - number.centre) / number.scale, labels[finite]
    return replace(number, reach=[-_reach(-standard, labels), _reach(standard, labels)])


def bounds(numbers: Sequence[Number]) -> Floats:
    """(4, columns) the two `limits` of each column, and then its two `strays`."""
    ends = [[*number.limits, *number.strays] for number in numbers]
    return np.array(ends, np.float32).reshape(-1, 4).T


def bounded(standard: Floats, numbers: Sequence[Number]) -> Floats:
    """`standard` (n, columns) within each column's limits. A missing or a stray value is 0."""
    low, high, lowest, highest = bounds(numbers)
    return np.where((lowest <= standard) & (standard <= highest), standard.clip(low, high), 0)


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    if len(distinct := np.unique(values)) > _FEW:  # a code such as -9999999 may fill many cells
        first, last = np.quantile(distinct, [0.1, 0.9])
        near = np.abs(values - (first + last) / 2) <= _FAR * (last - first)
        values = values[near] if near.mean() < 1 - _STRAY_SHARE else values
    # One stray value would otherwise flatten all the others to zero.
    low = np.quantile(values, _STRAY_SHARE, method="higher")
    high = np.quantile(values, 1 - _STRAY_SHARE, method="lower")
    if low < high:
        values = values.clip(low, high)
    varies = values.min() < values.max()
    return float(values.mean()), float(values.std()) if varies else 1.0


def _reach(standard: Floats, labels: Floats) -> float:
    """How far above the centre new values are followed.

    The longer the tail is for its typical value, the further new values are likely to outrun it.
    The reach stops short of any stray value that training met.
    """
    tail, strays = _tail_and_strays(standard, labels)
    if not len(tail):
        return OUTLIER
    length = tail[-1] / max(np.median(tail), 0.5) / _SHORT_TAIL
    growth = min(length**4, _MOST_GROWTH, strays.min(initial=np.inf) / tail[-1] / _JUMP)
    return max(OUTLIER, float(np.ceil(tail[-1] * max(growth, 1))))


def _tail_and_strays(standard: Floats, labels: Floats) -> tuple[Floats, Floats]:
    """The values above the centre, ascending: up to the first wide jump, and beyond it.

    A jump may be wider if the label makes it too, since that shows the value to be real.
    """
    order = np.argsort(standard, kind="stable")
    values, labels = standard[order], labels[order]
    highest, lowest = np.maximum.accumulate(labels), np.minimum.accumulate(labels)
    record = np.diff(highest - lowest, prepend=0) > 0
    # A column that is nearly always 0 and else 1 has one long step, which is no jump.
    step = np.diff(np.unique(values)).min(initial=np.inf)
    before = np.maximum(np.r_[0, values[:-1]], max(1, step))
    joined = np.logical_and.accumulate(values <= np.where(record, _JUMP**2, _JUMP) * before)
    return values[joined & (values > 0)], values[~joined]
