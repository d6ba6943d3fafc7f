"""A table's columns as numbers: standardised values, empty-cell indicators, one-hot categories."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from adame.arrays import Floats, Ints
from adame.data.inputs import Features, Inputs, require_inputs
from adame.errors import InputError
from adame.hashing import digest
from adame.learners.base import Workspace
from adame.learners.heads.model import Featuriser
from adame.storage import read_json, write_json

OUTLIER = 8.0  # in standard deviations: a mistyped cell must not decide a linear score alone
_DENSE_WIDTH = 256
_FEW, _FAR, _STRAY = 20, 100, 0.005
_READ: WeakKeyDictionary[Features, dict[Any, Any]] = WeakKeyDictionary()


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

    @cached_property
    def places(self) -> dict[str, int]:
        return {value: place for place, value in enumerate(self.values)}


@dataclass(frozen=True)
class TableFeatures(Featuriser):
    format = "linear"

    numbers: list[Number]
    categories: list[Category]
    with_gaps: list[str]
    """The columns that had an empty cell in training. Each has a feature that marks one."""

    @classmethod
    def fit(cls, inputs: Inputs, rows: Ints, max_categories: int) -> Self:
        frame = require_inputs(inputs, Features, "A table learner").frame.iloc[rows]
        numbers, categories = [], []
        for name, column in frame.items():
            if column.dtype.kind == "f":
                numbers.append(_fit_number(name, column.to_numpy()))
            else:
                counts = column.value_counts().sort_index()
                common = counts.sort_values(ascending=False, kind="stable").index[:max_categories]
                categories.append(Category(name, sorted(common)))
        return cls(numbers, categories, [name for name in frame if frame[name].isna().any()])

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Any:
        """(len(rows), d) for a linear head: an empty number is the mean. Sparse when wide."""
        count = len(self.numbers)
        if self.width - count <= _DENSE_WIDTH:
            features = self.with_nan(inputs, rows)
            features[:, :count] = np.nan_to_num(features[:, :count]).clip(-OUTLIER, OUTLIER)
            return features
        numbers, hot = self._encode(inputs, rows)
        ones = sparse.csr_array((np.ones(len(hot[0]), "f4"), hot), (len(rows), self.width - count))
        numbers = np.nan_to_num(numbers).clip(-OUTLIER, OUTLIER)
        return sparse.hstack([sparse.csr_array(numbers), ones], format="csr")

    def with_nan(self, inputs: Inputs, rows: Ints) -> Floats:
        """(len(rows), d) for trees: dense, not clipped, and an empty number stays NaN."""
        numbers, hot = self._encode(inputs, rows)
        features, count = np.zeros((len(rows), self.width), np.float32), len(self.numbers)
        features[:, :count], features[:, count:][hot] = numbers, 1
        return features

    def codes(self, inputs: Inputs, rows: Ints) -> Floats:
        """(len(rows), columns) the numbers as in `with_nan`, then each category's position.

        After a column's known values comes the empty cell, and after that any other value.
        """
        table = require_inputs(inputs, Features, "A table model")
        codes = np.empty((len(rows), len(self.numbers) + len(self.categories)), np.float32)
        for index, number in enumerate(self.numbers):
            standard = (_column(table, number.name, float)[rows] - number.centre) / number.scale
            codes[:, index] = standard.clip(-1e30, 1e30)
        for index, category in enumerate(self.categories, len(self.numbers)):
            (found, values), empty = _column(table, category.name, str), len(category.values)
            met, own = np.unique(found[rows], return_inverse=True)
            known = [empty if at < 0 else category.places.get(values[at], empty + 1) for at in met]
            codes[:, index] = np.array(known)[own]
        return codes

    @cached_property
    def digest(self) -> str:
        return digest(self)

    @property
    def width(self) -> int:
        values = sum(len(category.values) for category in self.categories)
        return len(self.numbers) + values + len(self.with_gaps)

    def _encode(self, inputs: Inputs, rows: Ints) -> tuple[Floats, Any]:
        """The numbers, and the row and the indicator of each 1."""
        codes, count = self.codes(inputs, rows), len(self.numbers)
        own, sizes = codes[:, count:], [len(category.values) for category in self.categories]
        names = [column.name for column in self.numbers] + [one.name for one in self.categories]
        empty = np.hstack([np.isnan(codes[:, :count]), own == sizes])
        present = np.hstack([own < sizes, empty[:, [names.index(one) for one in self.with_gaps]]])
        starts = np.cumsum([0, *sizes, *[1] * len(self.with_gaps)], dtype=np.int32)
        hits, columns = np.array(np.nonzero(present), np.int32)
        places = np.pad(own.astype(np.int32), [(0, 0), (0, len(self.with_gaps))])[present]
        return codes[:, :count], (hits, starts[columns] + places)

    def save(self, folder: Path) -> None:
        write_json(folder / "columns.json", asdict(self))

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        return cls.of(read_json(folder / "columns.json"))

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        numbers = [Number(**number) for number in stored["numbers"]]
        categories = [Category(**category) for category in stored["categories"]]
        return cls(numbers, categories, stored["with_gaps"])


def _fit_number(name: str, values: Floats) -> Number:
    values = values[np.isfinite(values)].clip(-1e150, 1e150)
    if not len(values):
        return Number(name, 0.0, 1.0)
    if len(distinct := np.unique(values)) > _FEW:  # a code such as -9999999 may fill many cells
        first, last = np.quantile(distinct, [0.1, 0.9])
        near = np.abs(values - (first + last) / 2) <= _FAR * (last - first)
        values = values[near] if near.mean() < 1 - _STRAY else values
    # One stray value would otherwise flatten all the others to zero.
    low = np.quantile(values, _STRAY, method="higher")
    high = np.quantile(values, 1 - _STRAY, method="lower")
    if low < high:
        values = values.clip(low, high)
    varies = values.min() < values.max()
    return Number(name, float(values.mean()), float(values.std()) if varies else 1.0)


def _column(table: Features, name: str, kind: type) -> Any:
    """Its numbers, or its codes and values. pandas is slow to ask, so all models ask it once."""
    read = _READ.setdefault(table, {})
    if (name, kind) in read:
        return read[name, kind]
    if name not in table.frame:
        raise InputError(f"The model needs the column {name!r}, which the input lacks. Add it.")
    if kind is str:
        found, values = table.frame[name].array.factorize()
        return read.setdefault((name, kind), (found.astype(np.int32), values.tolist()))
    try:
        return read.setdefault((name, kind), table.frame[name].to_numpy(float, na_value=np.nan))
    except (ValueError, TypeError):
        raise InputError(
            f"The column {name!r} held numbers in training, and holds text here. Fix its cells."
        ) from None
