"""Opens any form of a table: a file by its suffix, or a frame, an array or rows in memory."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from adame.data.limits import MAX_COLUMNS, MAX_JSON_DEPTH, check_expansion
from adame.data.names import column_key, listing
from adame.data.tables.delimited import csv_table
from adame.data.tables.table import Table
from adame.data.tables.workbooks import sheet_table
from adame.data.text_files import lines_of, read_blocks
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


def is_arrow(source: object) -> bool:
    """Whether it is a frame of Arrow, polars or another library that speaks Arrow."""
    return all(hasattr(type(source), name) for name in ("__arrow_c_stream__", "schema"))


def as_frame(source: Any, names: Sequence[str]) -> pd.DataFrame:
    """Any table in memory. Rows that carry no names of their own have `names`, in that order."""
    if isinstance(source, pd.DataFrame):
        return source
    if is_arrow(source):
        return _to_pandas(pa.table(source))
    if isinstance(source, pd.Series) and _names_cells(source, names):
        source = source.to_dict()
    if isinstance(source, pd.Series) and len(names) == 1:
        return source.to_frame(names[0])
    if isinstance(source, Mapping):
        one_row = not all(map(pd.api.types.is_list_like, source.values()))
        return pd.DataFrame([source] if one_row else source, dtype=object)
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise InputError(f"Cannot predict from a {type(source).__name__}. Give a table or a list.")
    if isinstance(source, np.ndarray) and source.shape[1:] == (len(names),):
        return pd.DataFrame(source, columns=names)
    rows = source.to_pylist() if hasattr(source, "to_pylist") else list(source)
    if rows and all(isinstance(row, Mapping) for row in rows):
        return pd.DataFrame(rows, dtype=object)
    for number, row in enumerate(rows, 1):
        shape = np.asarray(row, dtype=object).shape or (1,)
        if shape != (len(names),):
            raise InputError(
                f"Input {number} has the shape {shape}, but the model needs a row of these "
                f"{len(names)}, in order: {listing(names, 40)}. A data frame is matched by name."
            )
    return pd.DataFrame(rows, columns=names, dtype=object)


def frame_table(frame: pd.DataFrame, name: str = "The input") -> Table:
    def chunks(positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        for start in range(0, len(frame), size):
            yield _numbered(frame.iloc[start : start + size, list(positions)], positions, start)

    return Table(name, tuple(map(str, frame.columns)), chunks)


def _names_cells(series: pd.Series, names: Sequence[str]) -> bool:
    """Whether it is one row of a data frame, and not a column."""
    keys = (column_key(key) for key in series.index if isinstance(key, str))
    return not set(map(column_key, names)).isdisjoint(keys)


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
        names, start, remaining = (
            [header[position] for position in positions],
            0,
            _json_records(path),
        )
        while part := list(islice(remaining, size)):
            yield _numbered(pd.DataFrame(part, columns=names, dtype=object), positions, start)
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
                cells = _to_pandas(batch.select([next(found[name]) for name in names]))
                yield _numbered(cells, positions, start)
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


def _to_pandas(cells: Any) -> pd.DataFrame:
    # As NumPy's, a null would turn a column of long ids into rounded floats.
    whole = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    return cells.to_pandas(ignore_metadata=True, types_mapper=whole.get)


def _numbered(cells: pd.DataFrame, positions: Sequence[int], start: int) -> pd.DataFrame:
    rows = pd.RangeIndex(start + 1, start + 1 + len(cells))
    return cells.set_axis(list(positions), axis="columns").set_axis(rows, axis="index")
