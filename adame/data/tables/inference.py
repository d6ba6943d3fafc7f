"""Decides the type of each feature column from all of its training cells, and says what it did."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from adame.core.arrays import Floats
from adame.data.examples import Note
from adame.data.images.decoding import IMAGE_SUFFIXES
from adame.data.inputs import Images, Inputs
from adame.data.names import UNSPACED, fold, is_genotype, listing
from adame.data.schema import CODE, OR_EMPTY, ORDERED, Columns, Feature, Schema
from adame.data.tables.cells import TEXT, Cells, as_text, plain_numbers, read_cells
from adame.data.tables.features import parse_columns
from adame.data.tables.identifiers import names_quantity, numbers_identify, words_identify
from adame.data.tables.numbers import (
    ABBREVIATIONS,
    KNOWN_UNIT,
    NUMBER,
    NumberReader,
    shown_mark,
    split_units,
)
from adame.data.tables.table import Table
from adame.data.tables.times import ORDERS, USUAL_DATE, dates_of, read_days, read_seconds
from adame.errors import InputError

_FEW = 10  # so few distinct cells serve well as categories, whatever else they might be
_SAMPLE = 1000


def infer_inputs(
    table: Table,
    rows: pd.DataFrame,
    types: Mapping[int, str | None],
    columns: Columns,
    images: Images | None = None,
) -> Inputs:
    """The inputs, with their schema. `types` has each input column's, or None to infer it."""
    features = infer_features(table, rows, types)
    if not features:
        table.check()
        raise InputError(
            f"{table.name}: every feature column is empty, or identifies its rows. Add columns to "
            "learn from."
        )
    numbers = NumberReader(table, columns.decimal, columns.decimal is not None)
    inputs = parse_columns(rows, features, numbers, images)
    schema = Schema(inputs.kind, encoding=columns.encoding or table.encoding, id=columns.id)
    if len(features) < len(types):
        schema = replace(schema, header=tuple(fold(table.title(p)) for p in types))
    if inputs.kind != "table":
        return replace(inputs, schema=replace(schema, column=table.title(next(iter(features)))))
    marks: dict[str, Any] = {"decimal": numbers.mark, "thousands": numbers.thousands}
    return replace(inputs, schema=replace(schema, features=(*features.values(),), **marks))


def infer_features(
    table: Table, rows: pd.DataFrame, types: Mapping[int, str | None]
) -> dict[int, Feature]:
    """By position. Numbers and texts that identify rows stay only if there is nothing else."""
    found = {p: f for p in types if (f := infer_feature(table, rows.get(p), p, types[p]))}
    kept = {p: f for p, f in found.items() if f.identifies != "surely"}
    kept = kept or {p: f for p, f in found.items() if f.type != "category"}
    why = "it identifies rows, so it is no feature unless data.types gives it a type"
    table.notes.extend(Note(f"column {table.title(p)!r}", why) for p in found if p not in kept)
    if {feature.decimal for feature in kept.values()} - {None} == {".", ","}:
        return kept
    return {position: replace(feature, decimal=None) for position, feature in kept.items()}


def infer_feature(table: Table, column: Any, position: int, wanted: str | None) -> Feature | None:
    """None for a column that gives no feature: it is empty, or has a problem."""
    title = table.title(position)
    name, what = fold(title), f"column {title!r}"
    kind, _, order = (wanted or "").removesuffix(OR_EMPTY).partition("-")
    feature = Feature(name, kind, or_empty=OR_EMPTY in (wanted or ""))  # type: ignore[arg-type]
    if kind in ("text", "image", "cased"):
        return feature
    first = next(iter(column.dropna()), None) if column.dtype == object else None
    if isinstance(first, bytes | dict | list | np.ndarray):
        problem = f"holds bytes or lists. If they are images, set data.image={title}."
        table.report(f": {what} {problem} If not, flatten it.", types={title: "ignore"})
        return None
    values = plain_numbers(column)
    if values is not None and kind in ("", "number") and _needs_no_reading(column, values):
        return (
            feature if kind else Feature(name, "number", identifies=numbers_identify(title, values))
        )
    cells = read_cells(column if values is None else _telling(column, values))
    if not (wanted or cells.filled.any()):
        table.notes.append(Note(what, "it has no values"))
        return None
    if abbreviated := values is None and _is_abbreviated(cells):
        cells = cells.respelt(ABBREVIATIONS)
    if not wanted:
        kind = _type(table, column, cells)
        cells = read_cells(column) if values is not None and kind == "category" else cells
        sign: Any = "surely" if words_identify(title, kind, column, cells) else None
        if kind == "number" and not abbreviated:  # nobody writes an id as `66.6M`
            # Stray spaces may be all that keeps the cells from being plain.
            trimmed = pd.Series(cells.text.take(cells.codes), dtype=TEXT)
            whole = plain_numbers(trimmed) if values is None else values
            sign = None if whole is None else numbers_identify(title, whole)
        feature = Feature(name, kind, identifies=sign)  # type: ignore[arg-type]
    if kind in ORDERED and cells.markers:
        table.notes.append(Note(f"{listing(map(repr, cells.markers))} in {what}", "read as empty"))
    if kind == "number":
        numbers, units = _units(cells) if values is None else (cells, Counter())
        unit = max(units, key=units.__getitem__, default="") or None
        return replace(feature, unit=unit, decimal=shown_mark(numbers), abbreviated=abbreviated)
    if kind == "date":
        return _date(table, column, feature, order)
    if kind == "category" and not feature.identifies:
        return _category(table, column, feature)
    return feature if kind != "ignore" else None


