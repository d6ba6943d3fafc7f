"""Reads the column that says when each row happened: dates, or numbers such as years or steps."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from adame.core.arrays import Floats
from adame.data.schema import OR_EMPTY
from adame.data.tables.cells import as_text, read_cells
from adame.data.tables.frames import frame_table
from adame.data.tables.inference import infer_feature
from adame.data.tables.table import Table
from adame.data.tables.times import dates_of, read_days

_DATE_IN_DIGITS = r"(?:19|20)\d\d[01]\d[0-3]\d(?:\.0)?|\d\d?\.(?:19|20)\d\d"
"""20240131, and 01.2024, which as a number would come before 02.2023."""
_RESPELLINGS = {
    r"^(\d{8})\.0$": r"\1",
    r"^(\d)[./-](\d{4})$": r"\2-0\1",
    r"^(\d\d)[./-](\d{4})$": r"\2-\1",
}
_UNIX_TIMES = 6e8, 4e9  # in seconds: from 1989 to 2096


def times_of(values: Any, name: str) -> tuple[Floats, bool]:
    """`read_times` of (n,) values in memory, which errors call `name`."""
    table = frame_table(pd.DataFrame(values).set_axis([name], axis=1), name)
    return read_times(table, table.read([0])[0])


def read_times(table: Table, column: pd.Series, kind: str | None = None) -> tuple[Floats, bool]:
    """(n,) each row's time, and whether these are dates, as days since 1970.

    `kind` is the type that the user gave the column. Any cell that is no time is an error.
    """
    text = as_text(column).str.strip()
    filled, kind = (text != "").sum(), (kind or "").removesuffix(OR_EMPTY)
    times = pd.to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    numbers = np.isfinite(times) & ~text.str.fullmatch(_DATE_IN_DIGITS).to_numpy(bool)
    if are_dates := kind.startswith("date") or 2 * numbers.sum() <= filled:
        for spelling, usual in _RESPELLINGS.items():
            text = text.str.replace(spelling, usual, regex=True)
        kind = kind if kind.startswith("date") else "date"
        feature = infer_feature(replace(table, notes=[]), text, column.name, kind)
        if feature is None:  # the table has heard why
            table.check()
        assert feature is not None
        cells = read_cells(text)
        # Dates of several zones are put in order by UTC.
        times = read_days(dates_of(cells), feature.order, feature.offset or None)[cells.codes]
    if (unread := ~np.isfinite(times)).any():
        example = "Write it as 2024-01-31" if are_dates else "Give a number, as the other rows do"
        table.refuse(
            column, unread, f"is no time, and every row needs one. {example}, or remove the row."
        )
        table.check()
    for per_second in () if are_dates else (1, 1e3, 1e6, 1e9):
        if _UNIX_TIMES[0] < times.min() / per_second and times.max() / per_second < _UNIX_TIMES[1]:
            return times / per_second / 86_400, True
    return times, bool(are_dates)
