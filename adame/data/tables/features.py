"""Turns a table's cells into a model's inputs. Training and prediction share every step."""

import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from adame.arrays import Bools, Floats
from adame.data.inputs import Features, Texts
from adame.data.limits import MAX_TEXT_CHARS
from adame.data.tables.cells import Cells, as_categories, as_text
from adame.data.tables.schema import Feature
from adame.data.tables.table import Table
from adame.hashing import digest, digest_bytes

_OR_RETYPE = "or list the column in data.categorical or data.ignore before training."


def make_texts(items: Sequence[str]) -> Texts:
    return Texts(np.array([digest_bytes(item.encode()) for item in items], dtype="S32"), items)


def make_features(frame: pd.DataFrame) -> Features:
    """Hash each row of a frame whose columns are float64 or text."""
    numeric = [name for name in frame if frame[name].dtype.kind == "f"]
    others = [name for name in frame if frame[name].dtype.kind != "f"]
    values = frame[numeric].to_numpy(dtype=np.float64) + 0.0  # -0.0 and 0.0 are one value,
    values[np.isnan(values)] = np.nan  # and so are all NaNs
    names = digest(list(frame.columns), numeric).encode()
    digests = [
        digest_bytes(names + numbers.tobytes() + "\0".join(words).encode())
        for numbers, words in zip(values, frame[others].fillna("").to_numpy(object), strict=True)
    ]
    return Features(np.array(digests, dtype="S32"), frame)


def parse_texts(table: Table, column: pd.Series) -> Texts:
    """Texts, with the differences removed that come from the system which saved them."""
    items = []
    for text in _within_limit(table, column).tolist():
        if text.startswith("\ufeff") or "\r" in text:
            text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        items.append(unicodedata.normalize("NFC", text).strip())
    return make_texts(items)


def parse_features(
    table: Table,
    chunk: pd.DataFrame,
    features: Mapping[int, Feature],
    cells: Mapping[int, Cells],
    decimal: str | None,
) -> Features:
    """Read `chunk`'s columns as `features` says. `cells` holds its number and date columns."""
    parsed = {}
    for position, feature in features.items():
        column = chunk[position]
        if feature.type == "number":
            parsed[feature.frame_name] = _numbers(table, column, cells[position], decimal)
        elif feature.type == "date":
            parsed[feature.frame_name] = _dates(table, column, cells[position])
        else:
            if feature.type == "code" and pd.api.types.is_any_real_numeric_dtype(column):
                problem = (
                    "is stored as a number, but in training this column held codes with leading "
                    "zeros. Store it as text (in pandas, read it with dtype=str)."
                )
                refuse_cells(table, column, column.notna().to_numpy(), problem)
            parsed[feature.frame_name] = as_categories(_within_limit(table, column))
    return make_features(pd.DataFrame(parsed, index=chunk.index).reset_index(drop=True))


def _numbers(table: Table, column: pd.Series, cells: Cells, decimal: str | None) -> Floats:
    if decimal is None:
        open_marks = ",." if table.usual_decimal is None else ","
        problem = (
            "could have a decimal mark or a thousands separator, and no other cell tells which. "
            'Set data.decimal to "." or ",", or write the numbers with no thousands separator.'
        )
        refuse_cells(
            table, column, cells.matching(rf"[+-]?[1-9]\d{{0,2}}[{open_marks}]\d{{3}}"), problem
        )
    decimal = decimal or "."
    values = cells.numbers(decimal)
    unread = cells.filled & ~np.isfinite(values)
    if unread.any():
        other = np.isfinite(cells.numbers("," if decimal == "." else "."))
        problem = f"is not a number with the decimal mark {decimal!r} (data.decimal). Correct it, "
        refuse_cells(table, column, unread & other, problem + _OR_RETYPE)
        problem = "is not a finite number. Correct it, empty the cell, "
        refuse_cells(table, column, unread, problem + _OR_RETYPE)
    return values


def _dates(table: Table, column: pd.Series, cells: Cells) -> Floats:
    days = cells.days()
    problem = "is not a date with a clear day and month. Write dates as 2024-01-31, "
    refuse_cells(table, column, cells.filled & np.isnan(days), problem + _OR_RETYPE)
    return days


def _within_limit(table: Table, column: pd.Series) -> pd.Series:
    text = as_text(column).rename(column.name)
    problem = f"is over the limit of {MAX_TEXT_CHARS:,} characters. Shorten it."
    refuse_cells(table, text, (text.str.len() > MAX_TEXT_CHARS).to_numpy(dtype=bool), problem)
    return text


def refuse_cells(table: Table, column: pd.Series, bad: Bools, problem: str) -> None:
    """Raise for the first of the (n,) `bad` cells, if there is one."""
    if bad.any():
        text = as_text(column[bad].iloc[:1]).iloc[0]
        shown = repr(text if len(text) <= 40 else text[:40] + "…") if text else "an empty cell"
        more = f" (the first of {bad.sum():,} such cells)" if bad.sum() > 1 else ""
        raise table.fault(column.index[bad][0], column.name, f"{shown}{more} {problem}")
