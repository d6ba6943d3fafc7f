"""CSV files as people save them: in any encoding, with any of four separators, or gzipped.

CleverCSV finds the dialect, and the standard library's `csv` decides what each row holds. Arrow
splits the well-formed lines in its place, since `csv` alone is too slow for large tables.
"""

import codecs
import csv
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from adame.data.examples import Note
from adame.data.limits import MAX_TEXT_CHARS
from adame.data.readers.layout import Row, below_header
from adame.data.readers.text_files import detect_encoding, is_unicode, lines_of, read_blocks
from adame.data.tables.cells import TEXT
from adame.data.tables.table import Table
from adame.errors import InputError

_SAMPLE_CHARS = 1 << 14
_NO_SEPARATOR = "\x1f"  # for a table of one column


def csv_table(path: Path, wanted: Collection[str], encoding: str | None) -> Table:
    """The header is the row that names most of `wanted`. `encoding` is for files not in Unicode."""
    found = detect_encoding(path)
    legacy = None if is_unicode(found) else encoding or codecs.lookup(found).name
    start = next(read_blocks(path, legacy or found), "")[:_SAMPLE_CHARS]
    start = start.replace("\0", "")  # on which CleverCSV raises, though `csv` reads it
    dialect = clevercsv.Detector().detect(start, delimiters=list(",;\t|"))
    separator = (dialect and dialect.delimiter) or _NO_SEPARATOR
    # Many programs write TSV with no quoting. A start that holds no quote cannot show that.
    unquoted = dialect and separator == "\t" and '"' in start and dialect.quotechar != '"'
    read = partial(_split, path, legacy or found, wanted, quoted=not unquoted)
    if len((table := read(separator)).header) == 1:  # Commas below a lone name are in its cells.
        table = read(_NO_SEPARATOR)
    if legacy and not encoding:
        why = f"not UTF-8, so read as {found}; if names look wrong, set data.encoding"
        table.notes.append(Note(f"the encoding of {path.name}", why))
    commas = separator == ";" or (len(table.header) == 1 and "," in start)
    return replace(table, usual_decimal=None if commas else ".", encoding=legacy)


def _split(
    path: Path, encoding: str, wanted: Collection[str], separator: str, quoted: bool
) -> Table:
    rows = partial(_rows, path, encoding, separator, '"' if quoted else None)
    blocks = partial(_strict_blocks, path, encoding, separator) if quoted else None
    return below_header(path, rows, wanted, _text_columns, blocks)


def _rows(path: Path, encoding: str, separator: str, quote: str | None) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARS))
    lines, done = lines_of(read_blocks(path, encoding)), 0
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
