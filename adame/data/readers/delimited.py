"""CSV files as people save them: in any encoding, with any of four separators, or gzipped."""

import codecs
import csv
import glob
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from adame.data.examples import Note
from adame.data.limits import MAX_TEXT_CHARS
from adame.data.readers.layout import HEADER_ROWS, Row, Rows, below_header, find_header
from adame.data.readers.text_files import detect_encoding, is_unicode, lines_of, read_blocks
from adame.data.tables.cells import TEXT
from adame.data.tables.table import Table
from adame.errors import InputError

_QUOTED = re.compile(r'(?<![^,;|\s])"((?:[^"]+|"")*+)"')
_NO_SEPARATOR = "\x1f"  # for a table of one column
# In a tie DuckDB takes the comma, the mark most often found inside cells, so we show it as a tab.
_SWAPPED = str.maketrans(",\t", "\t,")


def csv_table(path: Path, wanted: Collection[str], encoding: str | None) -> Table:
    """The header is the row that names most of `wanted`. `encoding` is for files not in Unicode."""
    found = detect_encoding(path)
    legacy = None if is_unicode(found) else encoding or codecs.lookup(found).name
    sample = _sample(path, legacy or found, wanted)
    separator = _separator(sample) if re.search("[,;|\t]", sample[0]) else _NO_SEPARATOR
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARS))
    rows = partial(_rows, path, legacy or found, separator)
    if separator == "\t" and not _parses(rows):  # Many programs write TSV with no quoting at all.
        table = below_header(path, partial(rows, quoted=False), wanted, _text_columns)
    else:
        blocks = partial(_strict_blocks, path, legacy or found, separator)
        table = below_header(path, rows, wanted, _text_columns, blocks)
    if legacy and not encoding:
        why = f"not UTF-8, so read as {found}; if names look wrong, set data.encoding"
        table.notes.append(Note(f"the encoding of {path.name}", why))
    commas = separator == ";" or (separator == _NO_SEPARATOR and "," in "".join(sample))
    return replace(table, usual_decimal=None if commas else ".", encoding=legacy)


def _sample(path: Path, encoding: str, wanted: Collection[str]) -> list[str]:
    """Some lines from the header on, with no separator or line end left inside quotes."""
    start = next(read_blocks(path, encoding), "")
    plain = _QUOTED.sub(lambda cell: re.sub(r"[,;|\s]", " ", cell[1]), start)
    lines = [line.rstrip("\r\n") for line in islice(lines_of([plain]), HEADER_ROWS)] or [""]
    return lines[
        find_header(path, (re.split("[,;|\t]", line) for line in lines), wanted).position :
    ]


def _separator(sample: list[str]) -> str:
    """DuckDB only finds the separator. Its reader drops blank rows, and with them row numbers."""
    import duckdb

    # One row that is longer than the header would make it take the file for a single column.
    marks = {mark: count for mark in ",;|\t" if (count := sample[0].count(mark))}
    even = [line for line in sample if any(line.count(mark) == marks[mark] for mark in marks)]
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with TemporaryDirectory() as scratch, duckdb.connect(config={**offline, "threads": 1}) as db:
        copy = Path(scratch, "sample.csv")
        copy.write_text(re.sub("[^,;|\t\n]+", "x", "\n".join(even)).translate(_SWAPPED))
        ((found,),) = db.execute(
            "SELECT Delimiter FROM sniff_csv(?, quote = '', escape = '', comment = '', skip = 0,"
            " all_varchar = true, null_padding = true, ignore_errors = true)",
            [glob.escape(str(copy))],
        ).fetchall()
    return str(found).translate(_SWAPPED)


def _rows(path: Path, encoding: str, separator: str, quoted: bool = True) -> Iterator[Row]:
    lines, done = lines_of(read_blocks(path, encoding)), 0
    quote = '"' if quoted else None
    reader = csv.reader(
        lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    try:
        for row in reader:
            yield row
            done += 1
    except csv.Error as error:
        raise InputError(
            f"{path}, row {done + 1}: a quote is not closed where its cell ends, or a cell is over "
            f'the limit of {MAX_TEXT_CHARS:,} characters. Write a quote inside a cell as "".'
        ) from error


def _parses(rows: Rows) -> bool:
    try:
        return all(row is not None for row in rows())
    except InputError:
        return False


def _strict_blocks(
    path: Path, encoding: str, separator: str, skip: int, width: int, size: int
) -> Iterator[pd.DataFrame | None]:
    """The rows after `skip`, for as long as each is one well-formed line of `width` cells.

    Arrow splits these faster than `csv` does, but it would pass a quote that is never closed.
    So at any other row comes None, and `_rows` reads or reports the rest.
    """
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^ "\x{{feff}}{separator}\r\n][^{separator}\r\n]*)?'
    well_formed = rf"^(?:{cell}(?:[{separator}]|\r?\n))*{cell}$"
    names = list(map(str, range(width)))
    options = (
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    remaining = lines_of(read_blocks(path, encoding))
    list(islice(csv.reader(remaining, delimiter=separator, skipinitialspace=True), skip))
    with suppress(pa.ArrowInvalid):
        while lines := list(islice(remaining, size)):
            text = pa.scalar("".join(lines), pa.large_string())
            too_long = max(map(len, lines)) > MAX_TEXT_CHARS
            if too_long or not pc.match_substring_regex(text, well_formed).as_py():
                break
            columns = pyarrow.csv.read_csv(pa.BufferReader(text.as_buffer()), *options).columns
            yield pd.DataFrame(dict(enumerate(pd.array(cells, dtype=TEXT) for cells in columns)))
        else:
            return
    yield None


def _text_columns(rows: Iterator[Row], width: int) -> pd.DataFrame:
    # Few rows at a time stay in the processor's cache, which halves the time.
    blocks = iter(lambda: list(islice(rows, 256)), [])
    listed = pa.list_(pa.large_string())
    parts = [pa.array(block, listed).flatten() for block in blocks]
    cells = pd.array(pa.chunked_array(parts, pa.large_string()).combine_chunks(), dtype=TEXT)
    return pd.DataFrame({position: cells[position::width] for position in range(width)})
