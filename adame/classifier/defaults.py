"""The functions in the default members of such a pickle."""

from typing import Any

import numpy as np
import pandas as pd

from adame.errors import InputError


def _as_numbers(columns: Any) -> Any:
    """Floats (n, columns), with NaN for a gap and seconds for a date or a duration."""
    floats = []
    for name, column in pd.DataFrame(columns).items():
        if column.dtype.kind == "M":
            column = column - pd.Timestamp(0, tz=column.dt.tz)
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        try:
            floats.append(column.to_numpy(np.float64, na_value=np.nan))
        except (TypeError, ValueError) as error:
            raise InputError(f"Column {name!r} held numbers in fit, but now: {error}") from None
    return np.column_stack(floats)


def _as_names(columns: Any) -> Any:
    """Text (n, columns). The encoder cannot sort a mix of text, numbers and kinds of gap."""
    cells = pd.DataFrame(columns).astype(object)
    return cells.where(cells.notna(), "").map(_name).to_numpy(object)


def _name(cell: object) -> str:
    # A gap turns a column of integers into floats, and 3.0 must remain the category 3.
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
