"""Opens a file as a table, by its suffix, and reads JSON Lines and Parquet."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from adame.data.limits import MAX_COLUMNS, MAX_JSON_DEPTH, check_expansion
from adame.data.readers.delimited import csv_table
from adame.data.readers.text_files import lines_of, read_blocks
from adame.data.readers.workbooks import sheet_table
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
