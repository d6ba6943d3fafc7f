"""Tables in memory: data frames, arrays and lists of rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from adame.data.names import column_key, listing
from adame.data.tables.table import Table
from adame.errors import InputError


def is_arrow(source: object) -> bool:
    """Whether it is a frame of Arrow, polars or another library that speaks Arrow."""
    return all(hasattr(type(source), name) for name in ("__arrow_c_stream__", "schema"))


def as_frame(source: Any, names: Sequence[str]) -> pd.DataFrame:
    """Any table in memory. Rows that carry no names of their own have `names`, in that order."""
    if isinstance(source, pd.DataFrame):
        return source
    if is_arrow(source):
        return from_arrow(pa.table(source))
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
            yield numbered(frame.iloc[start : start + size, list(positions)], positions, start)

    return Table(name, tuple(map(str, frame.columns)), chunks)


def _names_cells(series: pd.Series, names: Sequence[str]) -> bool:
    """Whether it is one row of a data frame, and not a column."""
    keys = (column_key(key) for key in series.index if isinstance(key, str))
    return not set(map(column_key, names)).isdisjoint(keys)


def from_arrow(cells: Any) -> pd.DataFrame:
    # As NumPy's, a null would turn a column of long ids into rounded floats.
    whole = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    return cells.to_pandas(ignore_metadata=True, types_mapper=whole.get)


def numbered(cells: pd.DataFrame, positions: Sequence[int], start: int) -> pd.DataFrame:
    rows = pd.RangeIndex(start + 1, start + 1 + len(cells))
    return cells.set_axis(list(positions), axis="columns").set_axis(rows, axis="index")
