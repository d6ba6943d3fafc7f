"""The graph's inputs, and the columns that models read from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from onnx import helper

from adame.data.inputs import Inputs
from adame.data.tables.schema import CATEGORIES, Feature
from adame.data.tables.times import calendar_of
from adame.exported.onnx.graph import Graph, NoConverterError, Type, Value
from adame.learners.tabular.table_features import Category, TableFeatures
from adame.learners.tabular.told import COLUMN

_CALENDAR = calendar_of(np.arange(146_097.0))  # after so many days, months and weekdays repeat


@dataclass(frozen=True, eq=False)
class Source:
    graph: Graph = field(default_factory=Graph)
    inputs: dict[str, tuple[Any, Callable[[Inputs], Any]]] = field(default_factory=dict)
    """Each input's declaration, and how to take its array from parsed inputs."""
    columns: dict[str, Value] = field(default_factory=dict)
    """(n,) for each column of `Features.frame`."""
    spellings: dict[str, Callable[[Category], Value]] = field(default_factory=dict)
    asked: Any = None
    """For a told model: the row (m,) and the view (m,) of each question."""
    failed: dict[str, set[str]] = field(default_factory=dict)
    """The members that cannot be converted, by the cause."""

    def free(self, name: str) -> str:
        return self.free(f"{name}_") if name in (*self.inputs, "probabilities") else name

    def declare(self, name: str, kind: int, feed: Callable[[Any], Any]) -> Value:
        name = self.free(name)
        self.inputs[name] = helper.make_tensor_value_info(name, kind, ["rows"]), feed
        return Value(self.graph, name)

    def read(self, feature: Feature, title: str) -> None:
        """Declare a column's input, and derive from it what `parse_columns` does."""
        name, feed = feature.frame_name, partial(_cells, feature)
        if feature.type in ("image", "text"):
            raise NoConverterError(f"{title!r} holds {feature.type}s, and only tables convert")
        if feature.type in CATEGORIES:
            cells = self.columns[name] = self.declare(title, Type.STRING, feed)
            self.spellings[name] = partial(_spelt, cells, feature.type == "cased")
        else:
            days = self.columns[name] = self.declare(title, Type.DOUBLE, feed)
            for part, names in _CALENDAR.items() if feature.type == "date" else ():
                self.spellings[f"{feature.name} ({part})"] = partial(_dated, days, names)

    def zeros(self, width: int) -> Value:
        rows = Value(self.graph, next(iter(self.inputs))).Shape(end=1)
        return rows.Concat([width], axis=0).ConstantOfShape()

    def numbers(self, names: Sequence[str]) -> Value:
        """(n, len(names)) float64."""
        empty = [self.zeros(0).Cast(to=Type.DOUBLE)]
        return self.graph.join([self.columns[name].Unsqueeze([1]) for name in names] or empty)

    def codes(self, table: TableFeatures) -> Value:
        """(n, categories) as in `table.codes`. A told domain has the last code, for any other."""
        parts = [
            self.zeros(1).ints() + (len(one.values) + 1)
            if one.name == COLUMN
            else self.spellings[one.name](one).Unsqueeze([1])
            for one in table.categories
        ]
        return self.graph.join(parts or [self.zeros(0).ints()])

    def domains(self, table: TableFeatures) -> Value:
        """(m,) the code of each question's domain, which is the last of the categories."""
        domain, empty = table.categories[-1], len(table.categories[-1].values)
        codes = {0: empty} | {int(name) + 1: code for name, code in domain.places.items()}
        return Value.look_up(self.asked[1], codes, empty + 1)

    def told(self, shared: Value) -> Value:
        """(m, d) from (n, d), so that all before it is computed once for a row."""
        return shared[self.asked[0]] if self.asked else shared


def number_of(cells: Value, numbers: dict[str, int], default: int) -> Value:
    """Whatever the case, and with `2.0` for `2`, as `fold` has it."""
    forms = (str.upper, str.title, str.capitalize, str.lower, str)
    known = {form(name): number for form in forms for name, number in numbers.items()}
    known |= {f"{name}.0": number for name, number in numbers.items() if name[-1:].isdigit()}
    keys = {name.encode().lower().decode(): number for name, number in known.items()}
    # Only A to Z change: any other locale would have to be installed where the model runs.
    lower = cells.StringNormalizer(case_change_action="LOWER", is_case_sensitive=1, locale="C")
    return lower.look_up(keys, default)


def _spelt(cells: Value, cased: bool, category: Category) -> Value:
    empty = len(category.values)
    numbers = {"": empty, "?": empty, "nan": empty} | category.places
    return cells.look_up(numbers, empty + 1) if cased else number_of(cells, numbers, empty + 1)


def _dated(days: Value, names: Any, category: Category) -> Value:
    empty, (found, values) = len(category.values), names.factorize()
    codes = [category.places.get(value, empty + 1) for value in values]
    part = days.graph.constant(found, np.uint8)[days.Floor().ints().Mod(len(names))].ints()
    return days.IsNaN().Where(empty, days.graph.constant(codes)[part])


def _cells(feature: Feature, inputs: Any) -> Any:
    cells = inputs.frame[feature.frame_name]
    return cells.to_numpy(object, na_value="") if feature.type in CATEGORIES else cells.to_numpy()
