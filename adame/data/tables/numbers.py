"""Reads numbers, with their units and under the right decimal mark."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from adame.arrays import Floats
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
_SAMPLE = 1000


def split_units(cells: Cells) -> tuple[Cells, Cells]:
    """Each cell's number and its unit, in the singular. Both are empty if it is no quantity."""
    found = cells.groups(_QUANTITY)
    number = pc.binary_join_element_wise(found["sign"], found["number"], "")
    unit = pc.binary_join_element_wise(found["before"], found["after"], "")
    unit = pc.replace_substring_regex(pc.utf8_rtrim(unit, ". "), r"(\pL\pL)s$", r"\1")
    return replace(cells, text=number), replace(cells, text=unit)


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

    @property
    def mark(self) -> str:
        return self.decimal or max(".,", key=lambda mark: self.shown[mark])

    def read(self, chunk: pd.DataFrame, units: Mapping[int, str | None]) -> dict[int, Floats]:
        """(n,) values for each column that `units` lists."""
        plain = {p: None if unit == "%" else plain_numbers(chunk[p]) for p, unit in units.items()}
        written = [p for p in units if not pd.api.types.is_numeric_dtype(chunk[p])]
        read = {p: self._both(chunk[p], units[p]) for p in units if plain[p] is None}
        for position in written:
            if position not in read and not self.shown["."]:
                self._both(chunk[position].iloc[:_SAMPLE], None)
        if self.shown[","] or self._presumed() != ".":
            read |= {p: self._both(chunk[p], units[p]) for p in written if p not in read}
        values = {p: self._choose(chunk[p], units[p], *read[p]) for p in read}
        return {p: values.get(p, plain[p]) for p in units}  # type: ignore[misc]

    def _presumed(self) -> str | None:
        """The mark under which to read `1.234`, unless the table shows the other one."""
        return self.mark if self.decimal or +self.shown else self.table.usual_decimal

    def _both(self, column: pd.Series, unit: str | None) -> tuple[Cells, dict[str, Floats]]:
        """The distinct cells, and their values under each mark."""
        numbers = cells = read_cells(column)
        for word, digit in (("^true$", "1"), ("^false$", "0")):
            numbers = replace(numbers, text=pc.replace_substring_regex(numbers.text, word, digit))
        scale = np.ones(len(cells.text))
        if unit:
            numbers, units = split_units(cells)
            own, bare = np.asarray(pc.equal(units.text, unit)), ~units.filled
            if unit == "%":  # a spreadsheet stores 7.8% as 0.078, and a written 7.8 may be either
                scale[own], bare = 100, bare & cells.matching(r"0|.*e-?\d+")
            scale[~own & ~bare] = np.nan
        values: dict[str, Floats] = {mark: _values(numbers, mark) / scale for mark in ".,"}
        for mark, other in (".,", ",."):
            self.shown[mark] += cells.count(np.isfinite(values[mark]) & np.isnan(values[other]))
        return cells, values

    def _choose(
        self, column: pd.Series, unit: str | None, cells: Cells, values: Mapping[str, Floats]
    ) -> Floats:
        mark, other = self.mark, "," if self.mark == "." else "."
        own, others = values[mark], values[other]
        is_open = np.isfinite(own + others) & (own != others)
        if self._presumed() and not self.shown[other]:
            is_open &= (abs(own) > abs(others)) & (not (self.thousands or self.shown[mark]))
        problem = (
            "could have a decimal mark or a thousands separator. Write the numbers with the "
            f"decimal mark {mark!r} and no separator, or name the mark (data.decimal, --decimal)."
        )
        mixed = np.isnan(own) & np.isfinite(others) & bool(self.shown[mark])
        if not (self.shown[mark] and self.shown[other]):  # or else that is the fault to report
            self.table.refuse(column, is_open[cells.codes], problem, decimal=mark)
        problem = f"is not a number with the decimal mark {mark!r} (data.decimal). Correct it."
        self.table.refuse_as_typed(column, mixed[cells.codes], problem)
        chosen = np.where(np.isnan(own), others, own)
        problem = f"is not a finite number{f' in {unit!r}' if unit else ''}. {self.advice}"
        self.table.refuse_as_typed(
            column, (cells.filled & ~np.isfinite(chosen))[cells.codes], problem
        )
        self.thousands |= bool((np.isfinite(own) & cells.matching(rf".*\d[{other}]\d.*")).any())
        return chosen[cells.codes]


def _values(cells: Cells, mark: str) -> Floats:
    """(m,) NaN where the cell is no number with this decimal mark."""
    digits = pc.replace_substring_regex(cells.text, rf"^\+|{_SEPARATORS[mark]}", "")
    valid = pc.if_else(cells.matching(_WRITTEN[mark]), pc.replace_substring(digits, ",", "."), None)
    return np.asarray(valid.cast(pa.float64()))
