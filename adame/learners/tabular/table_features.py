"""A table's columns as numbers: standardised values, empty-cell indicators, one-hot categories."""

from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Features, Inputs, require_inputs
from adame.data.schema import DATE_SUFFIX
from adame.errors import InputError
from adame.learners.base import Task, Values, Workspace
from adame.learners.heads.model import Featuriser
from adame.learners.objectives import sampled
from adame.learners.rare_values import DOMAIN_COLUMN, common_values, groups_of
from adame.learners.sharing import shared
from adame.learners.tabular.integer_codes import find_codes, may_be_code
from adame.learners.tabular.numbers import Number, bounded, fit_number
from adame.provenance.hashing import digest
from adame.provenance.storage import read_json, write_json

_DENSE_WIDTH = 256
_AT_ONCE = 16  # columns in double precision
_SEARCHED_CELLS, _SEARCHED_ROWS = 5_000_000, 2000  # the most and the fewest, to look for codes
_READ: WeakKeyDictionary[Features, dict[Any, Any]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Category:
    name: str
    values: list[str]
    """Each has a feature. Any other value has none, so it scores as the column's baseline."""
    integers: bool = False
    """The column holds whole numbers that are codes. It is one of the table's numbers too."""

    @cached_property
    def places(self) -> dict[str, int]:
        return {value: place for place, value in enumerate(self.values)}


@dataclass(frozen=True)
class TableFeatures(Featuriser):
    format = "linear"

    numbers: list[Number]
    categories: list[Category]
    with_gaps: list[str]
    """The columns that had a missing value in training. Each has a feature that marks one."""

    @classmethod
    def fit(cls, task: Task, max_categories: int) -> Self:
        table = require_inputs(task.inputs, Features, "A table learner")
        frame = table.frame.iloc[task.rows]
        labels = task.objective.values if isinstance(task.objective, Values) else None
        numbers = [
            fit_number(name, column.to_numpy(), labels)
            for name, column in frame.items()
            if column.dtype.kind == "f"
        ]
        codes, groups, categories = _integer_codes(table, task, numbers), groups_of(task), []
        for name, column in frame.items():
            if column.dtype.kind != "f":
                categories.append(Category(name, common_values(column, groups, max_categories)))
            elif name in codes and may_be_code(column.to_numpy()):
                values = common_values(column, groups, max_categories)
                categories.append(Category(name, list(map(_spelling, values)), integers=True))
        return cls(numbers, categories, [name for name in frame if frame[name].isna().any()])

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Any:
        """(len(rows), d) for a linear head: an empty number is the mean. Sparse when wide."""
        return shared(workspace, self.digest, rows, partial(self._for_a_head, inputs, rows))

    def _for_a_head(self, inputs: Inputs, rows: Ints) -> Any:
        from scipy import sparse  # not above, because reading params imports this module

        count = len(self.numbers)
        if self.width - count <= _DENSE_WIDTH:
            features = self.with_nan(inputs, rows)
            features[:, :count] = bounded(features[:, :count], self.numbers)
            return features
        numbers, hot = self._encode(inputs, rows)
        ones = sparse.csr_array((np.ones(len(hot[0]), "f4"), hot), (len(rows), self.width - count))
        return sparse.hstack([sparse.csr_array(bounded(numbers, self.numbers)), ones], format="csr")

    def with_nan(self, inputs: Inputs, rows: Ints) -> Floats:
        """(len(rows), d) for trees: dense, not clipped, and an empty number stays NaN."""
        numbers, hot = self._encode(inputs, rows)
        features, count = np.zeros((len(rows), self.width), np.float32), len(self.numbers)
        features[:, :count], features[:, count:][hot] = numbers, 1
        return features

    def codes(self, inputs: Inputs, rows: Ints) -> Floats:
        """(len(rows), columns) the numbers as in `with_nan`, then each category's position.

        After a column's known values comes the missing value, and after that any other value.
        """
        table = require_inputs(inputs, Features, "A table model")
        count = len(self.numbers)
        codes = np.empty((len(rows), count + len(self.categories)), np.float32)
        for first in range(0, count, _AT_ONCE):
            numbers = self.numbers[first : first + _AT_ONCE]
            cells = np.array([_column(table, number.name, float)[rows] for number in numbers])
            centres, scales = np.array([(number.centre, number.scale) for number in numbers]).T
            standard = ((cells.T - centres) / scales).clip(-1e30, 1e30)
            codes[:, first : first + len(numbers)] = standard
        for index, category in enumerate(self.categories, count):
            codes[:, index] = _category_codes(table, category, rows)
        return codes

    def domain_codes(self, domains: Ints) -> Ints:
        """The last column of `codes` for `domains` (n,), if it is the domain's. -1 is no domain."""
        column = self.categories[-1]
        names = map(str, range(domains.max(initial=0) + 1))
        known = [column.places.get(name, len(column.values) + 1) for name in names]
        return np.array([*known, len(column.values)])[domains]

    @cached_property
    def domain_features(self) -> Ints:
        """The feature that each of the `domain_codes` sets. `width` stands for none."""
        gaps, count = self.width - len(self.with_gaps), len(self.categories[-1].values)
        marked = DOMAIN_COLUMN in self.with_gaps
        missing = gaps + self.with_gaps.index(DOMAIN_COLUMN) if marked else self.width
        return np.array([*range(gaps - count, gaps), missing, self.width])

    @cached_property
    def digest(self) -> str:
        return digest(self)

    @cached_property
    def width(self) -> int:
        values = sum(len(category.values) for category in self.categories)
        return len(self.numbers) + values + len(self.with_gaps)

    def _encode(self, inputs: Inputs, rows: Ints) -> tuple[Floats, Any]:
        """The numbers, and the row and the indicator of each 1."""
        codes, count = self.codes(inputs, rows), len(self.numbers)
        found, sizes = codes[:, count:], [len(category.values) for category in self.categories]
        names = [column.name for column in self.numbers] + [c.name for c in self.categories]
        empty = np.hstack([np.isnan(codes[:, :count]), found == sizes])
        present = np.hstack([found < sizes, empty[:, list(map(names.index, self.with_gaps))]])
        starts = np.cumsum([0, *sizes, *[1] * len(self.with_gaps)], dtype=np.int32)
        hits, columns = np.array(np.nonzero(present), np.int32)
        places = np.zeros(present.shape, np.int32)
        places[:, : len(sizes)] = found
        return codes[:, :count], (hits, starts[columns] + places[present])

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


def _integer_codes(table: Features, task: Task, numbers: list[Number]) -> set[str]:
    """A date is never a code, since the days to come are none of those that training saw."""
    if not (numbers and len(task.rows)):
        return set()
    task = sampled(task, max(_SEARCHED_ROWS, _SEARCHED_CELLS // (len(numbers) * task.outputs)))
    cells = np.stack([_column(table, number.name, float)[task.rows] for number in numbers]).T
    return {name for name in find_codes(task, numbers, cells) if not name.endswith(DATE_SUFFIX)}


def _spelling(code: float) -> str:
    return str(int(code)) if code.is_integer() else str(code)


def _category_codes(table: Features, category: Category, rows: Ints) -> Ints:
    """(len(rows),) as `TableFeatures.codes` has them."""
    missing = len(category.values)
    if category.name == DOMAIN_COLUMN and DOMAIN_COLUMN not in table.frame:
        return np.full(len(rows), missing + 1)  # which sets no feature, so that any can be added
    if category.integers:
        met, which = np.unique(_column(table, category.name, float)[rows], return_inverse=True)
        cells = [None if np.isnan(code) else _spelling(code) for code in met.tolist()]
    else:
        found, values = _column(table, category.name, str)
        which, cells = found[rows], [*values, None]
    known = [missing if cell is None else category.places.get(cell, missing + 1) for cell in cells]
    return np.array(known, int)[which]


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
