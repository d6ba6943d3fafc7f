"""Reads numbers, with their units and under the right decimal mark."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from adame.core.arrays import Bools, Floats
from adame.data.examples import Note
from adame.data.names import listing
from adame.data.schema import OR_EMPTY, Feature
from adame.data.tables.cells import Cells, plain_numbers, read_cells
from adame.data.tables.table import Table

_SEPARATORS = {".": "[, '’]", ",": "[. '’]"}
_WRITTEN = {
    mark: rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:{separator}\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    r"(?:e[+-]?\d+)?"
    for mark, separator in _SEPARATORS.items()
}
NUMBER = "|".join((*_WRITTEN.values(), "[+-]?inf"))
_CURRENCY = (
    r"[a-z]{0,2}\p{Sc}|usd|eur|gbp|jpy|cny|rmb|inr|chf|[acn][uaz]d|[sdn][eko]k|pln|czk|huf|rub|brl|"
    r"mxn|zar|krw|sgd|hkd|aed|rs\.?|kr\.?|zł"
)
KNOWN_UNIT = (
    rf"{_CURRENCY}|%|° ?[cf]?|[kcmμ]?[gml][23]?|km/h|mph|lb|oz|mi|ft|[kmgt]b|[kmg]?(?:wh?|hz)|"
    "ms|s|sec|second|min|minute|h|hr|hour|day|week|month|yr|year|euro|dollar"
)
_QUANTITY = (
    rf"(?P<sign>[+-]?)(?:(?P<before>{_CURRENCY}) ?)?(?P<number>{NUMBER}) ?"
    r"(?P<after>[\pL\p{Sc}%‰°][\pL°/. ]{0,15}[23]?)?"
)
ABBREVIATIONS = {r"(\d) ?k\b": r"\1e3", r"(\d) ?m\b": r"\1e6", r"(\d) ?(?:bn?|g)\b": r"\1e9"}
_SAMPLE = 1000


def split_units(cells: Cells) -> tuple[Cells, Cells]:
    """Each cell's number and its unit, in the singular. Both are empty if it is no quantity."""
    found = cells.groups(_QUANTITY)
    number = pc.binary_join_element_wise(found["sign"], found["number"], "")
    unit = pc.binary_join_element_wise(found["before"], found["after"], "")
    unit = pc.replace_substring_regex(pc.utf8_rtrim(unit, ". "), r"(\pL\pL)s$", r"\1")
    return replace(cells, text=number), replace(cells, text=unit)


def shown_mark(numbers: Cells) -> str | None:
    """The decimal mark of a column, None if it shows none, and `?` if it leaves doubt."""
    point, comma = (_values(numbers, mark) for mark in ".,")
    shown = {".": np.isnan(comma) & ~np.isnan(point), ",": np.isnan(point) & ~np.isnan(comma)}
    marks = [mark for mark in shown if shown[mark].any()]
    if len(marks) != 1:
        return "?" if marks else None
    either = numbers.count(abs(point - comma) > 0)  # one slip among `1,234` and its like is no sign
    return marks[0] if 20 * numbers.count(shown[marks[0]]) >= either else "?"


def amounts(column: pd.Series) -> Floats:
    """(2, n) the cells' numbers without their units, under each decimal mark, or else NaN."""
    numbers = split_units(read_cells(column))[0]
    return np.array([_values(numbers, mark)[numbers.codes] for mark in ".,"])


def refuse_unfit(table: Table, column: pd.Series, feature: Feature, bad: Bools, why: str) -> None:
    """Refuse the (n,) `bad` cells, with the type that would take them as empty."""
    title, kind = table.title(column.name), "-".join(filter(None, (feature.type, feature.order)))
    if not feature.or_empty:
        table.refuse(column, bad, why, types={title: kind + OR_EMPTY})
    elif bad.any():
        what = f"row {listing(map(table.row_name, column.index[bad]))}, column {title!r}"
        table.notes.append(Note(what, f"no {feature.type}, so read as empty"))


