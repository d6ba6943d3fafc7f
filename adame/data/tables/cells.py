"""A column's cells as text, whatever type the file or frame gave them."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from adame.core.arrays import Bools, Floats, Ints

TEXT = pd.StringDtype("pyarrow")
_FEW_ROWS = 32

_SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
NO_CATEGORY = frozenset(("", "?", *_SHEET_ERRORS))
"""`NA` and `None` are not here: they may be North America, or no treatment."""
NO_NUMBER = NO_CATEGORY | {
    *("na", "n/a", "n.a.", "<na>", "nan", "nat", "none", "null", "\\n", "missing"),
    *(".", "-", "--", "–", "—"),
}
_GAPS = [case(gap) for gap in NO_NUMBER for case in (str.lower, str.upper, str.title)] + ["NaN"]


def cell_text(value: object) -> str:
    """A cell as it would be typed. A missing one is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        is_exact = abs(float(value)) < 2**53  # 6.1e+17 has lost its last digits, and must show that
        return str(int(value)) if is_exact else np.format_float_scientific(value, trim="0")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def as_text(column: pd.Series) -> pd.Series:
    if pd.api.types.infer_dtype(column) == "string":
        return column.astype(TEXT).fillna("")
    codes, values = np.arange(len(column)), column
    if column.dtype != object:  # among objects, 1 and True would be one value
        codes, values = column.factorize()  # a gap has the code -1, and turns no value into a float
    cells = pd.array([*map(cell_text, values.to_numpy(dtype=object)), ""], dtype=TEXT)
    return pd.Series(cells[codes], index=column.index, name=column.name)


def distinct_cells(column: pd.Series) -> tuple[Ints, list[str]]:
    """Each row's index (n,) into the cells as `as_text` spells them, which may occur twice."""
    if len(column) <= _FEW_ROWS:  # pandas takes longer to start than Python does to finish
        cells = column.array.astype(object)  # NumPy's own cast would round beside a missing value
        return np.arange(len(cells)), list(map(cell_text, cells))
    codes, spellings = as_text(column).factorize()
    return codes, spellings.tolist()


def plain_numbers(column: pd.Series) -> Floats | None:
    """The quick way: (n,) values, if all cells are stored or written as a program writes them."""
    if pd.api.types.is_any_real_numeric_dtype(column):
        values: Floats = column.to_numpy(dtype=np.float64, na_value=np.nan)
    elif isinstance(column.dtype, pd.StringDtype):
        try:
            for text in (pa.array(column.iloc[:100]), pa.array(column)):  # failing is slow
                filled = pc.if_else(pc.is_in(text, pa.array(_GAPS, text.type)), None, text)
                values = filled.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None
    else:
        return None
    return None if np.isinf(values).any() else values


@dataclass(frozen=True, eq=False)
class Cells:
    """The m distinct cells of a column that may hold quantities, so that each is parsed once."""

    text: pa.Array
    """(m,) in lower case, and empty where the cell stands for a missing value."""
    codes: Ints
    """(n,) each row's index into `text`."""
    markers: tuple[str, ...] = ()
    """What stood for a missing value, other than an empty cell."""

    @cached_property
    def filled(self) -> Bools:
        return np.asarray(pc.not_equal(self.text, ""))

    def count(self, which: Bools) -> int:
        """The rows that hold one of the (m,) cells."""
        return int(which[self.codes].sum())

    def matching(self, pattern: str) -> Bools:
        return np.asarray(pc.match_substring_regex(self.text, f"^(?:{pattern})$"))

    def respelt(self, spellings: Mapping[str, str]) -> "Cells":
        """With each pattern replaced, in turn."""
        text = self.text
        for pattern, usual in spellings.items():
            text = pc.replace_substring_regex(text, pattern, usual)
        return replace(self, text=text)

    def groups(self, pattern: str) -> dict[str, pa.Array]:
        """Each named group's (m,) text, which is empty where the pattern does not match."""
        found = pc.extract_regex(self.text, f"^(?:{pattern})$")
        parts = zip(found.type, found.flatten(), strict=True)
        return {group.name: text.fill_null("") for group, text in parts}


def read_cells(column: pd.Series) -> Cells:
    if pd.api.types.infer_dtype(column) not in ("string", "datetime64", "timedelta64"):
        column = pd.Series(list(map(_unmarked, column.to_numpy(dtype=object))), dtype=object)
    codes, spellings = as_text(column).factorize()
    text = pc.utf8_normalize(pa.array(spellings.to_numpy(object), pa.string()), "NFKC")
    text = pc.utf8_lower(pc.utf8_trim_whitespace(pc.replace_substring(text, "−", "-")))
    missing = pc.is_in(text, pa.array(NO_NUMBER))
    markers = set(text.filter(missing).to_pylist()) - {""}
    return Cells(pc.if_else(missing, "", text), codes, tuple(sorted(markers)))


def _unmarked(value: object) -> object:
    """A stored 1.234 as `1234e-3`, which is the same number under either decimal mark."""
    is_number = isinstance(value, float | Decimal | np.floating)
    if not (is_number and (exact := Decimal(repr(float(value)))).is_finite()):  # type: ignore[arg-type]
        return value
    sign, digits, exponent = exact.as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
