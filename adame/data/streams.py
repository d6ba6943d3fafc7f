"""Reads unlabelled inputs for a trained model, in batches and in the order given."""

import io
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from PIL import Image

from adame.data.images.decoding import (
    IMAGE_SUFFIXES,
    array_image,
    as_rgb,
    check_images,
    unreadable_error,
)
from adame.data.images.sequences import cell_image
from adame.data.inputs import Features, Inputs, make_images
from adame.data.names import listing
from adame.data.readers.margins import only_inputs
from adame.data.schema import Feature, Schema
from adame.data.selection import take_inputs
from adame.data.sources.image_folders import list_images
from adame.data.sources.joining import open_tables
from adame.data.sources.locations import exists, is_folder
from adame.data.sources.table_files import find_tables
from adame.data.tables.cells import as_text
from adame.data.tables.features import parse_columns
from adame.data.tables.frames import as_frame, frame_table, is_arrow
from adame.data.tables.numbers import NumberReader
from adame.data.tables.table import Table
from adame.errors import InputError

_ROWS_AT_ONCE = 8192  # cells are parsed a column at a time, which is slow on a few rows

Warn: TypeAlias = Callable[[str], None]
NamedImage: TypeAlias = tuple[str, bytes | Path]
log_warning: Warn = logging.getLogger("adame").warning


@dataclass(frozen=True, eq=False)
class InputBatch:
    names: list[str]
    """For each input, its file's path, or else its number among the inputs, from 1.

    With several tables, the number starts again in each, and follows its name: `oslo.csv:1`.
    """
    inputs: Inputs
    carried: Mapping[str, list[str]]
    """The cells of the schema's id and domain columns, where the input has them."""


def stream_inputs(
    source: object, schema: Schema, batch: int, warn: Warn = log_warning
) -> Iterator[InputBatch]:
    """Read `source` as the training data was read, at most `batch` inputs at a time.

    `source` is the path of a table, a folder or pattern of tables, an image, or a folder or archive
    of images; a data frame; or a list or array of rows, of texts, or of images as paths, bytes,
    PIL images or arrays. The empty rows and footers of a file are passed over, but every row of a
    table in memory is an input.
    Images are not decoded here, since that can cost more than the model: see `refuse_unreadable`.
    `warn` is told of what a table's reader passed over, and of categories that are new.
    """
    if batch < 1:
        raise InputError(f"The batch size is {batch}. It must be at least 1.")
    if schema.kind == "image":
        return _image_batches(source, schema, batch, warn)
    tables = _tables(source, schema)
    warned: set[str] = set()  # of new categories, once for each column
    return (
        replace(part, names=[prefix + name for name in part.names]) if prefix else part
        for prefix, table in tables
        for part in _table_batches(table, schema, batch, warn, warned)
    )


def _tables(source: object, schema: Schema) -> Iterator[tuple[str, Table]]:
    """Each table of `source`, with what the names of its inputs begin with."""
    if isinstance(source, Table):
        return iter([("", source)])
    wanted = [feature.name for feature in schema.columns]
    if not isinstance(source, str | os.PathLike):
        first = source[0] if isinstance(source, np.ndarray | list) and len(source) else ()
        is_whole = schema.header and np.asarray(first, object).shape == (len(schema.header),)
        return iter([("", frame_table(as_frame(source, schema.header if is_whole else wanted)))])
    path = Path(source)
    if isinstance(source, str) and schema.kind == "text" and not (source and exists(path)):
        raise InputError(f"There is no file {source[:200]!r}. To give a text, put it in a list.")
    files = find_tables(path)
    if files is None and (is_folder(path) or path.suffix.lower() in IMAGE_SUFFIXES):
        raise InputError(
            f"{path} is not a table. This model needs one with: {listing(wanted, 40)}."
        )
    prefixes = [f"{name}:" for name in files.names] if files else [""]
    tables = open_tables(files or path, wanted, schema.encoding, schema.domain)
    inputs = (only_inputs(table, _locate(table, schema)) for table in tables)
    return zip(prefixes, inputs, strict=True)


def _locate(table: Table, schema: Schema) -> dict[int, Feature]:
    found, missing = {}, []
    for feature in schema.columns:
        other = feature.frame_name if schema.kind == "table" else schema.kind
        if positions := table.positions(feature.name) or table.positions(other):
            found[positions[0]] = feature
        else:
            missing.append(repr(feature.name))
    if missing:
        raise InputError(
            f"{table.name} lacks columns that the model needs: {listing(missing, 40)}. "
            f"Add or rename them. It has: {listing(map(repr, table.header), 40)}."
        )
    return found


def _carried(table: Table, schema: Schema) -> dict[str, int]:
    names = filter(None, (schema.id, *schema.domain))
    return {name: found[0] for name in names if (found := table.positions(name))}


