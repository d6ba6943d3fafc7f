"""One view of a table, whatever holds it: a header, and cells that stream in chunks."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from adame.data.examples import Note
from adame.data.names import column_key, listing, tidy
from adame.errors import InputError

_NO_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # as pandas writes its index


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    """What messages call the table."""
    header: tuple[str, ...]
    chunks: Callable[[Sequence[int], int], Iterator[pd.DataFrame]]
    """Given column positions and a number of rows, yields frames whose columns are those
    positions, and whose index is the row number that the user sees."""
    folder: Path = Path()
    """Where relative image paths start."""
    usual_decimal: str | None = "."
    """How to read `1.234` when no other cell decides. None where either mark is as likely."""
    notes: list[Note] = field(default_factory=list)
    """What was passed over. It is complete once the chunks have been read."""

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.header):
            positions.setdefault(column_key(name), []).append(position)
        return positions

    def positions(self, name: str) -> list[int]:
        return self._positions.get(column_key(name), [])

    def find(self, name: str) -> int | None:
        found = self.positions(name)
        if len(found) > 1:
            raise InputError(
                f"{self.name}: columns {listing(position + 1 for position in found)} are all named "
                f"{name!r}, case and spaces aside. Rename or remove all but one."
            )
        return found[0] if found else None

    def require(self, name: str, key: str) -> int:
        """The position of the column that the params key `key` names."""
        position = self.find(name)
        if position is None:
            close = difflib.get_close_matches(column_key(name), self._positions, n=1)
            hint = f" Did you mean {self.title(self._positions[close[0]][0])!r}?" if close else ""
            raise InputError(
                f"{self.name} has no column {name!r}.{hint} Set {key} to one of its columns: "
                f"{listing(map(repr, self.header), 40)}."
            )
        return position

    def title(self, position: int) -> str:
        return tidy(self.header[position])

    def is_named(self, position: int) -> bool:
        return not _NO_NAME.fullmatch(self.title(position))

    def read(self, positions: Sequence[int]) -> pd.DataFrame:
        chunks = list(self.chunks(positions, 20_000))
        if not chunks:
            raise InputError(f"{self.name} has a header but no rows. Export the data again.")
        return pd.concat(chunks)

    def fault(self, row: object, position: int, problem: str) -> InputError:
        return InputError(f"{self.name}, row {row}, column {self.title(position)!r}: {problem}")


def frame_table(frame: pd.DataFrame) -> Table:
    def chunks(positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        for start in range(0, len(frame), size):
            yield _numbered(frame.iloc[start : start + size, list(positions)], positions, start)

    return Table("The input", tuple(map(str, frame.columns)), chunks)


def parquet_table(path: Path) -> Table:
    def damaged(error: Exception) -> InputError:
        return InputError(f"{path} is not a whole Parquet file ({error}). Copy or export it again.")

    try:
        header = tuple(pq.read_schema(path).names)
    except (pa.ArrowException, OSError) as error:
        raise damaged(error) from error

    def chunks(positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        names, start = [header[position] for position in positions], 0
        try:
            for batch in parquet_batches(path, names, size):
                # Without the option, a null would turn a column of long ids into rounded floats.
                cells = batch.select(names).to_pandas(
                    ignore_metadata=True, integer_object_nulls=True
                )
                yield _numbered(cells, positions, start)
                start += len(cells)
        except (pa.ArrowException, OSError) as error:
            raise damaged(error) from error

    return Table(str(path), header, chunks, path.absolute().parent)


def parquet_batches(
    path: Path, names: Sequence[str], size: int, first_group: int = 0
) -> Iterator[pa.RecordBatch]:
    """Read page by page: by default Arrow loads a whole row group, which may be the whole file."""
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        for group in range(first_group, file.num_row_groups):
            yield from file.iter_batches(size, [group], names, use_threads=False)


def _numbered(cells: pd.DataFrame, positions: Sequence[int], start: int) -> pd.DataFrame:
    rows = pd.RangeIndex(start + 1, start + 1 + len(cells))
    return cells.set_axis(list(positions), axis="columns").set_axis(rows, axis="index")
