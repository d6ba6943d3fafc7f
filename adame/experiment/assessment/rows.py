"""Opens the rows to assess, and reads single columns and a sample of them.

Each reading is one pass in chunks, and keeps a few bytes for each row. The models are given the
same `Table`, so that their answers line up with these columns.
"""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import union_categoricals

from adame.core.arrays import Ints
from adame.data.inputs import Features
from adame.data.limits import MAX_DOMAINS
from adame.data.names import listing
from adame.data.readers.margins import only_inputs
from adame.data.schema import Feature, Schema
from adame.data.sources.image_folders import list_images, place_images
from adame.data.sources.joining import join_tables, open_tables
from adame.data.sources.locations import is_folder
from adame.data.sources.table_files import find_tables
from adame.data.tables.cells import as_text
from adame.data.tables.features import parse_columns
from adame.data.tables.frames import as_frame, frame_table, numbered
from adame.data.tables.inference import infer_feature
from adame.data.tables.numbers import NumberReader
from adame.data.tables.table import Table
from adame.errors import InputError

IMAGE = "image"

_ROWS_AT_ONCE, _IMAGES_AT_ONCE = 8192, 256
_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 2_000_000


@dataclass(frozen=True, eq=False)
class Sample:
    table: Table
    rows: Ints
    """The place of each of its rows among all."""

    def parsed(
        self, known: Sequence[Feature], left_out: Collection[str]
    ) -> tuple[pd.DataFrame, list[Feature]]:
        """Its columns under their titles, but for ids and those `left_out`. Unfit cells are empty.

        A column is read as the last of the `known` features says, or else as it looks.
        """
        table = replace(self.table, problems=[], notes=[])
        located, features = _located(table, known), {}
        skipped = {position for name in left_out for position in table.positions(name)}
        cells = table.read(range(len(table.header)))
        for position in sorted({*cells} - skipped):
            feature = located.get(position) or infer_feature(table, cells[position], position, None)
            if feature and feature.identifies != "surely":
                features[position] = replace(feature, name=table.title(position))
        read = parse_columns(cells, features, NumberReader(table, None, True)) if features else None
        frame = read.frame if isinstance(read, Features) else pd.DataFrame(index=range(len(cells)))
        return frame, list(features.values())


@dataclass(frozen=True, eq=False)
class Sheet:
    table: Table
    images: frozenset[int]
    """The columns of images, which are too large to keep."""

    @property
    def parts(self) -> Sequence[Table]:
        """One table for each file."""
        return self.table.parts or [self.table]

    def position(self, name: str, option: str) -> int:
        if not (found := self.table.positions(name)):
            columns = listing(map(repr, self.table.header), 40)
            raise InputError(
                f"{self.table.name} has no column {name!r}. Give {option} one of these: {columns}."
            )
        return found[0]

    def chunks(self, positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        return self.table.select(sorted(set(positions)), self._size)

    def names(self, positions: Sequence[int]) -> tuple[int, dict[int, pd.Series]]:
        """The number of rows, and those of the columns that have few enough distinct cells.

        Each is categorical text, and has the row numbers as its index.
        """
        kept: dict[int, list[pd.Categorical]] = {position: [] for position in positions}
        seen: dict[int, set[str]] = {position: set() for position in positions}
        numbers = []
        for chunk in self.chunks(positions or [0]):
            numbers.append(chunk.index)
            for position in list(kept):
                codes, cells = as_text(chunk[position]).factorize()
                kept[position].append(pd.Categorical.from_codes(codes, cells))
                seen[position].update(cells.tolist())
                if len(seen[position]) > MAX_DOMAINS:
                    del kept[position]
        if not numbers:
            raise InputError(f"{self.table.name} has a header but no rows. Export the data again.")
        self.table.check()
        index = numbers[0].append(numbers[1:])
        columns = {p: pd.Series(union_categoricals(kept[p]), index, name=p) for p in kept}
        return len(index), columns

    def values(
        self, readers: Mapping[int, Callable[[pd.Series], NDArray[Any]]]
    ) -> dict[int, NDArray[Any]]:
        """(n,) what each column's reader makes of its cells."""
        found: dict[int, list[NDArray[Any]]] = {position: [] for position in readers}
        for chunk in self.chunks(list(readers)) if readers else ():
            for position, read in readers.items():
                found[position].append(read(chunk[position]))
            self.table.check()
        return {position: np.concatenate(parts) for position, parts in found.items()}

    def sample(self, count: int) -> Sample:
        """Drawn evenly from the `count` rows, with the columns that every file has."""
        table = self.table
        positions = [
            position
            for position, name in enumerate(table.header)
            if table.is_named(position) and position == table.positions(name)[0]
            if position not in self.images and all(part.positions(name) for part in self.parts)
        ]
        size = min(count, _SAMPLE_ROWS, _SAMPLE_CELLS // max(len(positions), 1))
        rows = np.sort(np.random.default_rng(0).choice(count, size, replace=False))
        parts, done = [], 0
        for chunk in table.chunks(positions, self._size):
            first, last = rows.searchsorted([done, done + len(chunk)])
            parts.append(chunk.iloc[rows[first:last] - done])
            done += len(chunk)
        cells = pd.concat(parts).set_axis([table.header[p] for p in positions], axis="columns")
        drawn = replace(frame_table(cells, table.name), usual_decimal=table.usual_decimal)
        return Sample(drawn, rows)

    @property
    def _size(self) -> int:
        return _IMAGES_AT_ONCE if self.images else _ROWS_AT_ONCE


def open_sheet(
    data: object, schemas: Sequence[Schema], keys: Sequence[str], others: Sequence[str]
) -> Sheet:
    """`keys` name the label and the domain, and `others` any more columns that are looked for."""
    features = [feature for schema in schemas for feature in schema.columns]
    wanted = [*(feature.name for feature in features), *keys, *others]
    if not isinstance(data, str | os.PathLike):
        table = frame_table(as_frame(data, wanted), "The data")
    elif (files := find_tables(path := Path(data).expanduser())) is None and is_folder(path):
        table = _folder_table(path)
    else:
        encoding = next((schema.encoding for schema in schemas if schema.encoding), None)
        opened = open_tables(files or path, wanted, encoding, keys)
        tables = [only_inputs(table, _located(table, features)) for table in opened]
        table = join_tables(str(path), files, tables) if files else tables[0]
    images = [feature.name for feature in features if feature.type == IMAGE] + [IMAGE]
    return Sheet(table, frozenset(p for name in images for p in table.positions(name)))


def _located(table: Table, features: Sequence[Feature]) -> dict[int, Feature]:
    return {p: feature for feature in features for p in table.positions(feature.name)}


def _folder_table(path: Path) -> Table:
    """Images under DOMAIN/CLASS/, as a table. An archive's are read only when asked for."""
    folder = list_images(path)
    places, notes = place_images(folder)
    placed, known = list(places), pd.DataFrame(places.values()).iloc[:, 1:]

    def chunks(positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        for start in range(0, len(placed), size):
            items = list(folder.items(placed[start : start + size])) if 2 in positions else None
            cells = known.iloc[start : start + size].assign(image=items)
            yield numbered(cells.iloc[:, list(positions)], positions, start)

    return Table(str(path), ("domain", "label", IMAGE), chunks, notes=folder.notes + notes)
