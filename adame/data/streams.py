"""Reads unlabelled inputs for a trained model, in batches and in the order given."""

import io
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from PIL import Image

from adame.data.images.checking import IMAGES_AT_ONCE, cell_image, check_images, unreadable_error
from adame.data.images.decoding import IMAGE_SUFFIXES, array_image, as_rgb
from adame.data.images.folders import list_images
from adame.data.inputs import Features, Images, Inputs
from adame.data.names import column_key, listing
from adame.data.tables.cells import decimal_mark, read_cells
from adame.data.tables.features import parse_features, parse_texts
from adame.data.tables.formats import is_folder, open_table
from adame.data.tables.schema import Feature, Schema
from adame.data.tables.table import Table, frame_table
from adame.errors import InputError
from adame.hashing import digest_bytes, digest_file

_ROWS_AT_ONCE = 8192  # cells are parsed a column at a time, which is slow on a few rows

Warn: TypeAlias = Callable[[str], None]
log_warning: Warn = logging.getLogger("adame").warning


@dataclass(frozen=True, eq=False)
class Batch:
    names: list[str]
    """For each input, its file's path, or else its number among the inputs, from 1."""
    inputs: Inputs


def stream_inputs(
    source: object, schema: Schema, batch: int, warn: Warn = log_warning
) -> Iterator[Batch]:
    """Read `source` as the training data was read, at most `batch` inputs at a time.

    `source` is the path of a table, an image, or a folder or archive of images; a data frame; or
    a list or array of rows, of texts, or of images as paths, bytes, PIL images or arrays.
    Images are not decoded here, since that can cost more than the model: see `refuse_unreadable`.
    `warn` is told of what a table's reader passed over, and of categories that are new.
    """
    if batch < 1:
        raise InputError(f"The batch size is {batch}. It must be at least 1.")
    if schema.kind == "image":
        return _image_batches(source, schema, batch)
    return _table_batches(_table(source, schema), schema, batch, warn)


def _table_batches(table: Table, schema: Schema, batch: int, warn: Warn) -> Iterator[Batch]:
    if schema.kind == "text":
        yield from _text_batches(table, schema, batch)
    else:
        yield from _feature_batches(table, schema, batch, warn)
    for skipped in table.notes:
        warn(f"{table.name}, {skipped.what}: {skipped.why}.")


def _wanted(schema: Schema) -> list[str]:
    return [feature.name for feature in schema.features] or [schema.column or schema.kind]


def _table(source: object, schema: Schema) -> Table:
    wanted = _wanted(schema)
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if isinstance(source, str) and schema.kind == "text" and not os.access(path, os.F_OK):
            raise InputError(
                f"There is no file {source[:200]!r}. To give a text, put it in a list."
            )
        if is_folder(path) or path.suffix.lower() in IMAGE_SUFFIXES:
            raise InputError(
                f"{path} is not a table. This model needs one with: {listing(wanted, 40)}."
            )
        return open_table(path, wanted, schema.encoding)
    if isinstance(source, pd.DataFrame):
        return frame_table(source)
    if isinstance(source, pd.Series) and schema.kind == "table" and _names_cells(source, wanted):
        source = source.to_dict()
    if isinstance(source, Mapping):
        one_row = not all(map(pd.api.types.is_list_like, source.values()))
        return frame_table(pd.DataFrame([source] if one_row else source, dtype=object))
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise InputError(f"Cannot predict from a {type(source).__name__}. Give a table or a list.")
    rows = source if isinstance(source, np.ndarray) else list(source)
    if not len(rows):
        return frame_table(pd.DataFrame(columns=wanted))
    if all(isinstance(row, Mapping) for row in rows):
        return frame_table(pd.DataFrame(rows))
    for number, row in enumerate(rows, 1):
        shape = np.asarray(row, dtype=object).shape or (1,)
        if shape != (len(wanted),):
            raise InputError(
                f"Input {number} has the shape {shape}, but the model needs a row of these "
                f"{len(wanted)}, in order: {listing(wanted, 40)}. A data frame is matched by name."
            )
    return frame_table(pd.DataFrame(rows, columns=wanted))


def _names_cells(series: pd.Series, wanted: Sequence[str]) -> bool:
    """Whether it is one row of a data frame, and not a column."""
    return not set(map(column_key, wanted)).isdisjoint(column_key(str(key)) for key in series.index)


def _positions(table: Table, schema: Schema) -> list[int]:
    found = {name: table.find(name) for name in _wanted(schema)}
    if schema.kind != "table" and None in found.values() and table.positions(schema.kind):
        found = {schema.kind: table.find(schema.kind)}
    if missing := [name for name, position in found.items() if position is None]:
        raise InputError(
            f"{table.name} lacks columns that the model needs: {listing(map(repr, missing), 40)}. "
            f"Add or rename them. It has: {listing(map(repr, table.header), 40)}."
        )
    return [position for position in found.values() if position is not None]


