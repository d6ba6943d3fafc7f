"""The classes of a model in the type that its training labels had."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Labels: TypeAlias = tuple[str, ...] | tuple[bool, ...] | tuple[int, ...] | tuple[float, ...]
"""One for each class. JSON keeps these four types apart."""

_BOOLEANS = {"false": False, "true": True}


def labels_of(classes: NDArray[Any]) -> Labels:
    """An estimator's `classes_`. Those of any other type, such as dates, become their names."""
    values = np.array(classes.tolist())
    return tuple(values.tolist() if values.dtype.kind in "biuf" else map(str, classes.tolist()))


def spelt_labels(names: Sequence[str]) -> Labels:
    """The booleans or numbers that `names` spell, if all read back the same, or else the names.

    `007` and `1.50` would come back as `7` and `1.5`, so either keeps all the classes text.
    """
    if sorted(name.lower() for name in names) == list(_BOOLEANS):
        return tuple(_BOOLEANS[name.lower()] for name in names)
    numbers = [number for name in names if (number := _number(name)) is not None]
    values = tuple(np.array(numbers).tolist())  # integers become floats if any class is one
    return values if len(set(values)) == len(names) else tuple(names)


def _number(name: str) -> float | None:
    for kind in (int, float):
        try:
            value = kind(name)
        except ValueError:
            continue
        fits = abs(value) < 2**63 if kind is int else math.isfinite(value)
        return value if fits and repr(value) == name else None
    return None
