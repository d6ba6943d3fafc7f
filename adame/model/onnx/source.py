"""The graph's inputs, and the columns, texts and pixels that models read from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from adame.data.images.decoding import open_image
from adame.data.inputs import Features, Inputs
from adame.data.schema import CATEGORIES, Feature
from adame.data.tables.times import HAIR, calendar_of
from adame.learners.base import Workspace
from adame.learners.rare_values import DOMAIN_COLUMN
from adame.learners.tabular.table_features import Category, TableFeatures
from adame.model.onnx.graph import Graph, Type, Value

IMAGE, TEXT = "\0image", "\0text"  # no column has such a name
_CALENDAR = calendar_of(np.arange(146_097.0))  # after so many days, months and weekdays repeat


@dataclass(frozen=True, eq=False)
class Source:
    sample: Any
    """Real inputs, on which networks are traced and the graph is checked."""
    workspace: Workspace
    graph: Graph = field(default_factory=Graph)
    feeds: dict[str, Callable[[Inputs], Any]] = field(default_factory=dict)
    """For each input of the graph, how to take its array from parsed inputs."""
    columns: dict[str, Value] = field(default_factory=dict)
    """(n,) for each column of `Features.frame`, and the `IMAGE` and the `TEXT`."""
    spellings: dict[str, Callable[[Category], Value]] = field(default_factory=dict)
    tokenizers: dict[str, Value] = field(default_factory=dict)
    """The text of each tokenizer's file, and its ids (n, length), padded with -1."""
    asked: Any = None
    """For a domain-conditioned model: the example (m,) and the view (m,) of each question."""
    failed: dict[str, set[str]] = field(default_factory=dict)
    """The members that cannot be converted, by the cause."""
    widened: set[str] = field(default_factory=set)
    """The encoders that the graph runs in float32, and that the folder may run in bf16."""

    def free(self, name: str) -> str:
        return self.free(f"{name}_") if name in (*self.feeds, "probabilities") else name

    def declare(self, name: str, kind: Type, feed: Callable[[Any], Any], *shape: Any) -> Value:
        name = self.free(name)
        self.feeds[name] = feed
        return self.graph.input(name, kind, ["rows", *shape])

    def read(self, feature: Feature, title: str) -> None:
        """Declare a column's input, and derive from it what `parse_columns` does."""
        name, feed = feature.frame_name, partial(_cells, feature)
        if feature.type == "image":
            self.columns[IMAGE] = self.declare(title, Type.UINT8, feed, "height", "width", 3)
        elif feature.type == "text":
            text, before = self.declare(title, Type.STRING, feed), self.columns.get(TEXT)
            self.columns[TEXT] = before.StringConcat("\n").StringConcat(text) if before else text
            letters = split(text, separators=[""]).Equal("").Not().Cast(to=Type.DOUBLE)
            unit = self.graph.constant(1, np.float64)
            self.columns[f"{name} (length)"] = (letters.ReduceSum([1], keepdims=0) + unit).Log()
        elif feature.type in CATEGORIES:
            cells = self.columns[name] = self.declare(title, Type.STRING, feed)
            self.spellings[name] = partial(_spelt, cells, feature.type == "cased")
        else:
            days = self.columns[name] = self.declare(title, Type.DOUBLE, feed)
            for part, names in _CALENDAR.items() if feature.type == "date" else ():
                self.spellings[f"{feature.name} ({part})"] = partial(_dated, days, names)
            if feature.timed:
                hours = (days - days.Floor()) * self.graph.constant(24, np.float64)
                self.columns[f"{feature.name} (time of day)"] = hours
                full = (hours + self.graph.constant(HAIR, np.float64)).Floor()
                self.spellings[f"{feature.name} (hour)"] = partial(_numbered, full)

    def zeros(self, width: int) -> Value:
        return self.graph.rows.Concat([width], axis=0).ConstantOfShape()

    def numbers(self, names: Sequence[str]) -> Value:
        """(n, len(names)) float64."""
        empty = [self.zeros(0).Cast(to=Type.DOUBLE)]
        return self.graph.join([self.columns[name].Unsqueeze([1]) for name in names] or empty)

    def codes(self, table: TableFeatures) -> Value:
        """(n, categories) as in `table.codes`. A given domain has the last code, for any other."""
        parts = [self._codes(category) for category in table.categories]
        return self.graph.join(parts or [self.zeros(0).ints()])

    def _codes(self, category: Category) -> Value:
        if category.name == DOMAIN_COLUMN:
            return self.zeros(1).ints() + (len(category.values) + 1)
        if category.integers:
            return _numbered(self.columns[category.name], category).Unsqueeze([1])
        return self.spellings[category.name](category).Unsqueeze([1])

    def domains(self, table: TableFeatures) -> Value:
        """(m,) the code of each question's domain, which is the last of the categories."""
        domain, empty = table.categories[-1], len(table.categories[-1].values)
        codes = {0: empty} | {int(name) + 1: code for name, code in domain.places.items()}
        return Value.look_up(self.asked[1], codes, empty + 1)

    def per_question(self, shared: Value) -> Value:
        """(m, d) from (n, d), so that all before it is computed once for an example."""
        return shared[self.asked[0]] if self.asked else shared