def _needs_no_reading(column: pd.Series, values: Floats) -> bool:
    """Whether it is stored as numbers, of which there are some, and none long enough for a code."""
    return column.dtype.kind in "iuf" and 0 <= np.nan_to_num(abs(values), nan=-1).max() < 1e15


def _telling(column: pd.Series, values: Floats) -> pd.Series:
    """Of plain numbers, a sample and each kind of gap are enough to decide the type."""
    filled = np.flatnonzero(~np.isnan(values))
    drawn = np.random.default_rng(0).choice(filled, min(len(filled), _SAMPLE), replace=False)
    return pd.concat([column.iloc[drawn], column[np.isnan(values)].drop_duplicates()])


def _is_abbreviated(cells: Cells) -> bool:
    """As `168k` beside `6.4M` or `950`. One letter throughout may be a unit, as of metres."""
    k, m, b = (cells.matching(rf".{{0,20}}{suffix}.{{0,4}}").sum() for suffix in ABBREVIATIONS)
    if cells.filled.sum() <= _FEW or not (k or (m and b)):
        return False
    numbers, units = _units(cells.respelt(ABBREVIATIONS))
    return len(units) == 1 and bool(k < numbers.filled.sum())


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
        if cells.matching(".*[.,].*").any():
            return "number"
        if 50 * cells.count(cells.matching(CODE)) > filled:  # fewer are slips
            return categories("leading zeros")
        if cells.matching(r"\d{16,}").sum() > 1 and not names_quantity(title):
            return categories("codes of 16 digits or more")
        return "number"
    seasons = cells.matching(r"\d{4}-(1[3-9]|[2-9]\d|00)").any()  # beside 2012-13, 2010-11 is one
    if 2 * cells.count(cells.matching(USUAL_DATE)) > filled:
        return "date"
    spelt = dates_of(cells)
    dates = 0 if seasons else max(cells.count(np.isfinite(read_days(spelt, o))) for o in ORDERS)
    if 2 * dates > filled:  # many a version or a grade, such as 10-5-20, spells a date by chance
        nearly_all = dates == filled or (many and dates >= 0.95 * filled)
        return "date" if nearly_all else categories("dates beside cells that are none")
    amounts, units = _units(cells)
    quantities, unit = amounts.filled, max(units, key=units.__getitem__, default="")
    known = read_cells(pd.Series([unit])).matching(KNOWN_UNIT).all()
    if unit and len(units) == 1 and fits(quantities) and (known or many):
        return "number"
    timed = np.isfinite(read_seconds(cells))
    if fits(timed) and not (
        fits(quantities) and (quantities & ~timed & ~cells.matching("0")).any()
    ):
        return "time" if cells.matching(r"|([01]?\d|2[0-4]):.*").all() else "duration"
    if len(units) > 1 and fits(quantities) and (known or not unit):
        mixed = f"mixed units: {listing(repr(name) if name else 'none' for name in units)}"
        if not many:
            return categories(mixed)
        problem = f": column {title!r} has {mixed}. Convert them to one, or empty the rarer ones."
        table.report(problem, types={title: f"number{OR_EMPTY}"})
        return "ignore"
    kind = _words(table, column, cells)
    return categories("more words than numbers") if kind == "category" and numbers.any() else kind


def _units(cells: Cells) -> tuple[Cells, Counter[str]]:
    """The number in each quantity, and the rows with each unit. Zero needs none."""
    numbers, units = split_units(cells)
    counted = numbers.filled & ~cells.matching("0")
    rows = pd.Series(np.bincount(cells.codes)[counted]).groupby(np.asarray(units.text)[counted])
    return numbers, Counter(rows.sum().to_dict())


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
    words = np.mean([len(s.split()) + len(re.findall(f"[{UNSPACED}]", s)) / 3 for s in sample])
    is_prose = (varied and words >= 3) or (len(distinct) > 300 and words >= 10)
    return "text" if is_prose else "category"


def _date(table: Table, column: pd.Series, feature: Feature, order: str) -> Feature | None:
    title, cells = table.title(column.name), dates_of(read_cells(as_text(column)))
    best = order or None
    days = read_days(cells, best)
    if not order and np.isnan(days[cells.filled]).any():
        readings = {None: days} | {name: read_days(cells, name) for name in ORDERS}
        counts = {name: cells.count(np.isfinite(read)) for name, read in readings.items()}
        best, *rivals = (name for name in counts if counts[name] == max(counts.values()))
        days = readings[best]
        if best and (differ := [name for name in rivals if np.nansum(abs(readings[name] - days))]):
            problem = (
                f"could be in the order {listing([best, *differ])}, and no cell tells which. Set "
                f"data.types.{title} to date-{best} or date-{differ[0]}, or write 2024-01-31."
            )
            table.refuse(column, cells.filled[cells.codes], problem, types={title: f"date-{best}"})
            return None
    known = np.isfinite(days)
    offsets = np.unique(((days - read_days(cells, best, None))[known] * 1440).round())
    one_zone = len(offsets) and offsets.all() and np.ptp(offsets) <= 60  # with its summer time
    timed = len(np.unique((days[known] % 1).round(6))) > 1
    return replace(feature, order=best, offset=int(offsets[0]) if one_zone else 0, timed=timed)


def _category(table: Table, column: pd.Series, feature: Feature) -> Feature:
    title, spellings = table.title(column.name), sorted(as_text(column).unique())
    if is_genotype(spellings):
        return replace(feature, type="cased")
    counts = Counter(map(fold, spellings))
    if merged := sorted((text for text in spellings if counts[fold(text)] > 1), key=fold):
        why = "spellings of one category were merged (the type `cased` keeps them apart)"
        table.notes.append(Note(f"{listing(map(repr, merged))} in column {title!r}", why))
    return feature
