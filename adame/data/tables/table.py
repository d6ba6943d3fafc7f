"""One view of a table, whatever holds it: a header, cells in chunks, and what is wrong with it."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from adame.core.arrays import Bools
from adame.data.examples import Note
from adame.data.names import column_key, listing, tidy
from adame.data.schema import NO_DOMAIN
from adame.data.tables.cells import as_text
from adame.errors import InputError, TableError

_NO_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # as pandas writes its index

FILE_COLUMN = "file"
"""Holds each row's file name, in a table that was read from several files."""
ROWS_PER_PART = 10**12
"""In such a table, a row's number is this times its file's position, plus its number there."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    """What messages call the table."""
    header: tuple[str, ...]
    chunks: Callable[[Sequence[int], int], Iterator[pd.DataFrame]]
    """Given column positions and a number of rows, yields frames whose columns are those
    positions, and whose index is the row number that the user sees."""
    path: Path | None = None
    parts: tuple["Table", ...] = ()
    """The tables that were joined to make this one."""
    from_path: tuple[str, ...] = ()
    """The columns that are not in the file, but come from its path."""
    usual_decimal: str | None = "."
    """How to read `1.234` when no other cell decides. None where either mark is as likely."""
    encoding: str | None = None
    """That of a file which is not Unicode."""
    notes: list[Note] = field(default_factory=list)
    """What was passed over or changed. It is complete once the chunks have been read."""
    problems: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    """Each with the keys of `data` that get past it in training, if any do."""

    def place(self, row: int) -> tuple["Table", int]:
        """The table that a row came from, and its number there."""
        return (self.parts or [self])[row // ROWS_PER_PART], row % ROWS_PER_PART

    def row_name(self, row: int) -> str:
        part, number = self.place(row)
        return f"{number} of {part.name}" if self.parts else str(number)

    @property
    def folder(self) -> Path:
        """Where relative image paths start."""
        return self.path.absolute().parent if self.path else Path()

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.header):
            positions.setdefault(column_key(name), []).append(position)
        return positions

    def positions(self, name: str) -> list[int]:
        return self._positions.get(column_key(name), [])

    def nearest(self, name: str, key: str) -> list[int]:
        """Report that `data.<key>` names no column, and give the one that was likely meant."""
        close = difflib.get_close_matches(column_key(name), self._positions, n=1)
        meant = self._positions[close[0]] if close and key in ("label", "domain") else []
        hint = f" Did you mean {self.title(self._positions[close[0]][0])!r}?" if close else ""
        fix = {key: self.title(meant[0])} if meant else {}
        others = ""
        if key == "domain":
            by_file = f", to {FILE_COLUMN} for each file's name" if self.parts else ""
            fix = fix or {key: FILE_COLUMN if self.parts else NO_DOMAIN}
            others = f", to a list of them{by_file}, or to {NO_DOMAIN}"
        self.report(
            f" has no column {name!r}.{hint} Set data.{key} to one of its columns{others}. "
            f"It has: {listing(map(repr, self.header), 40)}.",
            **fix,
        )
        return meant

    def title(self, position: int) -> str:
        return tidy(self.header[position])

    def is_named(self, position: int) -> bool:
        return not _NO_NAME.fullmatch(self.title(position))

    def select(self, positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        """Like `chunks`. Columns of one name count as one if they are equal."""
        twins = {p: self.positions(self.header[p])[1:] for p in positions if self.is_named(p)}
        for chunk in self.chunks([*positions, *(q for p in twins for q in twins[p])], size):
            for first, others in list(twins.items()):
                if any(not as_text(chunk[first]).equals(as_text(chunk[q])) for q in others):
                    self.report(
                        f": columns {listing(p + 1 for p in (first, *twins.pop(first)))} are all "
                        f"named {self.title(first)!r}, case and spaces aside, but they differ. "
                        "Rename or remove all but one.",
                        types={self.title(first): "ignore"},
                    )
            yield chunk

    def read(self, positions: Sequence[int]) -> pd.DataFrame:
        chunks = list(self.select(positions, 50_000))
        if not chunks:
            raise InputError(f"{self.name} has a header but no rows. Export the data again.")
        return pd.concat(chunks)

    def report(self, problem: str, **fix: Any) -> None:
        self.problems.append((self.name + problem, fix))

    def refuse(self, column: pd.Series, bad: Bools, problem: str, **fix: Any) -> None:
        """Report the first of the (n,) `bad` cells, if there is one."""
        if bad.any():
            text = as_text(column[bad].iloc[:1]).iloc[0]
            shown = repr(text if len(text) <= 40 else text[:40] + "…") if text else "an empty cell"
            more = f" (the first of {bad.sum():,} such cells)" if bad.sum() > 1 else ""
            row = self.row_name(column.index[bad][0])
            place = f", row {row}, column {self.title(column.name)!r}"
            self.report(f"{place}: {shown}{more} {problem}", **fix)

    def refuse_as_typed(self, column: pd.Series, bad: Bools, problem: str) -> None:
        """Like `refuse`, for cells that would pass as categories."""
        self.refuse(column, bad, problem, types={self.title(column.name): "category"})

    def check(self) -> None:
        """Raise one error for all the problems so far."""
        if self.problems:
            raise TableError(self.problems)
