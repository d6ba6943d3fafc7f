"""A model's classes and domains in the caller's own types, and which of them a name means."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from adame.core.arrays import Ints
from adame.data.names import fold
from adame.data.tables.cells import cell_text

Labels: TypeAlias = tuple[str, ...] | tuple[bool, ...] | tuple[int, ...] | tuple[float, ...]
"""One for each class. JSON keeps these four types apart."""

_BOOLEANS = {"false": False, "true": True}
NO_GATE = -1
JOINER = " / "
"""Stands between the parts of a domain that several columns make up."""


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


@dataclass(frozen=True)
class Domains:
    names: tuple[str, ...]
    """The domains that have a gate. Each may stand for a cluster of the data's domains."""
    gates: Mapping[str, int]
    """The place in `names` of each of the data's domains, or `NO_GATE` if it has no expert."""
    required: bool
    """Whether predicting is refused when no domain is given at all."""

    def match(self, names: Sequence[str]) -> Ints:
        """(n,) the gate of each name, or `NO_GATE`.

        An exact name comes first. Otherwise case, spacing and a trailing `.0` do not matter,
        provided that only one gate is then meant.
        """
        found = {name: self.gates.get(name, self._loose_gate(name)) for name in set(names)}
        return np.array([found[name] for name in names], np.int64)

    def _loose_gate(self, name: str) -> int:
        gates = self._by_loose_name.get(_loose(name), ())
        return min(gates) if len(gates) == 1 else NO_GATE

    @cached_property
    def _by_loose_name(self) -> dict[tuple[str, ...], set[int]]:
        gates = defaultdict(set)
        for name, gate in self.gates.items():
            gates[_loose(name)].add(gate)
        return dict(gates)


def domain_names(values: ArrayLike) -> list[str]:
    """One or more domains of any type, as a table would spell them. A missing one is empty."""
    # NumPy would turn a list's NaN into the text "nan".
    column = np.asarray(values, object if isinstance(values, Sequence) else None).ravel()
    codes, distinct = pd.Series(column).factorize(use_na_sentinel=False)
    names = [cell_text(value) for value in distinct]
    return [names[code] for code in codes]


def _loose(name: str) -> tuple[str, ...]:
    """Part by part, since one missing value makes pandas write a column of years as `2024.0`."""
    return tuple(fold(part).removesuffix(" 00:00:00") for part in name.split(JOINER))
