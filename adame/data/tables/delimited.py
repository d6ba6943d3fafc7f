"""CSV, TSV and xlsx files as people save them: finds the header, and passes over blank rows."""

import codecs
import csv
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from adame.data.examples import Note
from adame.data.limits import MAX_TEXT_CHARS
from adame.data.names import column_key, listing
from adame.data.tables.cells import TEXT, cell_text
from adame.data.tables.table import Table
from adame.errors import InputError

Row: TypeAlias = Sequence[Any]
Rows: TypeAlias = Callable[[], Iterator[Row]]

_HEADER_ROWS = 100  # how far down the header may be
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def csv_table(path: Path, wanted: Collection[str], encoding: str | None) -> Table:
    """The header is the row that names most of `wanted`. `encoding` is for files not in Unicode."""
    notes = []
    codec = _unicode_codec(path) or encoding
    if codec is None:
        codec = "cp1252"
        why = "not UTF-8, so read as Windows-1252; if names look wrong, set data.encoding"
        notes.append(Note(f"the encoding of {path.name}", why))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARS))

    def fit(delimiter: str) -> tuple[int, int, int]:
        top = list(islice(_csv_rows(path, codec, delimiter=delimiter), _HEADER_ROWS))
        start, rank = _find_header(top, wanted)
        return *rank, sum(len(row) == len(top[start]) for row in top)

    delimiter = max(",;\t|", key=fit)
    rows = partial(_csv_rows, path, codec, delimiter=delimiter, strict=True)
    if delimiter == "\t" and not _parses(rows):  # many programs write TSV with no quoting at all
        rows = partial(rows, quoting=csv.QUOTE_NONE)
    header, chunks = _below_header(str(path), rows, wanted, TEXT, notes)
    decimal = None if delimiter == ";" else "."
    return Table(str(path), header, chunks, path.absolute().parent, decimal, notes)


def xlsx_table(path: Path, wanted: Collection[str]) -> Table:
    """The one sheet whose header names most of `wanted`."""
    with _workbook(path) as book:
        ranks = {
            sheet.title: _find_header(list(islice(_sheet_rows(sheet), _HEADER_ROWS)), wanted)[1]
            for sheet in book.worksheets
        }
    title = max(ranks, key=ranks.__getitem__)
    rivals = [name for name, rank in ranks.items() if rank[0] == ranks[title][0] > 0]
    if len(rivals) > 1:
        raise InputError(
            f"{path} has data in several sheets: {listing(map(repr, rivals))}. "
            "Join them into one sheet, or save the one that you mean as its own file."
        )

    def rows() -> Iterator[Row]:
        with _workbook(path) as book:
            yield from _sheet_rows(book[title])

    notes = [
        Note(f"sheet {name!r}", f"the data is in sheet {title!r}")
        for name, rank in ranks.items()
        if name != title and rank[1]
    ]
    header, chunks = _below_header(str(path), rows, wanted, object, notes)
    return Table(str(path), header, chunks, path.absolute().parent, notes=notes)


def _unicode_codec(path: Path) -> str | None:
    # Statistical detectors take short UTF-8 and Windows-1252 files for each other.
    with path.open("rb") as file:
        head = file.read(64)
    for mark, codec in _BOMS.items():
        if head.startswith(mark):
            return codec
    if head.count(0) > len(head) // 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        with path.open(encoding="utf-8") as text:
            while text.read(1 << 20):
                pass
    except UnicodeDecodeError:
        return None
    return "utf-8"


