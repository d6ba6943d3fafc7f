"""CSV files as people save them: in any encoding, with any of four separators, or gzipped."""

import codecs
import csv
import gzip
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import IO, Any

import chardet
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from adame.data.examples import Note
from adame.data.limits import MAX_TEXT_CHARS
from adame.data.tables.cells import TEXT
from adame.data.tables.layout import HEADER_ROWS, Row, Rows, below_header, find_header
from adame.data.tables.table import Table
from adame.errors import InputError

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
        telling: Iterator[bytes] = filterfalse(bytes.isascii, file)
        sample = head + b"".join(islice(telling, 1000))
    found = chardet.detect(sample, include_encodings=_UNICODE + _LEGACY)["encoding"] or "utf-8"
    is_unicode = sample.isascii() and b"\0" not in head[:64]
    codec = "utf-8" if is_unicode else codecs.lookup(found).name
    legacy = None if codec in _UNICODE else encoding or codec
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARS))
    split_at = partial(_csv_rows, path, legacy or codec)

    def fit(delimiter: str) -> tuple[int, int, int]:
        top = list(islice(split_at(delimiter=delimiter), HEADER_ROWS))
        start, rank = find_header(top, wanted)
        return *rank, sum(len(row) == len(top[start]) for row in top)

    delimiter = max(",;\t|", key=fit)
    rows = partial(split_at, delimiter=delimiter, strict=True)
    if delimiter == "\t" and not _parses(rows):  # many programs write TSV with no quoting at all
        table = below_header(path, partial(rows, quoting=csv.QUOTE_NONE), wanted, _text_columns)
    else:
        blocks = partial(_strict_blocks, path, legacy or codec, delimiter)
        table = below_header(path, rows, wanted, _text_columns, blocks)
    if legacy and not encoding:
        why = f"not UTF-8, so read as {found}; if names look wrong, set data.encoding"
        table.notes.append(Note(f"the encoding of {path.name}", why))
    return replace(table, usual_decimal=None if delimiter == ";" else ".", encoding=legacy)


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
        raise InputError(
            f"{path}, row {done + 1}: a quote is not closed where its cell ends, or a cell is over "
            f'the limit of {MAX_TEXT_CHARS:,} characters. Write a quote inside a cell as "".'
        ) from error


def _strict_blocks(
    path: Path, codec: str, delimiter: str, skip: int, width: int, size: int
) -> Iterator[pd.DataFrame | None]:
    """The rows after `skip`, for as long as each is one well-formed line of `width` cells.

    Arrow splits these faster than `csv` does, but it would pass a quote that is never closed.
    So at any other row comes None, and `_csv_rows` reads or reports the rest.
    """
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^ "\x{{feff}}{delimiter}\r\n][^{delimiter}\r\n]*)?'
    well_formed = rf"^(?:{cell}(?:[{delimiter}]|\r?\n))*{cell}$"
    names = list(map(str, range(width)))
    options = (
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    with (
        opened(path, "rt", encoding=codec, newline="") as file,
        suppress(pa.ArrowInvalid, UnicodeError),
    ):
        list(islice(csv.reader(file, delimiter=delimiter, skipinitialspace=True), skip))
        while lines := list(islice(file, size)):
            text = pa.scalar("".join(lines), pa.large_string())
            too_long = max(map(len, lines)) > MAX_TEXT_CHARS
            if too_long or not pc.match_substring_regex(text, well_formed).as_py():
                break
            yield _frame(pyarrow.csv.read_csv(pa.BufferReader(text.as_buffer()), *options).columns)
        else:
            return
    yield None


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
    return _frame([pa.chunked_array(one, pa.large_string()).combine_chunks() for one in columns])


def _frame(columns: list[pa.Array]) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(pd.array(one, dtype=TEXT) for one in columns)))
