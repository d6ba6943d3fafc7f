"""The domains, groups and bounds that Python callers give by name, as the core's integers."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from adame.core.arrays import Ints
from adame.core.mixtures import Mixtures
from adame.errors import InputError

Bounds: TypeAlias = Mapping[Any, tuple[float, float]]


def encode(values: ArrayLike, name: str, rows: int) -> tuple[NDArray[Any], Ints]:
    """The distinct `values` in sorted order, and each row's index (n,) into them."""
    # NumPy would turn a list's NaN into the text "nan", and hide it among the names.
    column = np.asarray(values, dtype=object if isinstance(values, Sequence) else None)
    if column.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{name} has shape {column.shape}; give one value for each of {rows} rows."
        )
    indices, names = pd.factorize(column.ravel(), sort=True)
    if (indices < 0).any():
        raise InputError(f"{name} is missing in row {indices.argmin()}; give every row a value.")
    return pd.Series(names).infer_objects().to_numpy(), indices


def encode_groups(groups: ArrayLike | None, rows: int) -> Ints:
    """Each row's group (n,). With no `groups`, every row is its own."""
    return np.arange(rows) if groups is None else encode(groups, "groups", rows)[1]


def named_mixtures(floor: float, bounds: Bounds | None, names: Sequence[Hashable]) -> Mixtures:
    """Λ over the domains `names`. One that `bounds` does not list may have any share."""
    if bounds is None:
        return Mixtures(floor)
    if not isinstance(bounds, Mapping):
        raise InputError("bounds must map domains to shares, such as {'north': (0.1, 0.5)}.")
    for name in bounds:
        if name not in names:
            raise InputError(f"bounds names {name!r}; the domains are {list(names)}.")
    return Mixtures(floor, tuple(bounds.get(name, (0.0, 1.0)) for name in names))
