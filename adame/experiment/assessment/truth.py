"""What is known of each assessed row: its label, domain, group, weight and time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from adame.core.arrays import Bools, Floats, Ints
from adame.data.copies import group_column
from adame.data.limits import MANY_NUMBERS, MAX_CLASSES, MAX_DOMAINS
from adame.data.names import encode_names, fold, listing, tidy
from adame.data.schema import CATEGORIES, ONE_DOMAIN, Feature
from adame.data.streams import Warn
from adame.data.tables.cells import NO_CATEGORY, as_text, read_cells
from adame.data.tables.chronology import read_times
from adame.data.tables.inference import infer_feature
from adame.data.tables.numbers import NUMBER, NumberReader, split_units
from adame.data.tables.table import Table
from adame.errors import InputError
from adame.experiment.assessment.rows import Sheet
from adame.model.names import JOINER

NO_COLUMN = "none"
NO_CLASS = -1
_AS_GOOD = {"0": "false", "1": "true", "false": "0", "true": "1"}
_NEEDED = "and every row needs one. Fill it in, or remove the row."

Named: TypeAlias = Mapping[int, pd.Series]
"""By position, the columns that `Sheet.names` kept."""


@dataclass(frozen=True)
class Places:
    """Positions in the table's header."""

    label: int | None
    domains: tuple[int, ...]
    group: int | None
    weight: int | None
    time: int | None


def wanted_columns(given: Mapping[str, Any], params: Mapping[str, Any]) -> dict[str, list[str]]:
    """For each role, the columns that were `given`, or else those of the model's project."""
    usual = {"label": "label", "domain": "domain", "group": "group"}
    wanted = {}
    for role, names in given.items():
        names = names or params.get(f"data.{role}") or usual.get(role) or ()
        names = [names] if isinstance(names, str) else list(names)
        wanted[role] = [name for name in names if name.lower() != NO_COLUMN]
    return wanted


def find_places(
    sheet: Sheet, wanted: Mapping[str, list[str]], required: Sequence[str], warn: Warn
) -> Places:
    """A column that the table lacks is left out, unless its role is `required`."""
    found: dict[str, list[int]] = {}
    for role, names in wanted.items():
        if role in required or all(map(sheet.table.positions, names)):
            found[role] = [sheet.position(name, f"--{role}") for name in names]
        elif names != ["group"]:
            warn(
                f"{sheet.table.name} has no column {listing(map(repr, names))}, so the rows have "
                f"no {role}. Name its column with --{role}, or give `--{role} {NO_COLUMN}`."
            )
    label, group, weight, time = (
        next(iter(found.get(role, ())), None) for role in ("label", "group", "weight", "time")
    )
    return Places(label, tuple(found.get("domain", ())), group, weight, time)


def without_empty_label(
    table: Table, places: Places, named: Named, required: Sequence[str], warn: Warn
) -> Places:
    """Rows often come with the column in which their labels will arrive."""
    label = places.label
    if label is None or label not in named or "label" in required:
        return places
    if not _empty_cells(named[label]).all():
        return places
    warn(f"{table.name}, column {table.title(label)!r} is empty, so the rows have no label.")
    return replace(places, label=None)


def read_numbers(
    sheet: Sheet, places: Places, count: int, is_regression: bool, decimal: str | None
) -> tuple[Floats | None, Floats | None, Ints]:
    """In one pass, (n,) each: a regression's labels, the weights and the groups."""
    table, label = sheet.table, places.label if is_regression else None
    readers: dict[int | None, Any] = {
        label: number_reader(table, "label", decimal),
        places.weight: number_reader(table, "weight", decimal, (0, np.inf)),
        places.group: _group_hashes,
    }
    found: dict[Any, Any] = sheet.values({p: read for p, read in readers.items() if p is not None})
    groups = np.arange(count)
    if places.group is not None:
        groups = np.unique(found.pop(places.group), return_inverse=True)[1]
    return found.get(label), found.get(places.weight), groups.astype(np.int32)


