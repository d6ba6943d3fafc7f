"""Decides the type of each feature column from all of its training cells, and says what it did."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from adame.data.examples import Note
from adame.data.images.decoding import IMAGE_SUFFIXES
from adame.data.inputs import Images, Inputs
from adame.data.names import fold, is_genotype, listing
from adame.data.tables.cells import Cells, as_text, plain_numbers, read_cells
from adame.data.tables.columns import Columns
from adame.data.tables.features import parse_columns
from adame.data.tables.numbers import KNOWN_UNIT, NUMBER, NumberReader, split_units
from adame.data.tables.schema import CODE, ORDERED, Feature, Schema
from adame.data.tables.table import Table
from adame.data.tables.times import ORDERS, USUAL_DATE, read_days, read_seconds
from adame.errors import InputError

_FEW = 10  # so few distinct cells serve well as categories, whatever else they might be
_SAMPLE = 1000
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, kana and Han


def infer_inputs(
    table: Table,
    rows: pd.DataFrame,
    types: Mapping[int, str | None],
    columns: Columns,
    images: Images | None = None,
) -> Inputs:
    """The inputs, with their schema. `types` has each input column's, or None to infer it."""
    found = {p: infer_feature(table, rows.get(p), p, wanted) for p, wanted in types.items()}
    features = {position: feature for position, feature in found.items() if feature}
    if not features:
        table.check()
        raise InputError(f"{table.name}: every feature column is empty. Export the data again.")
    numbers = NumberReader(table, columns.decimal, columns.decimal is not None)
    inputs = parse_columns(rows, features, numbers, images)
    schema = Schema(inputs.kind, encoding=columns.encoding or table.encoding, id=columns.id)
    if inputs.kind != "table":
        return replace(inputs, schema=replace(schema, column=table.title(next(iter(features)))))
    marks: dict[str, Any] = {"decimal": numbers.mark, "thousands": numbers.thousands}
    return replace(inputs, schema=replace(schema, features=(*features.values(),), **marks))


def infer_feature(table: Table, column: Any, position: int, wanted: Any) -> Feature | None:
    """None for a column that gives no feature: it is empty, or has a problem."""
    title = table.title(position)
    name, what = fold(title), f"column {title!r}"
    if wanted in ("text", "image", "cased"):
        return Feature(name, wanted)
    if column.dtype == object and isinstance(
        next(iter(column.dropna()), None), bytes | dict | list | np.ndarray
    ):
        problem = f"holds bytes or lists. If they are images, set data.image={title}."
        table.report(f": {what} {problem} If not, flatten it.", types={title: "ignore"})
        return None
    cells = read_cells(_telling(column))
    if not (wanted or cells.filled.any()):
        table.notes.append(Note(what, "it has no values"))
        return None
    wanted = wanted or _type(table, column, cells)
    kind, _, order = wanted.partition("-")
    feature: Feature | None = Feature(name, kind)
    if kind == "number":
        unit = _units(cells)[1].most_common(1) if not cells.matching(f"|{NUMBER}").all() else []
        feature = Feature(name, kind, unit=unit[0][0] or None if unit else None)
    elif kind == "date":
        feature = _date(table, column, cells, order)
    elif kind == "category":
        feature = _category(table, column)
    if kind in ORDERED and cells.markers:
        table.notes.append(Note(f"{listing(map(repr, cells.markers))} in {what}", "read as empty"))
    return feature if kind != "ignore" else None


def _telling(column: pd.Series) -> pd.Series:
    """The cells that decide the type. Plain numbers are all alike, unless they may be codes."""
    values = plain_numbers(column)
    if values is None:
        return column
    filled = ~np.isnan(values)
    telling = np.zeros(len(column), bool)
    telling[np.flatnonzero(filled)[:_SAMPLE]] = True
    if not pd.api.types.is_numeric_dtype(column):
        telling |= ~filled
        if not column[telling & filled].str.contains(".", regex=False).any():
            telling |= column.str.startswith("0").to_numpy(bool, na_value=False)
            telling |= column.str.contains(".", regex=False).to_numpy(bool, na_value=False)
    return column[telling]


