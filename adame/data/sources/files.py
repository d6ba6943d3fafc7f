"""Reads a user's labelled data, a table or a folder of images, as `Examples`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from adame.arrays import Ints
from adame.data.examples import Examples, Note
from adame.data.images.checking import ParquetImages, cell_image, check_images, unreadable_error
from adame.data.images.folders import list_images, place_images
from adame.data.inputs import Images, Inputs, Kind
from adame.data.limits import MAX_CLASSES, MAX_DOMAINS
from adame.data.names import encode_names, fold, split_name, tidy
from adame.data.streams import Batch, stream_inputs
from adame.data.tables.cells import NO_CATEGORY, as_text
from adame.data.tables.column_types import infer_features
from adame.data.tables.columns import Columns
from adame.data.tables.features import parse_texts, refuse_cells
from adame.data.tables.formats import is_folder, is_parquet, open_table
from adame.data.tables.roles import assign_roles
from adame.data.tables.table import Table
from adame.errors import InputError

__all__ = ["Batch", "Columns", "detect_kind", "read_examples", "stream_inputs"]


@dataclass(frozen=True)
class _Annotations:
    """All that is known of each row, apart from its input. An empty group or split is none."""

    labels: list[str]
    domains: list[str]
    groups: list[str]
    splits: list[str]

    def take(self, rows: Sequence[int]) -> "_Annotations":
        return _Annotations(*([cells[row] for row in rows] for cells in vars(self).values()))


def detect_kind(path: Path, columns: Columns) -> Kind:
    """What the data holds, from a table's header alone."""
    return "image" if is_folder(path) else assign_roles(_open(path, columns), columns).kind


def read_examples(path: Path, columns: Columns, skip_unreadable: bool = False) -> Examples:
    """Read and check all of the data. `Examples.skipped` says what was left out or changed."""
    if is_folder(path):
        return _read_folder(path, skip_unreadable)
    table = _open(path, columns)
    roles = assign_roles(table, columns)
    stays_on_disk = roles.kind == "image" and is_parquet(path)
    described = [p for p in (roles.label, roles.domain, roles.group, roles.split) if p is not None]
    rows = table.read(described if stays_on_disk else [*described, *roles.inputs])
    blank = [""] * len(rows)
    known = _Annotations(
        labels=_names(table, rows[roles.label], "label"),
        domains=_names(table, rows[roles.domain], "domain"),
        groups=blank if roles.group is None else list(map(tidy, as_text(rows[roles.group]))),
        splits=blank if roles.split is None else _splits(table, rows[roles.split]),
    )
    _check_limits(path, known)
    notes = [*table.notes, *roles.notes]
    position = roles.inputs[0]

    if roles.kind == "table":
        features, changes = infer_features(table, rows, roles, columns)
        return _examples(features, known, notes + changes)
    if roles.kind == "text":
        return _examples(parse_texts(table, rows[position]), known, notes)

    def images(kept: Sequence[int]) -> Sequence[bytes | Path]:
        if stays_on_disk:
            return ParquetImages(path, table.header[position], np.array(kept))
        return [cell_image(cell, table.folder) for cell in rows[position].iloc[list(kept)]]

    names = [f"row {row}" for row in rows.index]
    return _image_examples(path, images, names, known, notes, skip_unreadable)


def _open(path: Path, columns: Columns) -> Table:
    named = (columns.text or "text", columns.image or "image", *columns.categorical)
    return open_table(path, (columns.label, columns.domain, *named), columns.encoding)


def _read_folder(path: Path, skip_unreadable: bool) -> Examples:
    folder = list_images(path)
    places, notes = place_images(folder)
    known = _Annotations(
        labels=[place.label for place in places.values()],
        domains=[place.domain for place in places.values()],
        groups=[""] * len(places),
        splits=[place.split for place in places.values()],
    )
    _check_limits(path, known)
    placed = list(places)

    def images(kept: Sequence[int]) -> Sequence[bytes | Path]:
        return folder.items([placed[row] for row in kept])

    names = folder.names(placed)
    return _image_examples(path, images, names, known, folder.notes + notes, skip_unreadable)


def _image_examples(
    path: Path,
    images: Callable[[Sequence[int]], Sequence[bytes | Path]],
    names: Sequence[str],
    known: _Annotations,
    notes: list[Note],
    skip_unreadable: bool,
) -> Examples:
    digests, faults = check_images(images(range(len(names))), names)
    if not digests:
        advice = "That is all of them. Paths in a table start from the table's own folder."
        raise unreadable_error(path, list(faults.values()), advice, most=5)
    if faults and not skip_unreadable:
        advice = "Replace or remove them, or set data.skip_unreadable=true to go on without them."
        raise unreadable_error(path, list(faults.values()), advice, most=len(faults))
    kept = [row for row in range(len(names)) if row not in faults]
    inputs = Images(np.array(digests, dtype="S32"), images(kept))
    return _examples(inputs, known.take(kept), [*notes, *faults.values()])


def _examples(inputs: Inputs, known: _Annotations, notes: list[Note]) -> Examples:
    labels, class_names, class_notes = encode_names(known.labels, "label")
    domains, domain_names, domain_notes = encode_names(known.domains, "domain")
    return Examples(
        inputs=inputs,
        labels=labels,
        domains=domains,
        groups=_groups(known.groups),
        splits=np.array(known.splits, dtype=np.str_),
        class_names=class_names,
        domain_names=domain_names,
        skipped=(*notes, *class_notes, *domain_notes),
    )


def _names(table: Table, column: pd.Series, role: str) -> list[str]:
    text = as_text(column)
    empty = text.isin([cell for cell in text.unique() if fold(cell) in NO_CATEGORY])
    problem = f"is no {role}, and every row needs one. Fill it in, or remove the row."
    refuse_cells(table, column, empty.to_numpy(dtype=bool), problem)
    return list(text.tolist())


def _splits(table: Table, column: pd.Series) -> list[str]:
    text = as_text(column)
    names = {cell: split_name(cell) if tidy(cell) else "" for cell in text.unique()}
    unknown = text.isin([cell for cell, name in names.items() if name is None])
    problem = (
        "is not train, val or test. Correct it. If the column is not the split, list it in "
        "data.categorical or data.ignore."
    )
    refuse_cells(table, column, unknown.to_numpy(dtype=bool), problem)
    return [names[cell] or "" for cell in text.tolist()]


def _groups(cells: Sequence[str]) -> Ints:
    """(n,) numbered as they first appear. A row with no group is a group of its own."""
    numbers: dict[str | int, int] = {}
    groups = [numbers.setdefault(cell or row, len(numbers)) for row, cell in enumerate(cells)]
    return np.array(groups, dtype=np.int64)


def _check_limits(path: Path, known: _Annotations) -> None:
    for cells, limit, plural, key in (
        (known.labels, MAX_CLASSES, "classes", "data.label"),
        (known.domains, MAX_DOMAINS, "domains", "data.domain"),
    ):
        count = len({fold(cell) for cell in set(cells)})
        if count > limit:
            raise InputError(
                f"{path} has {count:,} {plural}, over the limit of {limit:,}. Check that {key} "
                f"names the right column, or merge rare {plural}."
            )
