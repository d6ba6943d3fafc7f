"""A table's columns as numbers: standardised values, empty-cell indicators, one-hot categories."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from adame.arrays import Floats, Ints
from adame.data.inputs import Features, Inputs
from adame.errors import InputError
from adame.hashing import digest
from adame.learners.base import Workspace
from adame.learners.heads.model import LinearModel
from adame.learners.type_checks import require_inputs
from adame.storage import read_json, write_json

_OUTLIER = 8.0  # in standard deviations: a mistyped cell must not decide a linear score alone
_DENSE_WIDTH = 256


@dataclass(frozen=True)
class Number:
    name: str
    centre: float
    scale: float


@dataclass(frozen=True)
class Category:
    name: str
    values: list[str]
    """Each has a feature. Any other value has none, so it scores as the column's baseline."""


@dataclass(frozen=True)
class TableFeatures:
    numbers: list[Number]
    categories: list[Category]
    with_gaps: list[str]
    """The columns that had an empty cell in training. Each has a feature that marks one."""

    @classmethod
    def fit(cls, inputs: Inputs, rows: Ints, max_categories: int) -> Self:
        frame = require_inputs(inputs, Features, "A table learner").frame.iloc[rows]
        numbers, categories = [], []
        for name, column in frame.items():
            if pd.api.types.is_float_dtype(column):
                numbers.append(_fit_number(name, column.to_numpy()))
            else:
                counts = column.value_counts().sort_index()
                common = counts.sort_values(ascending=False, kind="stable").index[:max_categories]
                categories.append(Category(name, sorted(common)))
        return cls(numbers, categories, [name for name in frame if frame[name].isna().any()])

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Any:
        """(len(rows), d) for a linear head: an empty number is the mean. Sparse when wide."""
        numbers, indicators = self._encode(inputs, rows)
        numbers = np.nan_to_num(numbers).clip(-_OUTLIER, _OUTLIER)
        if indicators.shape[1] <= _DENSE_WIDTH:
            return np.hstack([numbers, indicators.toarray()])
        return sparse.hstack([sparse.csr_array(numbers), indicators], format="csr")

    def with_nan(self, inputs: Inputs, rows: Ints) -> Floats:
        """(len(rows), d) for trees: dense, not clipped, and an empty number stays NaN."""
        numbers, indicators = self._encode(inputs, rows)
        return np.hstack([numbers, indicators.toarray()])

    @cached_property
    def digest(self) -> str:
        return digest(self)

    @property
    def width(self) -> int:
        values = sum(len(category.values) for category in self.categories)
        return len(self.numbers) + values + len(self.with_gaps)

    def _encode(self, inputs: Inputs, rows: Ints) -> tuple[Floats, Any]:
        frame = require_inputs(inputs, Features, "A table model").frame.iloc[rows]
        numbers = np.empty((len(rows), len(self.numbers)), np.float32)
        for index, number in enumerate(self.numbers):
            standard = (_as_numbers(frame, number.name) - number.centre) / number.scale
            numbers[:, index] = standard.clip(-1e30, 1e30)
        hits, features, width = [np.empty(0, np.int32)], [np.empty(0, np.int32)], 0
        for category in self.categories:
            cells = _column(frame, category.name).to_numpy(dtype=object)
            codes = pd.Index(category.values, dtype=object).get_indexer(cells)
            hits.append(np.flatnonzero(codes >= 0).astype(np.int32))
            features.append((width + codes[hits[-1]]).astype(np.int32))
            width += len(category.values)
        for name in self.with_gaps:
            hits.append(np.flatnonzero(_column(frame, name).isna()).astype(np.int32))
            features.append(np.full(len(hits[-1]), width, np.int32))
            width += 1
        where = np.concatenate(hits), np.concatenate(features)
        ones = np.ones(len(where[0]), np.float32)
        return numbers, sparse.csr_array((ones, where), shape=(len(rows), width))

    def save(self, folder: Path) -> None:
        write_json(folder / "columns.json", asdict(self))

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        stored = read_json(folder / "columns.json")
        numbers = [Number(**number) for number in stored["numbers"]]
        categories = [Category(**category) for category in stored["categories"]]
        return cls(numbers, categories, stored["with_gaps"])


class TableModel(LinearModel[TableFeatures]):
    format = "linear"
    featuriser_type = TableFeatures


def _fit_number(name: str, values: Floats) -> Number:
    values = values[np.isfinite(values)].clip(-1e150, 1e150)
    if not len(values):
        return Number(name, 0.0, 1.0)
    # One stray value would otherwise flatten all the others to zero.
    low = np.quantile(values, 0.005, method="higher")
    high = np.quantile(values, 0.995, method="lower")
    if low < high:
        values = values.clip(low, high)
    varies = values.min() < values.max()
    return Number(name, float(values.mean()), float(values.std()) if varies else 1.0)


def _column(frame: pd.DataFrame, name: str) -> pd.Series:
    if name not in frame:
        raise InputError(f"The model needs the column {name!r}, which the input lacks. Add it.")
    return frame[name]


def _as_numbers(frame: pd.DataFrame, name: str) -> Floats:
    column = _column(frame, name)
    try:
        values: Floats = column.to_numpy(dtype=np.float64, na_value=np.nan)
    except (ValueError, TypeError):
        raise InputError(
            f"The column {name!r} held numbers in training, and holds text here. Fix its cells."
        ) from None
    return values
