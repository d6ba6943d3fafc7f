"""Opens the tables at a path, and reads those of a folder or a pattern as one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from adame.data.examples import Note
from adame.data.names import column_key, listing
from adame.data.readers.formats import open_table
from adame.data.readers.margins import below_extra_headers
from adame.data.sources.locations import is_folder
from adame.data.sources.table_files import TableFiles, partitions, short_name, splits
from adame.data.tables.cells import TEXT
from adame.data.tables.table import FILE_COLUMN, ROWS_PER_PART, Table


def open_tables(
    source: Path | TableFiles, wanted: Collection[str], encoding: str | None, keys: Collection[str]
) -> Iterator[Table]:
    """One table for each file, with the columns that its path gives.

    `wanted` are the names by which a header is known. `keys` are the columns that describe an
    example and are no features, such as its label and domain. The file's name is a column only
    if it is one of them, so it never becomes a feature.
    """
    files = (
        source if isinstance(source, TableFiles) else TableFiles(source.parent, [source.name], [])
    )
    given_splits = splits(files.names)
    for position, name in enumerate(files.names):
        is_folder(path := files.folder / name)  # which refuses a file that cannot be read
        columns = partitions(name)
        if FILE_COLUMN in map(column_key, keys):
            columns.setdefault(FILE_COLUMN, short_name(name))
        if given_splits:
            columns.setdefault("split", given_splits[position])
        table = below_extra_headers(open_table(path, wanted, encoding), keys)
        yield _with_columns(table, columns)


def _with_columns(table: Table, columns: Mapping[str, str]) -> Table:
    """Add columns that hold one value each, unless the file has columns of those names."""
    new = {name: value for name, value in columns.items() if not table.positions(name)}
    values = dict(enumerate(new.values(), len(table.header)))

    def chunks(positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        stored = [position for position in positions if position not in values]
        for chunk in table.chunks(stored or [0], size):
            added = {at: pd.Series(value, chunk.index, TEXT) for at, value in values.items()}
            yield pd.concat([chunk, pd.DataFrame(added)], axis="columns")[list(positions)]

    header = (*table.header, *new)
    return replace(table, header=header, chunks=chunks, from_path=tuple(new)) if new else table


def join_tables(name: str, files: TableFiles, tables: Sequence[Table]) -> Table:
    """The rows of all, in order. Columns are matched by name, and every file must have them."""
    parts = tuple(
        replace(table, name=file) for file, table in zip(files.names, tables, strict=True)
    )
    titles: dict[str, str] = {}
    for part in parts:
        for position in filter(part.is_named, range(len(part.header))):
            titles.setdefault(column_key(part.header[position]), part.header[position])
    marks, encodings = {part.usual_decimal for part in parts}, {part.encoding for part in parts}

    def chunks(positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        names = [joined.title(position) for position in positions]
        _check_columns(joined, names)
        for number, (part, table) in enumerate(zip(parts, tables, strict=True)):
            there = [table.positions(name)[0] for name in names]
            for chunk in table.select(there, size):
                cells = chunk[there].set_axis(list(positions), axis="columns")
                if len(marks) > 1 and table.usual_decimal is None:
                    cells = cells.apply(_with_decimal_points)
                yield cells.set_axis(cells.index + number * ROWS_PER_PART)
            table.check()
            joined.notes.extend(Note(f"{part.name}, {note.what}", note.why) for note in part.notes)
            part.notes.clear()

    joined = Table(
        name,
        tuple(titles.values()),
        chunks,
        parts=parts,
        usual_decimal="." if "." in marks else None,
        encoding=encodings.pop() if len(encodings) == 1 else None,
        notes=[Note(listing(files.others, 20), "not read as a table")] if files.others else [],
    )
    return joined


def _check_columns(joined: Table, names: Sequence[str]) -> None:
    before = len(joined.problems)
    for name in names:
        if lacking := [part.name for part in joined.parts if not part.positions(name)]:
            joined.report(
                f": the column {name!r} is missing from {listing(lacking)}. Add it there, leave "
                "it out with data.ignore, or give a pattern that matches only the other files.",
                types={name: "ignore"},
            )
    if len(joined.problems) > before:
        joined.check()


def _with_decimal_points(column: pd.Series) -> pd.Series:
    """Respell a column that clearly has decimal commas, since other files have decimal points."""
    numbers = column.str.fullmatch(r"\s*[-+]?(\d+|\d{1,3}(\.\d{3})+)(,\d+)?\s*").fillna(False)
    shown = column[numbers].str.contains(r",(?:\d{1,2}|\d{4,})\s*$").any()
    if not shown or column[~numbers].str.contains(r"\d").any():
        return column
    return column.mask(numbers, column.str.replace(".", "").str.replace(",", "."))
