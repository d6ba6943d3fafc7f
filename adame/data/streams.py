"""Reads unlabelled inputs for a trained model, in batches and in the order given."""

import io
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from PIL import Image

from adame.data.images.checking import IMAGES_AT_ONCE, cell_image, check_images, unreadable_error
from adame.data.images.decoding import IMAGE_SUFFIXES, array_image, as_rgb
from adame.data.images.folders import list_images
from adame.data.inputs import Features, Inputs, make_images
from adame.data.names import listing
from adame.data.selection import take_inputs
from adame.data.tables.cells import as_text
from adame.data.tables.features import parse_columns
from adame.data.tables.formats import as_frame, frame_table, is_arrow, is_folder, open_table
from adame.data.tables.numbers import NumberReader
from adame.data.tables.schema import Feature, Schema
from adame.data.tables.table import Table
from adame.errors import InputError

_ROWS_AT_ONCE = 8192  # cells are parsed a column at a time, which is slow on a few rows

Warn: TypeAlias = Callable[[str], None]
log_warning: Warn = logging.getLogger("adame").warning


@dataclass(frozen=True, eq=False)
class Batch:
    names: list[str]
    """For each input, its file's path, or else its number among the inputs, from 1."""
    inputs: Inputs
    carried: Mapping[str, list[str]]
    """The cells of the schema's id and domain columns, where the input has them."""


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


def _table(source: object, schema: Schema) -> Table:
    wanted = [feature.name for feature in schema.columns]
    if not isinstance(source, str | os.PathLike):
        return frame_table(as_frame(source, wanted))
    path = Path(source)
    if isinstance(source, str) and schema.kind == "text" and not os.access(path, os.F_OK):
        raise InputError(f"There is no file {source[:200]!r}. To give a text, put it in a list.")
    if is_folder(path) or path.suffix.lower() in IMAGE_SUFFIXES:
        raise InputError(
            f"{path} is not a table. This model needs one with: {listing(wanted, 40)}."
        )
    return open_table(path, wanted, schema.encoding)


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


def _table_batches(table: Table, schema: Schema, batch: int, warn: Warn) -> Iterator[Batch]:
    features, done = _locate(table, schema), 0
    listed = {position: feature for position, feature in features.items() if feature.known}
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
        for position, feature in list(listed.items()):
            assert isinstance(parsed, Features)
            if problem := _new_categories(parsed.frame[feature.name], feature):
                warn(f"{table.name}, column {table.title(position)!r}: {problem}")
                del listed[position]  # once for each column
        for rows in np.split(np.arange(len(parsed)), range(batch, len(parsed), batch)):
            own = {name: as_text(chunk[at].iloc[rows]).tolist() for name, at in carried.items()}
            yield Batch(list(map(str, (done + 1 + rows).tolist())), take_inputs(parsed, rows), own)
        done += len(parsed)
    for skipped in table.notes:
        warn(f"{table.name}, {skipped.what}: {skipped.why}.")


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
    images, cells = _named_images(source, schema), _beside_images(source, schema, batch)
    while part := list(islice(images, batch)):
        names, items = [name for name, _ in part], [item for _, item in part]
        try:
            inputs = make_images(items)
        except (OSError, ValueError):
            refuse_unreadable(names, items, source)
            raise
        yield Batch(names, inputs, next(cells, {}))


def _beside_images(source: object, schema: Schema, batch: int) -> Iterator[dict[str, list[str]]]:
    if isinstance(source, str | os.PathLike | pd.DataFrame):
        with suppress(InputError):  # it is a folder or an image
            table = _table(source, schema)
            carried = _carried(table, schema)
            for chunk in table.chunks(list(carried.values()), batch) if carried else ():
                yield {name: as_text(chunk[at]).tolist() for name, at in carried.items()}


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
    elif not (isinstance(source, pd.DataFrame) or is_arrow(source)):
        return _named_cells(_image_list(source), Path())
    table = _table(source, schema)
    (position,) = _locate(table, schema)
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