def _csv_rows(path: Path, codec: str, **dialect: Any) -> Iterator[Row]:
    done = 0
    try:
        with path.open(encoding=codec, newline="") as file:
            for row in csv.reader(file, skipinitialspace=True, **dialect):
                yield row
                done += 1
    except LookupError:
        raise InputError(f"data.encoding: {codec!r} is no encoding. Try one like cp1251.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not text in {codec}. Save it as UTF-8, or set data.encoding."
        ) from None
    except csv.Error as error:
        if not dialect.get("strict"):
            return  # a trial of a delimiter, which may be the wrong one
        problem = (
            f"a cell is over the limit of {MAX_TEXT_CHARS:,} characters. Shorten it, or close "
            "its quote"
            if "field limit" in str(error)
            else 'a quote is not closed where its cell ends. Write a quote inside a cell as ""'
        )
        raise InputError(f"{path}, row {done + 1}: {problem}.") from error


def _parses(rows: Rows) -> bool:
    try:
        return all(row is not None for row in rows())
    except InputError:
        return False


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl  # slow to import, and few files need it

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which play no part here
            book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        with closing(book):
            yield book
    except (zipfile.BadZipFile, zlib.error, KeyError, OSError, SyntaxError, ValueError) as error:
        raise InputError(
            f"{path} is not a whole xlsx workbook ({error}). Save it again, with no password."
        ) from error


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some writers state too small a size, which would cut rows off
    width = 0
    for cells in sheet.iter_rows():
        width = max(width, len(cells))
        yield [_shown(cell) for cell in cells] + [""] * (width - len(cells))


def _shown(cell: Any) -> object:
    """The cell's value, with the leading zeros that a format such as `000` displays."""
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else cell.value


def _find_header(top: Sequence[Row], wanted: Collection[str]) -> tuple[int, tuple[int, int]]:
    """The header's index in `top`, with how many wanted names and how many names it has."""
    keys = set(map(column_key, wanted))
    ranks = []
    for row in top:
        names = [name for cell in row if (name := column_key(cell_text(cell)[:1000]))]
        ranks.append((len(keys.intersection(names)), len(names)))
    best = max(ranks, default=(0, 0))
    if best[0] == 0 and ranks:  # for the message that lists the columns: the first that is no title
        return next((i, rank) for i, rank in enumerate(ranks) if 2 * rank[1] >= best[1])
    return ranks.index(best) if ranks else 0, best


def _is_blank(row: Iterable[object]) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in row)


def _below_header(
    name: str, rows: Rows, wanted: Collection[str], dtype: object, notes: list[Note]
) -> tuple[tuple[str, ...], Callable[[Sequence[int], int], Iterator[pd.DataFrame]]]:
    top = list(islice(rows(), _HEADER_ROWS))
    start, (_, named) = _find_header(top, wanted)
    if not named:
        raise InputError(f"{name} is empty. Export the data again.")
    header = [cell_text(cell) for cell in top[start]]
    while not header[-1].strip():
        header.pop()
    if above := [number for number, row in enumerate(top[:start], 1) if not _is_blank(row)]:
        notes.append(Note(f"row {listing(above)}", "above the header"))

    def body() -> Iterator[tuple[int, Row]]:
        passed: dict[str, list[int]] = {}
        width = len(header)
        for number, row in islice(enumerate(rows(), 1), start + 1, None):
            # In a table of one column, `""` is an input that needs its row of output.
            if (_is_blank(row) and not width == len(row) == 1) or row == ["```"]:
                passed.setdefault("blank", []).append(number)
            elif width > 1 and row[:width] == header:
                passed.setdefault("repeats the header", []).append(number)
            elif len(row) < width or not _is_blank(row[width:]):
                raise InputError(
                    f"{name}, row {number}: the header has {width} cells and this row has "
                    f"{len(row)}. Name every column, and give the row one cell for each or remove "
                    "it. In a CSV file, a cell that holds the separator needs quotes."
                )
            else:
                yield number, row
        notes.extend(Note(f"row {listing(found)}", why) for why, found in passed.items())

    def chunks(positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        remaining = body()
        while part := list(islice(remaining, size)):
            cells = {position: [row[position] for _, row in part] for position in positions}
            yield pd.DataFrame(cells, index=[number for number, _ in part], dtype=dtype)

    return tuple(header), chunks
