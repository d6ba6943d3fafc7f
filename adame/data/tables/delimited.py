"""CSV files and workbooks as people save them: finds the header, and the rows that hold data."""

import codecs
import csv
import gzip
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeAlias

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa

from adame.data.examples import Note
from adame.data.limits import MAX_TEXT_CHARS
from adame.data.names import column_key, listing
from adame.data.tables.cells import TEXT, cell_text
from adame.data.tables.table import Table
from adame.errors import InputError

Row: TypeAlias = Sequence[Any]
Rows: TypeAlias = Callable[[], Iterator[Row]]

_HEADER_ROWS = 100  # how far down the header may be
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# A table has too few words to tell apart the code pages of one script, so each has only one here.
_LEGACY = ("cp1252", "cp1251", "cp1253", "cp932", "gb18030", "cp949")


@contextmanager
def opened(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, mode, **options) as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Copy it again.") from error


def csv_table(path: Path, wanted: Collection[str], encoding: str | None) -> Table:
    """The header is the row that names most of `wanted`. `encoding` is for files not in Unicode."""
    with opened(path, "rb") as file:
        head = file.read(4096) + file.readline(1 << 16)
        sample = head + b"".join(islice((line for line in file if not line.isascii()), 1000))
    found = chardet.detect(sample, include_encodings=_UNICODE + _LEGACY)["encoding"] or "utf-8"
    is_unicode = sample.isascii() and b"\0" not in head[:64]
    codec = "utf-8" if is_unicode else codecs.lookup(found).name
    legacy = None if codec in _UNICODE else encoding or codec
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARS))
    split_at = partial(_csv_rows, path, legacy or codec)

    def fit(delimiter: str) -> tuple[int, int, int]:
        top = list(islice(split_at(delimiter=delimiter), _HEADER_ROWS))
        start, rank = _find_header(top, wanted)
        return *rank, sum(len(row) == len(top[start]) for row in top)

    delimiter = max(",;\t|", key=fit)
    rows = partial(split_at, delimiter=delimiter, strict=True)
    if delimiter == "\t" and not _parses(rows):  # many programs write TSV with no quoting at all
        rows = partial(rows, quoting=csv.QUOTE_NONE)
    table = _below_header(path, rows, wanted, _text_columns)
    if legacy and not encoding:
        why = f"not UTF-8, so read as {found}; if names look wrong, set data.encoding"
        table.notes.append(Note(f"the encoding of {path.name}", why))
    return replace(table, usual_decimal=None if delimiter == ";" else ".", encoding=legacy)


def sheet_table(path: Path, wanted: Collection[str]) -> Table:
    """The one sheet whose header names most of `wanted`."""
    with _sheets(path) as sheets:
        ranks = {
            title: _find_header(list(islice(rows(), _HEADER_ROWS)), wanted)[1]
            for title, rows in sheets.items()
        }
    title = max(ranks, key=ranks.__getitem__)
    rivals = [name for name, rank in ranks.items() if rank[0] == ranks[title][0] > 0]
    if len(rivals) > 1:
        raise InputError(
            f"{path} has data in several sheets: {listing(map(repr, rivals))}. "
            "Join them into one sheet, or save the one that you mean as its own file."
        )

    def rows() -> Iterator[Row]:
        with _sheets(path) as sheets:
            yield from sheets[title]()

    table = _below_header(path, rows, wanted, lambda rows, _: pd.DataFrame(rows, dtype=object))
    others = (name for name, rank in ranks.items() if name != title and rank[1])
    table.notes.extend(
        Note(f"sheet {name!r}", f"the data is in sheet {title!r}") for name in others
    )
    return table


def _csv_rows(path: Path, codec: str, **dialect: Any) -> Iterator[Row]:
    done = 0
    try:
        with opened(path, "rt", encoding=codec, newline="") as file:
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


def _text_columns(rows: Iterator[Row], width: int) -> pd.DataFrame:
    columns: list[list[pa.Array]] = [[] for _ in range(width)]
    # Few rows at a time stay in the processor's cache, which halves the time.
    while cells := list(chain.from_iterable(islice(rows, 1024))):
        for position, blocks in enumerate(columns):
            blocks.append(pa.array(cells[position::width], pa.large_string()))
    whole = (pa.chunked_array(blocks, pa.large_string()).combine_chunks() for blocks in columns)
    return pd.DataFrame({position: pd.array(one, dtype=TEXT) for position, one in enumerate(whole)})


@contextmanager
def _sheets(path: Path) -> Iterator[dict[str, Rows]]:
    import openpyxl  # slow to import, and few files need it
    from python_calamine import CalamineError, load_workbook

    faults = (zipfile.BadZipFile, zlib.error, KeyError, OSError, SyntaxError, ValueError)
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):  # calamine would lose the cells' formats
            with warnings.catch_warnings(action="ignore"):  # about styles, which play no part here
                book = openpyxl.load_workbook(path, read_only=True, data_only=True)
            with closing(book):
                yield {sheet.title: partial(_xlsx_rows, sheet) for sheet in book.worksheets}
        else:
            with load_workbook(path) as book:
                cells = {s: book.get_sheet_by_name(s).to_python(False) for s in book.sheet_names}
            yield {title: rows.__iter__ for title, rows in cells.items()}
    except (CalamineError, *faults) as error:
        raise InputError(
            f"{path} is not a whole workbook ({error}). Save it again, with no password."
        ) from error


def _xlsx_rows(sheet: Any) -> Iterator[Row]:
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


def _filled(row: Row) -> int:
    return sum(not isinstance(cell, str) or bool(cell.strip()) for cell in row)


def _below_header(
    path: Path, rows: Rows, wanted: Collection[str], frame: Callable[..., pd.DataFrame]
) -> Table:
    """`frame` makes one from whole rows and their width."""
    top = list(islice(rows(), _HEADER_ROWS))
    start, (_, named) = _find_header(top, wanted)
    if not named:
        raise InputError(f"{path} is empty. Export the data again.")
    header = [cell_text(cell) for cell in top[start]]
    while not header[-1].strip():
        header.pop()
    notes, width = [], len(header)
    if above := [number for number, row in enumerate(top[:start], 1) if _filled(row)]:
        notes.append(Note(f"row {listing(above)}", "above the header"))

    def body(numbers: list[int]) -> Iterator[Row]:
        """The rows of data. Each one's number is appended to `numbers`."""
        passed: dict[str, list[int]] = {}
        held: list[tuple[int, Row]] = []  # lone cells, which are a footer if no data follows
        after_blank = False
        for number, row in islice(enumerate(rows(), 1), start + 1, None):
            usual = len(row) == width and not (held or after_blank) and row[0] != header[0]
            if usual and (str(row[0]).strip() not in ("", "```") or _filled(row) > 1):
                numbers.append(number)
                yield row
            # In a table of one column, `""` is an input that needs its row of output.
            elif (not _filled(row) and not width == len(row) == 1) or row == ["```"]:
                passed.setdefault("blank", []).append(number)
                after_blank = True
            elif width > 1 and row[:width] == header:
                passed.setdefault("repeats the header", []).append(number)
            elif width > 2 and _filled(row) == 1 and (after_blank or len(row) == 1):
                held.append((number, row))
            else:
                for one in (*held, (number, row)):
                    numbers.append(one[0])
                    yield whole(*one)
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

    def chunks(positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        numbers: list[int] = []
        remaining = body(numbers)
        while len(cells := frame(islice(remaining, size), width)):
            yield cells[list(positions)].set_axis(np.array(numbers))
            numbers.clear()

    return Table(str(path), tuple(header), chunks, path.absolute().parent, notes=notes)
