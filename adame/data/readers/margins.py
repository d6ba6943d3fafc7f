"""Rows at the edges of a table that are no examples: more headers above, and totals below."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from adame.core.arrays import Bools
from adame.data.examples import Note
from adame.data.names import fold, listing
from adame.data.readers.formats import is_parquet
from adame.data.schema import Feature
from adame.data.tables.cells import NO_NUMBER, as_text, cell_text
from adame.data.tables.numbers import amounts
from adame.data.tables.table import Table

_MOST_HEADERS = 3  # below the first. Qualtrics writes two.
_ROWS_TO_COMPARE, _ROWS_TO_ADD = 500, 50_000
_FEWEST_TERMS = 5  # a row may be the sum of fewer by chance
_SUMS_TO_CHECK = 20
_ROUNDING = 0.001  # a sheet may add up more digits than it shows
_CLEAR = 4  # the evidence that makes a row a header: two telling cells, or four odd ones
_NUMBER = re.compile(r"[\W_]*\d[\d\W_]*(e[-+]?\d+)?")
_AMOUNT = re.compile(r"\D{0,5}\d.{0,40}")
_WORD = re.compile(r"[^\W\d_]{2,}")
_TOTAL = re.compile(
    r"(grand |sub-?|overall |column )?(totals?|sums?|average|mean)( général| general)?\W*|"
    r"(summe|gesamt(summe|ergebnis)?|insgesamt|totaux|totale|totaal|итого|всего|"
    r"合計|合计|总计|총계|합계)\W*"
)


def below_extra_headers(table: Table, keys: Collection[str]) -> Table:
    """Pass over rows of questions, descriptions or units that lie right below the header.

    `keys` are columns in which each value is expected in many rows, such as label and domain.
    """
    if table.path and is_parquet(table.path) and not _starts_with_text(table):
        return table  # which spares reading the images that it may hold
    notes = list(table.notes)
    everything = range(min(len(table.header), 200))
    top = next(table.chunks(everything, _ROWS_TO_COMPARE), pd.DataFrame())
    table.notes[:] = notes  # The real pass over the rows adds the rest again.
    columns = [[cell_text(cell)[:200].strip().lower() for cell in top[at].tolist()] for at in top]
    keyed = {position for key in keys for position in table.positions(key)}
    count = _count_headers(columns, keyed)
    if not count:
        return table
    table.notes.append(Note(f"row {listing(top.index[:count])}", "more of the header"))

    def chunks(positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        below = (
            chunk[chunk.index > top.index[count - 1]] for chunk in table.chunks(positions, size)
        )
        return filter(len, below)

    return replace(table, chunks=chunks)


def _starts_with_text(table: Table) -> bool:
    first = next(table.chunks(range(len(table.header)), 1), pd.DataFrame())
    return all(isinstance(cell, str) or not cell_text(cell) for cell in first.to_numpy().flat)


def _count_headers(columns: list[list[str]], keyed: Collection[int]) -> int:
    rows = list(zip(*columns, strict=True))[:_MOST_HEADERS]
    for count, row in enumerate(rows, 1):
        if any(cell.startswith('{"importid"') for cell in row):  # the last row of Qualtrics' header
            return count
    count = 0
    while count < len(rows) and _evidence([cells[count:] for cells in columns], keyed) >= _CLEAR:
        count += 1
    return count


def _evidence(columns: list[list[str]], keyed: Collection[int]) -> int:
    """How strongly the first cells of these columns differ in kind from those below them."""
    weights: dict[str, int] = {}  # by cell, so that a row of `unknown` counts once
    for position, (first, *rest) in enumerate(columns):
        if first in ("", "-"):
            continue
        below = [cell for cell in rest[_MOST_HEADERS - 1 :] or rest[-1:] if cell not in NO_NUMBER]
        words = len(_WORD.findall(first))
        recurs = first in rest and (position in keyed or not keyed)
        if recurs or first in NO_NUMBER or _NUMBER.fullmatch(first):
            return 0
        if first in rest or not below:
            continue
        if sum(bool(_NUMBER.fullmatch(cell)) for cell in below) >= 0.8 * len(below):
            weights[first] = 2 if words > 1 or not re.search(r"\b\d", first) else 0  # not `ca. 5`
        elif 4 * len(set(below)) <= len(below):
            weights[first] = 2 if position in keyed or words > 2 else 1
    return sum(weights.values())


def _filled(rows: pd.DataFrame, at: int) -> dict[int, str]:
    cells = {position: fold(cell_text(cell)[:200]) for position, cell in rows.iloc[at].items()}
    return {position: cell for position, cell in cells.items() if cell}


def is_total(rows: pd.DataFrame, at: int) -> bool:
    """Whether the row at that position is a word such as `Total`, and then only numbers.

    If another row has the same word there, it is a value of the column.
    """
    (position, first), *rest = list(_filled(rows, at).items()) or [(0, "")]
    if not _TOTAL.fullmatch(first):
        return False
    column = as_text(rows[position])
    numbers = all(cell in NO_NUMBER or re.search(r"\d", cell) for _, cell in rest)
    return numbers and bool((column == column.iloc[at]).sum() == 1)


def is_sum(rows: pd.DataFrame, whole: Callable[[], Iterable[pd.DataFrame]]) -> bool:
    """Whether the last of `rows` holds only sums of the rows above it, with no word beside them.

    `whole` gives all rows up to that one, in parts. It is asked only if `rows` leave it likely.
    """
    cells = {at: cell for at, cell in _filled(rows, -1).items() if cell not in NO_NUMBER}
    if not all(map(_AMOUNT.fullmatch, cells.values())):
        return False
    positions, claimed, stands_out = list(cells)[:_SUMS_TO_CHECK], [], False
    for position in positions:
        values = amounts(rows[position].iloc[-_ROWS_TO_COMPARE:])
        above, last = np.nan_to_num(values[:, :-1]), values[:, -1]
        least = np.where((above < 0).any(axis=1), -np.inf, (1 - _ROUNDING) * above.sum(axis=1))
        if not (abs(last) >= least).any():
            return False
        stands_out |= bool((abs(last) > 2 * abs(above).max(initial=0)).any())
        claimed.append(last)
    if not stands_out:
        return False
    sums, terms = -np.nan_to_num(claimed), np.zeros(len(positions))
    for part in whole():
        values = np.nan_to_num([amounts(part[position]) for position in positions])
        sums, terms = sums + values.sum(axis=2), terms + values.any(axis=1).sum(axis=1)
    agree = np.isclose(sums, claimed, rtol=_ROUNDING, atol=0).any(axis=1)
    return bool(agree.all() and terms.max() > _FEWEST_TERMS)


def _is_footer(rows: pd.DataFrame, at: int, features: Mapping[int, Feature]) -> bool:
    """Whether the row is a total or a lone remark, and not an input that a model could take."""
    if rows.shape[1] < 2 or not (cells := _filled(rows, at)):
        return False
    position, first = next(iter(cells.items()))
    feature = features.get(position)
    if feature and (feature.type in ("text", "image") or first in map(fold, feature.known)):
        return False
    is_remark = len(_WORD.findall(first)) > 1 if feature else " " in first
    return is_total(rows, at) or (is_remark and len(cells) == 1 and rows.shape[1] > 2)


def only_inputs(table: Table, features: Mapping[int, Feature]) -> Table:
    """For prediction, where no label tells data from the rest: pass over empty rows and footers.

    `features` are those of the model, by their positions in the table.
    """
    everything = range(len(table.header))
    named = [p for p in everything if table.is_named(p) and table.header[p] not in table.from_path]

    def up_to(row: int) -> Iterator[pd.DataFrame]:
        notes = list(table.notes)
        yield from (part[part.index <= row] for part in table.chunks(named, _ROWS_TO_ADD))
        table.notes[:] = notes  # The first pass has added them.

    def chunks(positions: Sequence[int], size: int) -> Iterator[pd.DataFrame]:
        blank: list[int] = []
        held = ready = pd.DataFrame()
        for chunk in table.chunks(everything, size):
            # In a table of one column, an empty cell is an input that needs its row of output.
            if len(named) > 1 and (empty := _empty_rows(chunk, named)).any():
                blank.extend(chunk.index[empty])
                chunk = chunk[~empty]
            chunk = pd.concat([held, chunk]) if len(held) else chunk
            end = len(chunk)
            while end and _is_footer(chunk[named], end - 1, features):
                end -= 1
            held = chunk.iloc[end:]
            if end:  # Each part waits for the next, since the last may end in a row of sums.
                if len(ready):
                    yield ready[list(positions)]
                ready = chunk.iloc[:end]
        footers = list(held.index)
        if len(ready) and len(named) > 1 and is_sum(ready[named], partial(up_to, ready.index[-1])):
            ready, footers = ready.iloc[:-1], [ready.index[-1], *footers]
        if len(ready):
            yield ready[list(positions)]
        passed = {"blank": blank, "a footer": footers}
        table.notes.extend(
            Note(f"row {listing(rows)}", why) for why, rows in passed.items() if rows
        )

    return replace(table, chunks=chunks)


def _empty_rows(chunk: pd.DataFrame, positions: Sequence[int]) -> Bools:
    empty = np.ones(len(chunk), dtype=bool)
    for position in positions:
        if not empty.any():
            break
        empty[empty] = as_text(chunk[position][empty]).str.strip() == ""
    return empty
