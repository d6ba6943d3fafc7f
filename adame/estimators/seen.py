"""What a fitted estimator remembers of its examples, so that no report certifies them again."""

from dataclasses import dataclass, replace
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse

from adame.data.examples import Examples
from adame.data.inputs import Inputs, make_texts
from adame.data.schema import Schema
from adame.data.splits.grouping import count_grouped, marked_column
from adame.data.splits.splitting import MOST_COPIED
from adame.data.tables.features import make_features

_PROJECTIONS = 12


@dataclass(frozen=True, eq=False)
class SeenRows:
    """Hashes alone: no value of an example can be read from them."""

    rows: NDArray[np.uint64]
    equal_share: float
    """The share of examples that equal someone else's, and so of new ones that will."""
    groups: NDArray[np.uint64] | None
    """Of the groups' names, if they have names."""
    has_copies: bool

    @classmethod
    def of(cls, examples: Examples, table: Inputs, names: Any) -> Self:
        rows = _hashes(table.digests)
        grouped = count_grouped(examples.groups) > 0 and names is not None
        # Groups without names were made of the equal examples themselves, and so show nothing.
        people = examples.groups if grouped else np.arange(len(rows))
        alike = pd.Series(people).groupby(rows).transform("nunique") > 1
        assert examples.copies is not None
        return cls(
            np.unique(rows),
            float(max(alike.sum(), 1) / len(rows)),  # that none was seen leaves room for a few
            np.unique(_hashes(names)) if grouped else None,
            count_grouped(examples.copies) > MOST_COPIED * len(rows),
        )

    def may_be_in(self, table: Inputs, names: Any) -> bool:
        """Whether `table` has more of these examples than chance gives, or may have copies."""
        share = self.equal_share
        noise = np.sqrt(2 * share * (1 - share) * (1 / len(table) + 1 / len(self.rows)))
        found = _hashes(table.digests)
        if np.isin(found, self.rows).mean() > share + 3 * noise:
            return True
        if self.groups is None or names is None:
            return self.has_copies
        return bool(np.isin(_hashes(names), self.groups).any())


def comparable(X: Any, table: Inputs | None) -> Inputs:
    """`table`, or for an `X` that is no table, a stand-in in which equal examples are equal."""
    if table is not None:
        return table
    if issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf"):
        flat = X if issparse(X) else X.reshape(len(X), -1)
        projected = flat @ np.random.default_rng(0).normal(size=(flat.shape[1], _PROJECTIONS))
        features = make_features(pd.DataFrame(projected.round(6)).rename(columns=str))
        return replace(features, schema=Schema("table"))
    return make_texts([joblib.hash(row) for row in X])


def group_position(table: Inputs | None) -> int | None:
    """Which column of `X` became the group."""
    if table is None or table.schema is None or (name := marked_column(table)) is None:
        return None
    return (table.schema.header or [feature.name for feature in table.schema.features]).index(name)


def group_names(X: Any, groups: Any, position: int | None) -> Any:
    """Each example's group as the caller names it, or None."""
    return groups if position is None else pd.DataFrame(X).iloc[:, position]


def _hashes(values: Any) -> NDArray[np.uint64]:
    """Of the values that are not missing. The number 7 and 7.0 are one name."""
    names = pd.Series(list(values), dtype=object).dropna().map(str).str.removesuffix(".0")
    hashes: NDArray[np.uint64] = pd.util.hash_array(names.to_numpy(object))
    return hashes
