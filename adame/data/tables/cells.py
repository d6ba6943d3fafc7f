"""Reads a column's cells as text, categories, numbers or dates. No cell depends on another."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd

from adame.arrays import Bools, Floats
from adame.data.names import fold

TEXT = pd.StringDtype("pyarrow")

_SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
NO_CATEGORY = frozenset(("", "?", *_SHEET_ERRORS))
"""`NA` and `None` are not here: they may be North America, or no treatment."""
NO_NUMBER = NO_CATEGORY | {
    *("na", "n/a", "n.a.", "<na>", "nan", "nat", "none", "null", "\\n", "missing"),
    *(".", "-", "--", "–", "—"),
}

_DATE_FORMATS = ("ISO8601", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y")
_DATE = (
    r"(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d{4}|[a-z]{3,9} \d\d?, \d{4})(?:[t ]\d.*)?"
)


def cell_text(value: object) -> str:
    """A cell as it would be typed. A missing one is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def as_text(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype):
        return column.astype(TEXT).fillna("")
    cells = [cell_text(value) for value in column.to_numpy(dtype=object)]
    return pd.Series(cells, index=column.index, dtype=TEXT)


def as_categories(column: pd.Series) -> pd.Series:
    """Folded text, with NaN for an empty cell."""
    codes, spellings = pd.factorize(as_text(column))
    folded = [np.nan if name in NO_CATEGORY else name for name in map(fold, spellings)]
    return pd.Series(np.array(folded, dtype=object)[codes], index=column.index, dtype=object)


@dataclass(frozen=True, eq=False)
class Cells:
    """A column that may hold numbers or dates. Each array is (n,)."""

    stored: Floats
    """The numbers that the file stores as numbers, with NaN for its other cells."""
    text: pd.Series
    """The other cells, in lower case. Empty where the cell is stored or missing."""
    markers: tuple[str, ...]
    """What stood for a missing value, other than an empty cell."""

    @property
    def filled(self) -> Bools:
        return np.asarray(~np.isnan(self.stored) | (self.text != "").to_numpy(dtype=bool))

    def matching(self, pattern: str) -> Bools:
        return np.asarray(self.text.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool))

    def like_numbers(self) -> Bools:
        return ~np.isnan(self.stored) | self.matching(f"{_number('.')}|{_number(',')}|[+-]?inf")

    def like_dates(self) -> Bools:
        return self.matching(_DATE)

    def numbers(self, decimal: str) -> Floats:
        """NaN where the cell is missing, or is no number with this decimal mark."""
        values = self.stored.copy()
        valid = self.matching(_number(decimal))
        digits = self.text[valid].str.replace(_separators(decimal), "", regex=True)
        plain = digits.str.replace(",", ".", regex=False).str.lstrip("+")
        values[valid] = plain.astype("float64[pyarrow]").to_numpy(dtype=np.float64)
        return values

    def days(self) -> Floats:
        """Days since 1970. NaN where the cell is no date, or its day and month could be swapped."""
        days = np.full(len(self.text), np.nan)
        for form in _DATE_FORMATS:
            left = np.isnan(days) & self.like_dates()
            text = self.text[left].str.upper()
            times = pd.to_datetime(text, format=form, errors="coerce", utc=True)
            since = times.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64("1970")
            days[left] = since / np.timedelta64(1, "D")
        return days


def read_cells(column: pd.Series) -> Cells:
    stored = np.full(len(column), np.nan)
    if pd.api.types.is_any_real_numeric_dtype(column):
        stored = column.to_numpy(dtype=np.float64, na_value=np.nan)
        return Cells(stored, pd.Series("", index=column.index, dtype=TEXT), ())
    if not isinstance(column.dtype, pd.StringDtype):
        values = column.to_numpy(dtype=object, copy=True)
        typed = np.array([_is_number(value) for value in values], dtype=bool)
        stored[typed] = values[typed].astype(np.float64)
        values[typed] = ""
        column = pd.Series(values, index=column.index, dtype=object)
    text = as_text(column)
    if text.str.contains("[^ -~]").any():
        text = text.str.normalize("NFKC").str.replace("−", "-").astype(TEXT)
    text = text.str.strip().str.lower()
    missing = text.isin(NO_NUMBER)
    return Cells(stored, text.mask(missing, ""), tuple(sorted(set(text[missing]) - {""})))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal | np.number) and not isinstance(value, bool)


def decimal_mark(columns: Iterable[Cells]) -> str | None:
    """The mark under which more cells are numbers, or None if no cell tells the two apart."""
    lead = sum(
        int(cells.matching(_number(".")).sum()) - int(cells.matching(_number(",")).sum())
        for cells in columns
    )
    return None if lead == 0 else "." if lead > 0 else ","


def _separators(decimal: str) -> str:
    return "[, '’]" if decimal == "." else "[. '’]"


def _number(decimal: str) -> str:
    mark = re.escape(decimal)
    grouped = f"[1-9][0-9]{{0,2}}(?:{_separators(decimal)}[0-9]{{3}})+"
    return f"[+-]?(?:(?:[0-9]+|{grouped})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:e[+-]?[0-9]+)?"