def lower(texts: Value) -> Value:
    """Only A to Z: any other locale would have to be installed where the model runs."""
    return texts.StringNormalizer(case_change_action="LOWER", is_case_sensitive=1, locale="C")


def split(texts: Value, **how: Any) -> Value:
    """(n, most) the pieces of each text, and then empty ones."""
    return texts.Tokenizer(mark=0, mincharnum=1, pad_value="", **how)


def number_of(cells: Value, numbers: dict[str, int], default: int) -> Value:
    """Whatever the case, and with `2.0` for `2`, as `fold` has it."""
    forms = (str.upper, str.title, str.capitalize, str.lower, str)
    known = {form(name): number for form in forms for name, number in numbers.items()}
    keys = {name.encode().lower().decode(): number for name, number in known.items()}
    return _spaced(lower(cells), keys, default)


def _spaced(cells: Value, numbers: dict[str, int], default: int) -> Value:
    """However its words are spaced. No operator joins words, so their codes make a checksum."""
    numbers = {
        f"{name}.0": at for name, at in numbers.items() if name.lstrip("-").isdigit()
    } | numbers
    words = sorted({word for name in numbers for word in name.split()})
    other, *drawn = (1 + np.random.default_rng(0).choice(2**20, len(words) + 1, False)).tolist()
    codes = {"": 0, **dict(zip(words, drawn, strict=True))}
    tails = (np.cumsum([codes[word] for word in name.split()[::-1]]) for name in numbers)
    sums = {int(tail @ tail): number for tail, number in zip(tails, numbers.values(), strict=True)}
    found = cells.graph.several(2, "StringSplit", cells)[0].look_up(codes, other)
    given = found.Pad([0, 0, 0, 1]).CumSum(1, reverse=1)
    return (given * given).ReduceSum([1], keepdims=0).look_up(sums, default)


def _spelt(cells: Value, cased: bool, category: Category) -> Value:
    empty = len(category.values)
    numbers = {"": empty, "?": empty, "nan": empty} | category.places
    return (_spaced if cased else number_of)(cells, numbers, empty + 1)


def _numbered(cells: Value, category: Category) -> Value:
    """For a column of numbers that are codes. One that is not whole matches no code."""
    missing, no_code = len(category.values), -(2**62)
    places = {no_code: missing + 1} | {int(code): at for code, at in category.places.items()}
    whole = cells.Equal(cells.Floor()).Where(cells.ints(), no_code)
    return cells.IsNaN().Where(missing, whole.look_up(places, missing + 1))


def _dated(days: Value, names: Any, category: Category) -> Value:
    empty, (found, values) = len(category.values), names.factorize()
    codes = [category.places.get(value, empty + 1) for value in values]
    part = days.graph.constant(found, np.uint8)[days.Floor().ints().Mod(len(names))].ints()
    return days.IsNaN().Where(empty, days.graph.constant(codes)[part])


def _cells(feature: Feature, inputs: Any) -> Any:
    if feature.type not in ("image", "text"):
        cells = inputs.frame[feature.frame_name]
        return (
            cells.to_numpy(object, na_value="") if feature.type in CATEGORIES else cells.to_numpy()
        )
    items: Any = (inputs.parts[feature.name] if isinstance(inputs, Features) else inputs).items
    if feature.type == "text":
        return np.array([text.lower() for text in items], object)
    return np.stack([np.asarray(open_image(item)) for item in items])
