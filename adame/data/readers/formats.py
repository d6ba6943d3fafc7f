"""Opens a file as a table, by its suffix, and reads JSON Lines, Parquet and workbooks."""

import json
import re
import threading
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from adame.data.examples import Note
from adame.data.images.sequences import IMAGES_AT_ONCE, Lazy, cell_image
from adame.data.limits import MAX_COLUMNS, MAX_JSON_DEPTH, check_expansion
from adame.data.names import listing
from adame.data.readers.delimited import csv_table
from adame.data.readers.layout import Row, Rows, below_header, find_header
from adame.data.readers.text_files import lines_of, read_blocks
from adame.data.tables.frames import from_arrow, numbered
from adame.data.tables.table import Table
from adame.errors import InputError


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def open_table(path: Path, wanted: Collection[str], encoding: str | None) -> Table:
    """`wanted` are column names by which to know the header among title rows and sheets."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if is_parquet(path):
        return _parquet_table(path)
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"):
        return sheet_table(path, wanted)
    if suffix in (".jsonl", ".ndjson"):
        return _json_table(path)
    if suffix in (".csv", ".tsv", ".tab", ".txt", ".data", ".dat", ""):
        return csv_table(path, wanted, encoding)
    raise InputError(
        f"{path}: cannot read a {suffix} file as data. Give a CSV, TSV, JSON Lines, Parquet, xlsx, "
        "xls or ods table, a folder of tables, or a folder or ZIP archive of images."
    )


def _json_records(path: Path) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(lines_of(read_blocks(path, "utf-8")), 1):
        if line.count("[") + line.count("{") > MAX_JSON_DEPTH and _depth(line) > MAX_JSON_DEPTH:
            raise InputError(
                f"{path}, line {number} is nested deeper than the limit of {MAX_JSON_DEPTH} "
                "levels. Write one flat JSON object on each line."
            )
        try:
            yield from [{**json.loads(line.lstrip("\ufeff"))}] if line.strip() else []
        except (ValueError, TypeError):
            raise InputError(
                f"{path}, line {number} is not a JSON object. Write one on each line."
            ) from None


def _depth(line: str) -> int:
    brackets = re.sub(r'"(?:[^"\\]+|\\.)*+"?|[^\[\]{}"]+', "", line)
    return max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0)


def _json_table(path: Path) -> Table:
    keys: dict[str, None] = {}
    for record in _json_records(path):
        keys |= dict.fromkeys(record)
        if len(keys) > MAX_COLUMNS:
            raise InputError(f"{path} has more columns than the limit of {MAX_COLUMNS:,}.")
    header = tuple(keys)

    def chunks(positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        names, start = [header[position] for position in positions], 0
        remaining = _json_records(path)
        while part := list(islice(remaining, size)):
            yield numbered(pd.DataFrame(part, columns=names, dtype=object), positions, start)
            start += len(part)

    return Table(str(path), header, chunks, path)


def _parquet_table(path: Path) -> Table:
    def damaged(error: Exception) -> InputError:
        return InputError(f"{path} is not a whole Parquet file ({error}). Copy or export it again.")

    try:
        header, about = tuple(pq.read_schema(path).names), pq.read_metadata(path)
    except (pa.ArrowException, OSError) as error:
        raise damaged(error) from error
    groups = map(about.row_group, range(about.num_row_groups))
    check_expansion(path, path.stat().st_size, sum(group.total_byte_size for group in groups))

    def chunks(positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        names, start = [header[position] for position in positions], 0
        try:
            for batch in parquet_batches(path, list(dict.fromkeys(names)), size):
                found = {name: iter(batch.schema.get_all_field_indices(name)) for name in names}
                cells = from_arrow(batch.select([next(found[name]) for name in names]))
                yield numbered(cells, positions, start)
                start += len(cells)
        except (pa.ArrowException, OSError) as error:
            raise damaged(error) from error

    return Table(str(path), header, chunks, path)


def parquet_batches(
    path: Path, names: Sequence[str], size: int, first_group: int = 0
) -> Iterator[pa.RecordBatch]:
    """Read page by page: by default Arrow loads a whole row group, which may be the whole file."""
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        for group in range(first_group, file.num_row_groups):
            yield from file.iter_batches(size, [group], names, use_threads=False)


class ParquetImages(Lazy[bytes | Path]):
    """Quick in order. A step back reads its row group again from the start."""

    def __init__(self, path: Path, column: str) -> None:
        self.path, self.column, self._lock = path.absolute(), column, threading.Lock()
        metadata = pq.read_metadata(path)
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        self._group_starts = np.cumsum([0, *sizes])
        self._seek(0)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.column)

    def __len__(self) -> int:
        return int(self._group_starts[-1])

    def _seek(self, group: int) -> None:
        self._batches = parquet_batches(self.path, [self.column], IMAGES_AT_ONCE, group)
        self._start = int(self._group_starts[group])
        self._cells: Sequence[Any] = ()

    def _item(self, row: int) -> bytes | Path:
        group = int(np.searchsorted(self._group_starts, row, side="right")) - 1
        with self._lock:
            if row < self._start or self._group_starts[group] > self._start + len(self._cells):
                self._seek(group)
            while row >= self._start + len(self._cells):
                self._start += len(self._cells)
                self._cells = next(self._batches).column(0)
            return cell_image(self._cells[row - self._start].as_py(), self.path.parent)


def sheet_table(path: Path, wanted: Collection[str]) -> Table:
    """The one sheet whose header names most of `wanted`."""
    with _sheets(path) as sheets:
        headers = {title: find_header(path, rows(), wanted) for title, rows in sheets.items()}
    title = max(headers, key=lambda name: (headers[name].wanted, headers[name].names))
    rivals = [name for name in headers if headers[name].wanted == headers[title].wanted > 0]
    if len(rivals) > 1:
        raise InputError(
            f"{path} has data in several sheets: {listing(map(repr, rivals))}. "
            "Join them into one sheet, or save the one that you mean as its own file."
        )

    def rows() -> Iterator[Row]:
        with _sheets(path) as sheets:
            yield from sheets[title]()

    table = below_header(path, rows, wanted, lambda rows, _: pd.DataFrame(rows, dtype=object))
    others = (name for name in headers if name != title and headers[name].names)
    table.notes.extend(
        Note(f"sheet {name!r}", f"the data is in sheet {title!r}") for name in others
    )
    return table


@contextmanager
def _sheets(path: Path) -> Iterator[dict[str, Rows]]:
    import openpyxl  # slow to import, and few files need it
    from python_calamine import CalamineError, load_workbook

    if zipfile.is_zipfile(path):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
            check_expansion(path, path.stat().st_size, unpacked)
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
    except InputError:
        raise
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
