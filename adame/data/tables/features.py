"""Applies a schema to a table's cells. Training and prediction share every step."""

import re
import unicodedata
from collections.abc import Mapping
from hashlib import sha256
from itertools import repeat
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from adame.core.arrays import Floats
from adame.data.images.sequences import cell_image
from adame.data.inputs import Features, Images, Inputs, Texts, make_images, make_texts
from adame.data.limits import MAX_TEXT_CHARS
from adame.data.names import fold, tidy, without_point_zero
from adame.data.schema import CATEGORIES, DATE_SUFFIX, Feature
from adame.data.tables.cells import NO_CATEGORY, as_text, distinct_cells, read_cells
from adame.data.tables.numbers import NumberReader, refuse_unfit
from adame.data.tables.table import Table
from adame.data.tables.times import calendar_of, clock_of, dates_of, read_days, read_seconds
from adame.provenance.hashing import digest

_ROUNDED = re.compile(r"\d\.\d+(e\+(1[5-9]|[2-9]\d)|E\+[1-9]\d)|9\d{15}\.0").fullmatch
"""Long whole numbers, as pandas and spreadsheets write them once they are rounded."""
_TOO_LONG = f"is over the limit of {MAX_TEXT_CHARS:,} characters. Shorten it."


def make_features(
    frame: pd.DataFrame, parts: Mapping[str, Texts | Images] | None = None
) -> Features:
    """Hash each row of a frame whose columns are float64 or text, and of the parts beside it."""
    parts = parts or {}
    columns = {name: cells.to_numpy() for name, cells in frame.items()}
    return Features(_digests(columns, len(frame), parts), frame, parts)


def _digests(
    columns: Mapping[str, NDArray[Any]], rows: int, parts: Mapping[str, Texts | Images]
) -> NDArray[np.bytes_]:
    numeric = [name for name, cells in columns.items() if cells.dtype.kind == "f"]
    values = np.array([columns[name] for name in numeric], np.float64).T.copy()
    values += 0.0  # -0.0 is 0.0,
    values[np.isnan(values)] = np.nan  # and all NaNs are one
    numbers = values.view(f"V{8 * len(numeric)}")[:, 0].tolist() if numeric else repeat(b"")
    words = [
        np.where(pd.isna(cells), "", cells).tolist()
        for cells in columns.values()
        if cells.dtype.kind != "f"
    ]
    words += [part.digests.astype(str).tolist() for part in parts.values()]
    joined = map("\0".join, zip(*words, strict=True)) if words else repeat("")
    names = digest([*columns, *parts], numeric).encode()
    # As `digest_bytes`, whose call would cost as much as the hash. `S32` cuts it to length.
    hashes = map(sha256, map(b"".join, zip(repeat(names), numbers, map(str.encode, joined))))
    return np.fromiter(map(methodcaller("hexdigest"), hashes), "S32", rows)


def parse_columns(
    chunk: pd.DataFrame,
    features: Mapping[int, Feature],
    numbers: NumberReader,
    images: Images | None = None,
) -> Inputs:
    """Read each column as its feature says. A text or an image that stands alone is no table.

    Cells that do not fit become the table's problems. `images` are those of the image column.
    """
    table, columns = numbers.table, {}
    read = numbers.read(chunk, {p: f for p, f in features.items() if f.type == "number"})
    parts: dict[str, Texts | Images] = {}
    for position, feature in features.items():
        if feature.type == "image":
            parts[feature.name] = images or _images(table, chunk[position])
        elif feature.type == "text":
            parts[feature.name] = _texts(table, chunk[position])
        elif feature.type in CATEGORIES:
            columns[feature.name] = _categories(table, chunk[position], feature)
        elif position in read:
            columns[feature.name] = read[position]
        else:
            columns[feature.frame_name] = _times(table, chunk[position], feature)
    if len(parts) == len(features) == 1:
        return next(iter(parts.values()))
    frame = pd.DataFrame(columns, pd.RangeIndex(len(chunk)), copy=False)
    arrays = {name: np.asarray(cells) for name, cells in columns.items()}
    parsed = Features(_digests(arrays, len(chunk), parts), frame, parts)
    # What follows from the cells adds nothing to their hash.
    for feature in features.values():
        if feature.type == "date":
            days = columns[feature.frame_name]
            for part, cells in (
                calendar_of(days) | (clock_of(days) if feature.timed else {})
            ).items():
                parsed.frame[f"{feature.name} ({part})"] = cells
        elif isinstance(texts := parts.get(feature.name), Texts):
            parsed.frame[f"{feature.name} (length)"] = np.log1p(list(map(len, texts.items)))
    return parsed


def _texts(table: Table, column: pd.Series) -> Texts:
    """Texts, with the differences removed that come from the system which saved them."""
    items = []
    for text in _within_limit(table, column).tolist():
        if text.startswith("\ufeff") or "\r" in text:
            text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        items.append(unicodedata.normalize("NFC", text).strip())
    return make_texts(items)


def _images(table: Table, column: pd.Series) -> Images:
    items = [cell_image(cell, table.folder) for cell in column]
    absent = np.array([not (item if isinstance(item, bytes) else item.is_file()) for item in items])
    table.refuse(column, absent, "is no image. Give its bytes, or a path from the table's folder.")
    table.check()
    return make_images(items)


def _categories(table: Table, column: pd.Series, feature: Feature) -> pd.Series:
    if feature.type == "code" and pd.api.types.is_any_real_numeric_dtype(column):
        problem = (
            "is stored as a number, but in training this column held codes with leading "
            "zeros. Store it as text (in pandas, read it with dtype=str)."
        )
        table.refuse(column, column.notna().to_numpy(), problem)
    codes, spellings = distinct_cells(column)
    table.refuse(column, np.array([len(s) > MAX_TEXT_CHARS for s in spellings])[codes], _TOO_LONG)
    names = [_category(spelling, feature) for spelling in spellings]
    problem = (
        "is a long code that has lost its last digits, as whole numbers do beside a gap or in a "
        "spreadsheet. Give the column as text (in pandas, dtype=str; in JSON, in quotes)."
    )
    table.refuse(column, np.array([*map(bool, map(_ROUNDED, spellings))], bool)[codes], problem)
    return pd.Series(np.array(names, dtype=object)[codes], dtype=object, copy=False)


def _category(spelling: str, feature: Feature) -> str | float:
    """One spelling for each category, and NaN for a missing value."""
    if (folded := fold(spelling)) in NO_CATEGORY:
        return np.nan
    if feature.type != "cased":
        return folded
    return name if (name := tidy(spelling)) in feature.known else without_point_zero(name)


def _times(table: Table, column: pd.Series, feature: Feature) -> Floats:
    if table.title(column.name).endswith(DATE_SUFFIX):  # a frame that was parsed before
        return np.asarray(column, dtype=np.float64)
    cells = read_cells(as_text(column))
    if feature.type == "date":
        values = read_days(dates_of(cells), feature.order, feature.offset)
        order = f"in the order {feature.order}" if feature.order else "as this column spells them"
        problem = f"is not a date {order}. Write it as 2024-01-31, or empty it."
    else:
        values = read_seconds(cells)
        problem = f"is not a {feature.type}. Write it as 7:40 or 7h 40m, or empty it."
    refuse_unfit(table, column, feature, (cells.filled & np.isnan(values))[cells.codes], problem)
    return values[cells.codes]


def _within_limit(table: Table, column: pd.Series) -> pd.Series:
    text = as_text(column)
    table.refuse(text, (text.str.len() > MAX_TEXT_CHARS).to_numpy(dtype=bool), _TOO_LONG)
    return text
