"""Decides the type of each feature column of a training table, and says what it changed."""

from collections import Counter
from pathlib import PurePath

import numpy as np
import pandas as pd

from adame.data.examples import Note
from adame.data.images.decoding import IMAGE_SUFFIXES
from adame.data.inputs import Features
from adame.data.names import fold, listing
from adame.data.tables.cells import Cells, as_text, decimal_mark, read_cells
from adame.data.tables.columns import Columns
from adame.data.tables.features import parse_features, refuse_cells
from adame.data.tables.roles import Roles
from adame.data.tables.schema import CODE, Feature, FeatureType
from adame.data.tables.table import Table
from adame.errors import InputError

_DIGITS = "-?[0-9][0-9., ]*"
_QUANTITY = f"-?[$€£¥] ?{_DIGITS}|{_DIGITS}(?:[%$€£¥]| [a-z°/]{{1,5}}|[kcm]?[gml])"
_FEW_CATEGORIES = 10


def infer_features(
    table: Table, rows: pd.DataFrame, roles: Roles, columns: Columns
) -> tuple[Features, list[Note]]:
    if columns.decimal not in (None, ".", ","):
        raise InputError(f'data.decimal is {columns.decimal!r}. It must be "." or ",".')
    features, cells, notes = {}, {}, []
    for position in roles.inputs:
        name, column = table.title(position), rows[position]
        table.find(name)  # refuses a name that is there twice
        _refuse_nested(table, column)
        found = read_cells(column)
        if position in roles.categorical:
            kind: FeatureType = "category"
        elif not found.filled.any():
            notes.append(Note(f"column {name!r}", "it has no values"))
            continue
        else:
            kind = _type(found)
            if kind == "category":
                _refuse_other_inputs(table, column, found, len(roles.inputs))
            notes += _type_notes(name, kind, found)
        if kind in ("number", "date"):
            cells[position] = found
        else:
            notes += _merge_notes(name, column)
        features[position] = Feature(fold(name), kind)
    if not features:
        raise InputError(f"{table.name}: every feature column is empty. Export the data again.")
    decimal = columns.decimal or decimal_mark(cells.values())
    return parse_features(table, rows, features, cells, decimal), notes


def _type(cells: Cells) -> FeatureType:
    """What most cells are. The parser then refuses the others, rather than retype the column."""
    half = cells.filled.sum() / 2
    if cells.like_dates().sum() > half:
        return "date"
    if cells.like_numbers().sum() <= half:
        return "category"
    padded = cells.matching(CODE).any() and not cells.matching(".*[.,].*").any()
    return "category" if padded else "number"


def _type_notes(name: str, kind: FeatureType, cells: Cells) -> list[Note]:
    what, notes = f"column {name!r}", []
    if kind == "date":
        notes.append(Note(what, "its dates were read as days since 1970"))
    if kind != "category" and cells.markers:
        notes.append(Note(f"{listing(map(repr, cells.markers))} in {what}", "read as empty"))
    if kind == "category" and cells.like_numbers().any():
        cause = "leading zeros" if cells.matching(CODE).any() else "more words than numbers"
        notes.append(Note(what, f"read as categories, since it has {cause}"))
    return notes


def _merge_notes(name: str, column: pd.Series) -> list[Note]:
    spellings = sorted(as_text(column).unique())
    counts = Counter(map(fold, spellings))
    merged = sorted((text for text in spellings if counts[fold(text)] > 1), key=fold)
    what = f"{listing(map(repr, merged))} in column {name!r}"
    return [Note(what, "spellings of one category were merged")] if merged else []


def _refuse_nested(table: Table, column: pd.Series) -> None:
    first = next(iter(column.dropna()), None)
    if isinstance(first, bytes | dict | list | np.ndarray):
        name = table.title(column.name)
        raise InputError(
            f"{table.name}: column {name!r} holds bytes or lists, not single values. If they are "
            f"images, set data.image={name}. If not, flatten it or list it in data.ignore."
        )


def _refuse_other_inputs(table: Table, column: pd.Series, cells: Cells, features: int) -> None:
    """Prose, file names and quantities would make every row a category of its own."""
    name, values = table.title(column.name), cells.text[cells.text != ""]
    if values.nunique() <= _FEW_CATEGORIES and features > 1:
        return
    otherwise = "Otherwise list it in data.categorical or data.ignore."
    sample = values[:: max(1, len(values) // 500)].tolist()
    if all(PurePath(value).suffix in IMAGE_SUFFIXES for value in sample):
        raise InputError(
            f"{table.name}: column {name!r} names image files. To learn from the images, set "
            f"data.image={name}. {otherwise}"
        )
    words = np.mean([len(value.split()) for value in sample])
    if 2 * len(set(sample)) > len(sample) and words >= (3 if features == 1 else 10):
        raise InputError(
            f"{table.name}: column {name!r} holds free text. To learn from the text, set "
            f"data.text={name}. {otherwise}"
        )
    quantities = cells.matching(_QUANTITY)
    if 2 * quantities.sum() > len(values):
        problem = f"is a number with a unit. To use the number, remove the unit. {otherwise}"
        refuse_cells(table, column, quantities, problem)