def _numbers(done: int, count: int) -> list[str]:
    return [str(number) for number in range(done + 1, done + count + 1)]


def _text_batches(table: Table, schema: Schema, batch: int) -> Iterator[Batch]:
    (position,), done = _positions(table, schema), 0
    for chunk in table.chunks([position], batch):
        yield Batch(_numbers(done, len(chunk)), parse_texts(table, chunk[position]))
        done += len(chunk)


def _feature_batches(table: Table, schema: Schema, batch: int, warn: Warn) -> Iterator[Batch]:
    # A frame that was parsed before holds its dates as numbers.
    expected = tuple(
        Feature(feature.frame_name, "number")
        if feature.type == "date" and table.positions(feature.frame_name)
        else feature
        for feature in schema.features
    )
    positions = _positions(table, replace(schema, features=expected))
    features = dict(zip(positions, expected, strict=True))
    numeric = [p for p, feature in features.items() if feature.type in ("number", "date")]
    listed = {position: feature for position, feature in features.items() if feature.known}
    decimal, done = None, 0
    for chunk in table.chunks(list(features), batch * max(1, _ROWS_AT_ONCE // batch)):
        cells = {position: read_cells(chunk[position]) for position in numeric}
        decimal = decimal or decimal_mark(cells.values())
        parsed = parse_features(table, chunk, features, cells, decimal or schema.decimal)
        for position, feature in list(listed.items()):
            if problem := _new_categories(parsed.frame[feature.frame_name], feature):
                warn(f"{table.name}, column {table.title(position)!r}: {problem}")
                del listed[position]  # once for each column
        for start in range(0, len(parsed), batch):
            rows = slice(start, start + batch)
            part = Features(parsed.digests[rows], parsed.frame[rows].reset_index(drop=True))
            yield Batch(_numbers(done, len(part)), part)
            done += len(part)


def _new_categories(cells: pd.Series, feature: Feature) -> str | None:
    new = sorted(set(cells.dropna()).difference(feature.known))
    if not new:
        return None
    zeros = " A spreadsheet may have dropped leading zeros." if feature.type == "code" else ""
    return (
        f"training did not see {listing(repr(one[:40]) for one in new)}, so such a cell counts as "
        f"none of {listing(map(repr, feature.known))}. Check the spelling.{zeros}"
    )


def _image_batches(source: object, schema: Schema, batch: int) -> Iterator[Batch]:
    images = _named_images(source, schema)
    while part := list(islice(images, batch)):
        names, items = [name for name, _ in part], [item for _, item in part]
        try:
            digests = [digest_bytes(i) if isinstance(i, bytes) else digest_file(i) for i in items]
        except (OSError, ValueError):
            refuse_unreadable(names, items, source)
            raise
        yield Batch(names, Images(np.array(digests, dtype="S32"), items))


def refuse_unreadable(names: Sequence[str], items: Sequence[bytes | Path], source: object) -> None:
    """Name each image of a batch that does not decode, once a model has met one."""
    labels = [f"input {name}" if name.isdigit() else name for name in names]
    if faults := list(check_images(items, labels)[1].values()):
        where = source if isinstance(source, str | os.PathLike) else "The input"
        raise unreadable_error(where, faults, "Replace or remove them.", len(faults))


def _named_images(source: object, schema: Schema) -> Iterator[tuple[str, bytes | Path]]:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if is_folder(path):
            folder = list_images(path)
            everything = range(len(folder.files))
            return zip(folder.names(everything), folder.items(everything), strict=True)
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return _named_cells([path], Path())
    elif not isinstance(source, pd.DataFrame):
        return _named_cells(_image_list(source), Path())
    table = _table(source, schema)
    (position,) = _positions(table, schema)
    chunks = table.chunks([position], IMAGES_AT_ONCE)
    return _named_cells(chain.from_iterable(chunk[position] for chunk in chunks), table.folder)


def _image_list(source: object) -> Iterable[object]:
    if isinstance(source, np.ndarray) and source.dtype.kind in "buif":
        is_one = source.ndim < 3 or (source.ndim == 3 and source.shape[-1] in (1, 3, 4))
        return [source] if is_one else source
    if isinstance(source, bytes | bytearray | Image.Image):
        return [source]
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise InputError(f"Cannot predict from a {type(source).__name__}. Give a list of images.")
    return source


def _named_cells(cells: Iterable[object], folder: Path) -> Iterator[tuple[str, bytes | Path]]:
    for number, cell in enumerate(cells, 1):
        if isinstance(cell, Image.Image) or getattr(cell, "ndim", 0) > 0:
            picture = cell if isinstance(cell, Image.Image) else array_image(np.asarray(cell))
            encoded = io.BytesIO()
            as_rgb(picture).save(encoded, "PPM")  # lossless, and quick since it is not compressed
            yield str(number), encoded.getvalue()
        else:
            name = str(cell) if isinstance(cell, str | os.PathLike) else ""
            yield name or str(number), cell_image(cell, folder)