def _table_batches(
    table: Table, schema: Schema, batch: int, warn: Warn, warned: set[str]
) -> Iterator[InputBatch]:
    features, done = _locate(table, schema), 0
    carried = _carried(table, schema)
    # Decimal commas are what semicolons are for, so such a file has to show its own mark.
    foreign = table.usual_decimal is None and schema.decimal == "." and not schema.thousands
    numbers = NumberReader(table, None if foreign else schema.decimal, schema.thousands)
    heavy = any(feature.type in ("text", "image") for feature in features.values())
    for chunk in table.select(
        [*features, *carried.values()], batch * max(1, 0 if heavy else _ROWS_AT_ONCE // batch)
    ):
        parsed = parse_columns(chunk, features, numbers)
        table.check()
        for position, feature in features.items():
            if feature.known and feature.name not in warned:
                assert isinstance(parsed, Features)
                if problem := _new_categories(parsed.frame[feature.name], feature):
                    warn(f"{table.name}, column {table.title(position)!r}: {problem}")
                    warned.add(feature.name)
        for rows in np.split(np.arange(len(parsed)), range(batch, len(parsed), batch)):
            cells = {name: as_text(chunk[at].iloc[rows]).tolist() for name, at in carried.items()}
            inputs = parsed if len(rows) == len(parsed) else take_inputs(parsed, rows)
            yield InputBatch(list(map(str, (done + 1 + rows).tolist())), inputs, cells)
        done += len(parsed)
    _warn_of_notes(table, warn)


def _warn_of_notes(table: Table, warn: Warn) -> None:
    for skipped in table.notes:
        warn(f"{table.name}, {skipped.what}: {skipped.why}.")


def _new_categories(cells: pd.Series, feature: Feature) -> str | None:
    new = sorted(cell for cell in set(cells.tolist()) - {*feature.known} if isinstance(cell, str))
    if not new:
        return None
    zeros = " A spreadsheet may have dropped leading zeros." if feature.type == "code" else ""
    return (
        f"training did not see {listing(repr(name[:40]) for name in new)} often enough, so such a "
        f"cell counts as none of {listing(map(repr, feature.known))}. Check the spelling.{zeros}"
    )


def _image_batches(source: object, schema: Schema, batch: int, warn: Warn) -> Iterator[InputBatch]:
    for images, carried in _image_groups(source, schema, batch, warn):
        names, items = [name for name, _ in images], [item for _, item in images]
        try:
            inputs = make_images(items)
        except (OSError, ValueError):
            refuse_unreadable(names, items, source)
            raise
        yield InputBatch(names, inputs, carried)


def _image_groups(
    source: object, schema: Schema, batch: int, warn: Warn
) -> Iterator[tuple[list[NamedImage], dict[str, list[str]]]]:
    """At most `batch` images at a time, with the cells that a table carries beside them."""
    if (images := _loose_images(source)) is not None:
        while group := list(islice(images, batch)):
            yield group, {}
        return
    for _, table in _tables(source, schema):
        (position,), carried, done = _locate(table, schema), _carried(table, schema), 0
        for chunk in table.chunks([position, *carried.values()], batch):
            group = list(_named_cells(chunk[position], table.folder, done + 1))
            yield group, {name: as_text(chunk[at]).tolist() for name, at in carried.items()}
            done += len(chunk)
        _warn_of_notes(table, warn)


def refuse_unreadable(names: Sequence[str], items: Sequence[bytes | Path], source: object) -> None:
    """Name each image of a batch that does not decode, once a model has met one."""
    labels = [f"input {name}" if name.isdigit() else name for name in names]
    if faults := list(check_images(items, labels)[1].values()):
        where = source if isinstance(source, str | os.PathLike) else "The input"
        raise unreadable_error(where, faults, "Replace or remove them.", len(faults))


def _loose_images(source: object) -> Iterator[NamedImage] | None:
    """The images of a source that is no table."""
    if isinstance(source, pd.DataFrame | Table) or is_arrow(source):
        return None
    if not isinstance(source, str | os.PathLike):
        return _named_cells(_image_list(source), Path())
    path = Path(source)
    if files := find_tables(path):
        are_images = all(Path(name).suffix.lower() in IMAGE_SUFFIXES for name in files.names)
        return _named_cells(files.names, files.folder) if are_images else None
    if is_folder(path):
        folder = list_images(path)
        everything = range(len(folder.files))
        return zip(folder.names(everything), folder.items(everything), strict=True)
    return _named_cells([path], Path()) if path.suffix.lower() in IMAGE_SUFFIXES else None


def _image_list(source: object) -> Iterable[object]:
    if isinstance(source, np.ndarray) and source.dtype.kind in "buif":
        is_one = source.ndim < 3 or (source.ndim == 3 and source.shape[-1] in (1, 3, 4))
        return [source] if is_one else source
    if isinstance(source, bytes | bytearray | Image.Image):
        return [source]
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise InputError(f"Cannot predict from a {type(source).__name__}. Give a list of images.")
    return source


def _named_cells(cells: Iterable[object], folder: Path, first: int = 1) -> Iterator[NamedImage]:
    for number, cell in enumerate(cells, first):
        if isinstance(cell, Image.Image) or getattr(cell, "ndim", 0) > 0:
            picture = cell if isinstance(cell, Image.Image) else array_image(np.asarray(cell))
            encoded = io.BytesIO()
            as_rgb(picture).save(encoded, "PPM")  # lossless, and quick since it is not compressed
            yield str(number), encoded.getvalue()
        else:
            name = str(cell) if isinstance(cell, str | os.PathLike) else ""
            yield name or str(number), cell_image(cell, folder)