def read_domains(
    table: Table, named: Named, positions: Sequence[int], count: int
) -> tuple[Ints, tuple[str, ...]]:
    """(n,) indices, and the names that they index."""
    codes, spellings = np.zeros(count, np.int32), np.array([ONE_DOMAIN], object)
    for number, position in enumerate(positions):
        if position not in named:
            raise _too_many(table, position, MAX_DOMAINS, "domains", "Check --domain.")
        cells = filled(table, named[position], "domain").array
        width = len(cells.categories)
        codes, pairs = pd.factorize(codes.astype(np.int64) * width + cells.codes)
        added = cells.categories.to_numpy(object)[pairs % width]
        spellings = spellings[pairs // width] + JOINER + added if number else added
    domains, names, _ = encode_names(pd.Series(pd.Categorical(spellings).take(codes)), "domain")
    return domains.astype(np.int32), names


def read_classes(
    table: Table, named: Named, position: int, known: Sequence[str]
) -> tuple[Ints, tuple[str, ...]]:
    """Each row's class (n,), among the models' `known` classes, or else the column's own."""
    if position not in named or len(named[position].cat.categories) > MAX_CLASSES:
        fix = "Check --label. If it is a number to predict, give --task regression."
        raise _too_many(table, position, MAX_CLASSES, "classes", fix)
    column = filled(table, named[position], "label")
    classes = tuple(known) or encode_names(column, "label")[1]
    labels = class_indices(column, classes)
    refuse_unknown(table, column, labels, classes)
    return labels, classes


def class_indices(column: pd.Series, classes: Sequence[str]) -> Ints:
    """(n,) or `NO_CLASS`. An exact name comes first, and then any that differs only in spelling."""
    exact = {name: index for index, name in enumerate(classes)}
    loose = {fold(name): index for name, index in exact.items()}
    loose = {_AS_GOOD[name]: loose[name] for name in loose.keys() & _AS_GOOD} | loose
    found = [exact.get(tidy(c), loose.get(fold(c), NO_CLASS)) for c in column.cat.categories]
    indices: Ints = np.array(found, np.int32)[column.array.codes]
    return indices


def refuse_unknown(table: Table, column: pd.Series, indices: Ints, classes: Sequence[str]) -> None:
    if (unknown := indices == NO_CLASS).any():
        cells = sorted(repr(cell[:40]) for cell in column[unknown].unique())
        others = f" The unknown ones are {listing(cells)}." * (len(cells) > 1)
        problem = f"is none of the classes {listing(map(repr, classes), 20)}.{others}"
        table.refuse(column, unknown, f"{problem} Correct it, or remove the row.")
        table.check()


def _empty_cells(column: pd.Series) -> Bools:
    empty = np.array([fold(cell) in NO_CATEGORY for cell in column.cat.categories])
    return np.asarray(empty[column.array.codes], bool)


def filled(table: Table, column: pd.Series, role: str) -> pd.Series:
    table.refuse(column, _empty_cells(column), f"is no {role}, {_NEEDED}")
    table.check()
    return column


def are_numbers(named: Named, position: int, whole: bool = False) -> bool:
    """Cells too varied to be kept are taken for fractions. Many may have units or a few slips."""
    if position not in named:
        return not whole
    cells = read_cells(named[position].cat.categories.to_series())
    if len(cells.text) > MANY_NUMBERS and not whole:
        return bool(split_units(cells)[0].filled.mean() > 0.9)
    return bool(cells.matching(r"|[-+]?\d+([.,]0*)?" if whole else f"|{NUMBER}").all())


def number_reader(
    table: Table, role: str, decimal: str | None, limits: tuple[float, float] = (-np.inf, np.inf)
) -> Callable[[pd.Series], Floats]:
    """Reads the chunks of one column, whose every cell must be a number within `limits`."""
    reader = NumberReader(table, decimal, decimal is not None, "Correct it, or remove the row.")
    features: dict[int, Feature] = {}

    def read(column: pd.Series) -> Floats:
        if not features:  # the first cells show any unit
            found = infer_feature(table, column, column.name, "number")
            features[column.name] = replace(found or Feature(role, "number"), decimal=None)
        values = reader.read(column.to_frame(), features)[column.name]
        table.check()
        table.refuse(
            column, ~((limits[0] <= values) & (values <= limits[1])), f"is no {role}, {_NEEDED}"
        )
        table.check()
        return values

    return read


def _group_hashes(column: pd.Series) -> NDArray[np.uint64]:
    """Of a chunk. A row with no group is its own."""
    cells = as_text(column).str.strip().to_numpy(object)
    numbers = pd.util.hash_array(column.index.to_numpy())
    return np.asarray(np.where(cells == "", numbers, pd.util.hash_array(cells)))


def people_column(
    table: Table, places: Places, frame: pd.DataFrame, features: Sequence[Feature]
) -> str | None:
    """The column of `frame` that ties near copies together, which training takes for the group."""
    taken = {table.title(at) for at in (*places.domains, places.time) if at is not None}
    names = [f.name for f in features if f.type in ("number", *CATEGORIES) and f.name not in taken]
    return group_column(frame, names)


def times_of(
    sheet: Sheet, named: Named, position: int, features: Sequence[Feature]
) -> tuple[Floats, bool]:
    """(n,) each row's time, and whether these are dates."""
    table, title = sheet.table, sheet.table.title(position)
    # A chunk may be too short to tell 01/02 from 02/01, so the sample's `features` decide.
    kind = next((f"date-{f.order}" for f in features if f.name == title and f.order), None)
    whole = [named[position]] if position in named else None
    parts, are_dates = [], False
    for cells in whole or (chunk[position] for chunk in sheet.chunks([position])):
        codes = cells.factorize(use_na_sentinel=False)[0]  # in order of first appearance
        times, are_dates = read_times(table, cells.drop_duplicates(), kind)
        parts.append(times[codes])
    return np.concatenate(parts), are_dates


def _too_many(table: Table, position: int, limit: int, plural: str, fix: str) -> InputError:
    column = f"{table.name}, column {table.title(position)!r}"
    return InputError(f"{column} has more {plural} than the limit of {limit:,}. {fix}")