@dataclass(eq=False)
class NumberReader:
    """Reads the number columns of one table, chunk by chunk.

    A cell has one value whatever stands beside it, or else it is refused.
    """

    table: Table
    decimal: str | None
    """The mark of training, or None to go by the cells."""
    thousands: bool
    advice: str = "Correct or empty it."
    shown: Counter[str] = field(default_factory=Counter)
    """For each mark, the cells so far that are numbers under it alone."""
    apart: dict[str, "NumberReader"] = field(default_factory=dict)
    """The readers of the columns that have a mark of their own."""

    @property
    def mark(self) -> str:
        return self.decimal or max(".,", key=lambda mark: self.shown[mark])

    def read(self, chunk: pd.DataFrame, features: Mapping[int, Feature]) -> dict[int, Floats]:
        """(n,) values for each of these columns."""
        values: dict[int, Floats] = {}
        for mark in dict.fromkeys(feature.decimal for feature in features.values()):
            new = NumberReader(self.table, mark, self.thousands, self.advice)
            reader = self.apart.setdefault(mark, new) if mark else self
            values |= reader._read(chunk, {p: f for p, f in features.items() if f.decimal == mark})
        self.thousands |= any(reader.thousands for reader in self.apart.values())
        return values

    def _read(self, chunk: pd.DataFrame, features: Mapping[int, Feature]) -> dict[int, Floats]:
        plain = {p: None if f.unit == "%" else plain_numbers(chunk[p]) for p, f in features.items()}
        written = [p for p in features if not pd.api.types.is_numeric_dtype(chunk[p])]
        read = {p: self._both(chunk[p], features[p]) for p in features if plain[p] is None}
        for position in written:
            if position not in read and not self.shown["."]:
                self._both(chunk[position].iloc[:_SAMPLE], features[position])
        if self.shown[","] or self._presumed() != ".":
            read |= {p: self._both(chunk[p], features[p]) for p in written if p not in read}
        values = {p: self._choose(chunk[p], features[p], *read[p]) for p in read}
        return {p: values.get(p, plain[p]) for p in features}  # type: ignore[misc]

    def _presumed(self) -> str | None:
        """The mark under which to read `1.234`, unless the table shows the other one."""
        return self.mark if self.decimal or +self.shown else self.table.usual_decimal

    def _both(self, column: pd.Series, feature: Feature) -> tuple[Cells, dict[str, Floats]]:
        """The distinct cells, and their values under each mark."""
        cells = read_cells(column).respelt(ABBREVIATIONS if feature.abbreviated else {})
        numbers, scale = cells.respelt({"^true$": "1", "^false$": "0"}), np.ones(len(cells.text))
        if feature.unit:
            numbers, units = split_units(cells)
            same, bare = np.asarray(pc.equal(units.text, feature.unit)), ~units.filled
            if feature.unit == "%":  # a sheet stores 7.8% as 0.078, and a written 7.8 may be either
                scale[same], bare = 100, bare & cells.matching(r"0|.*e-?\d+")
            scale[~same & ~bare] = np.nan
        values: dict[str, Floats] = {mark: _values(numbers, mark) / scale for mark in ".,"}
        for mark, other in (".,", ",."):
            self.shown[mark] += cells.count(np.isfinite(values[mark]) & np.isnan(values[other]))
        return cells, values

    def _choose(
        self, column: pd.Series, feature: Feature, cells: Cells, values: Mapping[str, Floats]
    ) -> Floats:
        mark, other = self.mark, "," if self.mark == "." else "."
        usual, others = values[mark], values[other]
        is_open = np.isfinite(usual + others) & (usual != others)
        if self._presumed() and not self.shown[other]:
            is_open &= (abs(usual) > abs(others)) & (not (self.thousands or self.shown[mark]))
        problem = (
            "could have a decimal mark or a thousands separator. Write the numbers with the "
            f"decimal mark {mark!r} and no separator, or name the mark (data.decimal, --decimal)."
        )
        mixed = np.isnan(usual) & np.isfinite(others) & bool(self.shown[mark])
        if not (self.shown[mark] and self.shown[other]):  # or else that is the fault to report
            self.table.refuse(column, is_open[cells.codes], problem, decimal=mark)
        problem = f"is not a number with the decimal mark {mark!r} (data.decimal). Correct it."
        refuse_unfit(self.table, column, feature, mixed[cells.codes], problem)
        chosen = np.where(np.isnan(usual), others, usual)
        unfit, unit = cells.filled & ~np.isfinite(chosen), feature.unit
        problem = f"is not a finite number{f' in {unit!r}' if unit else ''}. {self.advice}"
        refuse_unfit(self.table, column, feature, unfit[cells.codes], problem)
        self.thousands |= bool((np.isfinite(usual) & cells.matching(rf".*\d[{other}]\d.*")).any())
        return np.where(mixed | unfit, np.nan, chosen)[cells.codes]


def _values(cells: Cells, mark: str) -> Floats:
    """(m,) NaN where the cell is no number with this decimal mark."""
    digits = pc.replace_substring_regex(cells.text, rf"^\+|{_SEPARATORS[mark]}", "")
    valid = pc.if_else(cells.matching(_WRITTEN[mark]), pc.replace_substring(digits, ",", "."), None)
    return np.asarray(valid.cast(pa.float64()))