def _type(table: Table, column: pd.Series, cells: Cells) -> str:
    """What most cells are. The parser then refuses the others, rather than retype the column."""
    title, filled = table.title(column.name), cells.count(cells.filled)
    many = cells.filled.sum() > _FEW

    def fits(which: Any) -> bool:
        return cells.count(which) == filled or (many and 2 * cells.count(which) > filled)

    def categories(cause: str) -> str:
        table.notes.append(Note(f"column {title!r}", f"read as categories, since it has {cause}"))
        return "category"

    numbers = cells.matching(NUMBER)
    if 2 * cells.count(numbers) > filled:
        lettered = cells.matching(r"\pL.*\d.*") & ~numbers
        if lettered.sum() > 2 and 20 * cells.count(lettered) > filled:
            return categories("codes with letters among its numbers")
        padded = cells.matching(CODE).any() and not cells.matching(".*[.,].*").any()
        return categories("leading zeros") if padded else "number"
    seasons = cells.matching(r"\d{4}-(1[3-9]|[2-9]\d|00)").any()  # beside 2012-13, 2010-11 is one
    if 2 * cells.count(cells.matching(USUAL_DATE)) > filled:
        return "date"
    dates = 0 if seasons else max(cells.count(np.isfinite(read_days(cells, o))) for o in ORDERS)
    if 2 * dates > filled:  # many a version or a grade, such as 10-5-20, spells a date by chance
        nearly_all = dates == filled or (many and dates >= 0.95 * filled)
        return "date" if nearly_all else categories("dates beside cells that are none")
    quantities, units = _units(cells)
    unit = units.most_common(1)[0][0] if units else ""
    known = read_cells(pd.Series([unit])).matching(KNOWN_UNIT).all()
    if unit and len(units) == 1 and fits(quantities) and (known or many):
        return "number"
    if fits(np.isfinite(read_seconds(cells))):
        return "time" if cells.matching(r"|([01]?\d|2[0-4]):.*").all() else "duration"
    if len(units) > 1 and fits(quantities) and (known or not unit):
        mixed = f"mixed units: {listing(repr(one) if one else 'none' for one in units)}"
        if not many:
            return categories(mixed)
        problem = f": column {title!r} has {mixed}. Convert them to one, or set data.types."
        table.report(problem, types={title: "category"})
        return "ignore"
    kind = _words(table, column, cells)
    return categories("more words than numbers") if kind == "category" and numbers.any() else kind


def _units(cells: Cells) -> tuple[Any, Counter[str]]:
    """(m,) which cells are quantities, and the rows with each unit. Zero needs none."""
    numbers, units = split_units(cells)
    counted = numbers.filled & ~cells.matching("0")
    rows = pd.Series(np.bincount(cells.codes)[counted]).groupby(np.asarray(units.text)[counted])
    return numbers.filled, Counter(rows.sum().to_dict())


def _words(table: Table, column: pd.Series, cells: Cells) -> str:
    """Prose and file names would make every row a category of its own."""
    distinct, title = cells.text.filter(cells.filled), table.title(column.name)
    sample = distinct[:: max(1, len(distinct) // _SAMPLE)].to_pylist()
    varied = 2 * len(distinct) > cells.count(cells.filled)
    if len(distinct) <= _FEW and not (varied and len(table.header) <= 3):
        return "category"
    if all(PurePath(value).suffix in IMAGE_SUFFIXES for value in sample):
        problem = f"names image files. To learn from them, set data.image={title}."
        table.report(f": column {title!r} {problem}", image=title)
        return "ignore"
    words = np.mean([len(value.split()) + len(_UNSPACED.findall(value)) / 3 for value in sample])
    return (
        "text" if (varied and words >= 3) or (len(distinct) > 300 and words >= 10) else "category"
    )


def _date(table: Table, column: pd.Series, cells: Cells, order: str) -> Feature | None:
    title = table.title(column.name)
    readings = {one: read_days(cells, one) for one in ([order] if order else [None, *ORDERS])}
    counts = {one: cells.count(np.isfinite(days)) for one, days in readings.items()}
    best, *rivals = (one for one in counts if counts[one] == max(counts.values()))
    differ = [one for one in rivals if np.nansum(abs(readings[one] - readings[best])) > 0]
    if best and differ:
        problem = (
            f"could be in the order {listing([best, *differ])}, and no cell tells which. Set "
            f"data.types.{title} to date-{best} or date-{differ[0]}, or write dates as 2024-01-31."
        )
        table.refuse(column, cells.filled[cells.codes], problem, types={title: f"date-{best}"})
        return None
    return Feature(fold(title), "date", order=best)


def _category(table: Table, column: pd.Series) -> Feature:
    title, spellings = table.title(column.name), sorted(as_text(column).unique())
    if is_genotype(spellings):
        return Feature(fold(title), "cased")
    counts = Counter(map(fold, spellings))
    if merged := sorted((text for text in spellings if counts[fold(text)] > 1), key=fold):
        why = "spellings of one category were merged (the type `cased` keeps them apart)"
        table.notes.append(Note(f"{listing(map(repr, merged))} in column {title!r}", why))
    return Feature(fold(title), "category")
