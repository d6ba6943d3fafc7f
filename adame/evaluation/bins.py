"""A column cut into a few bins, and the plain statements that can be made of it.

Weak slices and changed columns are both told in these statements, on pages and in exports that are
shared. So a cut is a round number, and no cut or category is a value of only one or two groups.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from adame.core.arrays import Bools, Floats, Ints
from adame.data.inputs import Features
from adame.data.schema import DATE_SUFFIX
from adame.data.tables.identifiers import numbers_identify
from adame.learners.rare_values import FEWEST_GROUPS, common_values

_LEVELS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
_LEEWAY = 0.02
"""The share of the rows by which a cut may move to become rounder."""
_MOST_CATEGORIES, _LEAST_SHARE, _FEWEST_ROWS = 40, 0.005, 8
_LOG_SUFFIX = " (length)"  # of a text's length, which a frame holds as log(1 + characters)


@dataclass(frozen=True)
class Bins:
    """Bin 0 holds the empty cells.

    A number's other bins lie below the first cut, on it, between it and the next, and so on. A
    category's are the rare values together, and then each of `categories`.
    """

    column: str
    """Its name in `Features.frame`."""
    cuts: tuple[float, ...] | None = None
    """None for a column of categories."""
    categories: tuple[str, ...] = ()

    @classmethod
    def of(cls, cells: pd.Series, groups: Ints) -> Self | None:
        """None for identifiers. `groups` (n,) count from 0."""
        name = str(cells.name)
        if cells.dtype.kind != "f":
            counts = cells.value_counts()
            least = max(_LEAST_SHARE * len(cells), _FEWEST_ROWS)
            common = common_values(cells, groups, _MOST_CATEGORIES)
            return cls(name, None, tuple(value for value in common if counts[value] >= least))
        values = cells.to_numpy()
        if numbers_identify(name, values):
            return None
        filled = np.isfinite(values)
        return cls(name, _round_cuts(values[filled], groups[filled]))

    @property
    def name(self) -> str:
        return self.column.removesuffix(DATE_SUFFIX)

    @property
    def count(self) -> int:
        return 2 + (len(self.categories) if self.cuts is None else 2 * len(self.cuts))

    def codes(self, cells: pd.Series) -> Ints:
        """(n,) the bin of each cell."""
        if self.cuts is None:
            places = pd.Index(self.categories, dtype=object).get_indexer(cells.astype(object)) + 1
        else:
            values = cells.to_numpy(np.float64)
            places = 2 * np.searchsorted(self.cuts, values) + np.isin(values, self.cuts)
        return np.where(cells.isna(), 0, 1 + places)

    def statements(self) -> dict[str, Bools]:
        """Each with the (count,) bins where it holds. The first is that the cell is empty."""
        bins, name = np.arange(self.count), self.name
        said = {f"{name} is empty": bins == 0}
        if self.cuts is None:
            said |= {f"{name} = {value}": bins == 2 + k for k, value in enumerate(self.categories)}
            return said | {f"{name} is rare or new": bins == 1}
        for k, cut in enumerate(map(self._shown, self.cuts)):
            said[f"{name} > {cut}"] = bins > 2 + 2 * k
            said[f"{name} ≤ {cut}"] = (bins > 0) & (bins <= 2 + 2 * k)
        if self.cuts:  # or a column of mostly 1 could not be told from one of mostly 0
            said[f"{name} < {self._shown(self.cuts[0])}"] = bins == 1
        return said

    def made_up(self, codes: Ints, cells: pd.Series) -> pd.Series:
        """A cell in each bin of `codes` (n,). For a rare category it is that of `cells` (n,)."""
        if self.cuts is None:
            common = np.array([np.nan, np.nan, *self.categories], object)[codes]
            return pd.Series(np.where(codes == 1, cells.to_numpy(object), common), dtype=object)
        cuts = np.array(self.cuts or (0.0,))
        below, above = np.diff(cuts)[[0, -1]] if len(cuts) > 1 else (1, 1)
        inner = np.interp(np.arange(2 * len(cuts) - 1) / 2, np.arange(len(cuts)), cuts)
        return pd.Series(np.r_[np.nan, cuts[0] - below, inner, cuts[-1] + above][codes])

    def _shown(self, cut: float) -> str:
        if self.column.endswith(DATE_SUFFIX):
            minute = np.datetime64(round(cut * 1440), "m")
            return str(np.datetime_as_string(minute, unit="auto"))
        if self.column.endswith(_LOG_SUFFIX):
            return f"{np.floor(np.expm1(cut) + 1e-6):.0f}"
        return f"{cut + 0.0:.12g}"


def without_group_column(table: Features) -> pd.DataFrame:
    """Its cells repeat, so they do not look like the identifiers that they are."""
    features = table.schema.features if table.schema else ()
    names = [feature.frame_name for feature in features if feature.identifies == "groups"]
    return table.frame.drop(columns=names, errors="ignore")


def bins_of(frame: pd.DataFrame, groups: Ints) -> list[Bins]:
    found = (Bins.of(cells, groups) for _, cells in frame.items())
    return [bins for bins in found if bins]


def group_codes(groups: Ints | None, rows: int) -> Ints:
    """(rows,) counted from 0. With no groups, each row is its own."""
    return np.arange(rows) if groups is None else pd.factorize(groups, use_na_sentinel=False)[0]


def design_effect(residuals: Floats, groups: Ints) -> float:
    """By how much groups inflate the variance of the sum of `residuals` (n, k), and at least 1."""
    apart = float(np.square(residuals).sum())
    together = sum(float(np.square(np.bincount(groups, column)).sum()) for column in residuals.T)
    return max(together / apart, 1.0) if apart else 1.0


def _round_cuts(values: Floats, groups: Ints) -> tuple[float, ...]:
    """Near each of the `_LEVELS`, the roundest number that is not a rare value."""
    if not len(values):
        return ()
    order = values.argsort()
    values, groups, cuts = values[order], groups[order], set()
    ends = (_LEVELS[:, None] + [-_LEEWAY, _LEEWAY]) * len(values)
    for low, high in values[ends.astype(int)].tolist():
        for cut in _roundings(low, high):
            holders = groups[values.searchsorted(cut) : values.searchsorted(cut, "right")]
            if not 0 < len(pd.unique(holders)) < FEWEST_GROUPS:
                cuts.add(cut)
                break
    return tuple(sorted(cuts))


def _roundings(low: float, high: float) -> Iterator[float]:
    """Numbers from `low` to `high`, the roundest first."""
    if low == high or low <= 0 <= high:
        yield low if low == high else 0.0
    for digits in range(1, 13):
        if low <= (rounded := float(f"{low / 2 + high / 2:.{digits}g}")) <= high:
            yield rounded
