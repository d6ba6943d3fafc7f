"""A sheet of cells as people lay it out: finds the header, and the rows that hold data."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from adame.data.examples import Note
from adame.data.limits import MAX_COLUMNS
from adame.data.names import column_key, listing
from adame.data.tables.cells import cell_text
from adame.data.tables.table import Table
from adame.errors import InputError

Row: TypeAlias = Sequence[Any]
Rows: TypeAlias = Callable[[], Iterator[Row]]

_HEADER_ROWS = 100  # how far down the header may be
_FENCE = "```"  # around a table that was copied from a chat or a wiki


class Header(NamedTuple):
    wanted: int
    """How many of the wanted names the row has."""
    names: int
    position: int


def find_header(path: Path, rows: Iterable[Row], wanted: Collection[str]) -> Header:
    """The first of the top rows that names most of `wanted`."""
    keys, found = set(map(column_key, wanted)), []
    for position, row in enumerate(islice(rows, _HEADER_ROWS)):
        if len(row) > MAX_COLUMNS:
            raise InputError(f"{path} has more columns than the limit of {MAX_COLUMNS:,}.")
        names = [name for cell in row if (name := column_key(cell_text(cell)[:1000]))]
        found.append(Header(len(keys.intersection(names)), len(names), position))
    best = max(found, key=lambda row: (row.wanted, row.names), default=Header(0, 0, 0))
    if best.wanted:
        return best
    # The message that lists the columns needs the first row that is no title.
    return next((row for row in found if 2 * row.names >= best.names), best)


def _filled(row: Row) -> int:
    return sum(not isinstance(cell, str) or bool(cell.strip()) for cell in row)


def below_header(
    path: Path,
    rows: Rows,
    wanted: Collection[str],
    frame: Callable[[Iterator[Row], int], pd.DataFrame],
    blocks: Callable[[int, int, int], Iterable[pd.DataFrame | None]] | None = None,
) -> Table:
    """`frame` makes a data frame from whole rows and their width.

    `blocks(skip, width, size)` is a quicker way to the same rows, with None where it gives up.
    """
    _, named, start = find_header(path, rows(), wanted)
    top = list(islice(rows(), start + 1))
    if not named:
        raise InputError(f"{path} is empty. Export the data again.")
    header = [cell_text(cell) for cell in top[start]]
    while not header[-1].strip():
        header.pop()
    notes, width = [], len(header)
    if above := [number for number, row in enumerate(top[:start], 1) if _filled(row)]:
        notes.append(Note(f"row {listing(above)}", "above the header"))

    def body(skip: int, numbers: list[int]) -> Iterator[Row]:
        """The rows of data. Each one's number is appended to `numbers`."""
        passed: dict[str, list[int]] = {}
        held: list[tuple[int, Row]] = []  # lone cells, which are a footer if no data follows
        after_blank = False
        for number, row in islice(enumerate(rows(), 1), skip, None):
            usual = len(row) == width and not (held or after_blank) and row[0] != header[0]
            if usual and (str(row[0]).strip() not in ("", _FENCE) or _filled(row) > 1):
                numbers.append(number)
                yield row
            # In a table of one column, `""` is an input that needs its row of output.
            elif (not _filled(row) and not width == len(row) == 1) or row == [_FENCE]:
                passed.setdefault("blank", []).append(number)
                after_blank = True
            elif width > 1 and row[:width] == header:
                passed.setdefault("repeats the header", []).append(number)
            elif width > 2 and _filled(row) == 1 and (after_blank or len(row) == 1):
                held.append((number, row))
            else:
                for kept in (*held, (number, row)):
                    numbers.append(kept[0])
                    yield whole(*kept)
                held, after_blank = [], False
        passed["a footer"] = [number for number, _ in held]
        notes.extend(Note(f"row {listing(found)}", why) for why, found in passed.items() if found)

    def whole(number: int, row: Row) -> Row:
        if len(row) < width or _filled(row[width:]):
            raise InputError(
                f"{path}, row {number}: the header has {width} cells and this row has "
                f"{len(row)}. Name every column, and give the row one cell for each or remove "
                "it. In a CSV file, a cell that holds the separator needs quotes."
            )
        return row[:width]

    def all_data(cells: pd.DataFrame) -> bool:
        doubtful = cells[cells[0].str.strip().isin(("", _FENCE, header[0].strip()))]
        return all(_filled(row) > 1 and row != header for row in doubtful.to_numpy().tolist())

    def chunks(positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        done = start + 1
        for block in blocks(done, width, size) if blocks else [None]:
            if block is None or not all_data(block):
                break
            yield block[list(positions)].set_axis(np.arange(len(block)) + done + 1)
            done += len(block)
        else:
            return
        numbers: list[int] = []
        remaining = body(done, numbers)
        while len(cells := frame(islice(remaining, size), width)):
            yield cells[list(positions)].set_axis(np.array(numbers))
            numbers.clear()

    return Table(str(path), tuple(header), chunks, path, notes=notes)
