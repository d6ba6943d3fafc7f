"""Which params of the fit a row's key stands for, and the params with those changed.

`leaves` means that key of every family that has it, and `trees.leaves` that of the family `trees`.
Any other key is spelt as in `params.yaml`, such as `boost.floor`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeAlias

from adame.methods.members import BUILT_IN_NETWORK
from adame.methods.params import FitParams

Place: TypeAlias = tuple[str, ...]
"""The names that lead from `FitParams` to one value."""

FAMILIES: Place = ("finetune", "families")
"""A row sets it to the names of the families that it keeps."""


class Keys(dict[str, list[Place]]):
    """All that a row may set, if it trains the families `trained`."""

    def __init__(self, params: FitParams, trained: Collection[str]) -> None:
        found = defaultdict(list, {".".join(FAMILIES): [FAMILIES]})
        for place in _places(params, ()):
            if place[:2] != FAMILIES:
                found[".".join(place)].append(place)
            elif place[2] in trained:
                for start in (3, 2, 0):
                    found[".".join(place[start:])].append(place)
        super().__init__(found)

    def __missing__(self, key: str) -> list[Place]:
        """Outside code takes any argument under its learner's `params`."""
        section, _, argument = key.rpartition(".")
        return [(*place, argument) for place in self.get(section, []) if place[-1] == "params"]


def takes_mappings(place: Place) -> bool:
    return place == ("boost", "bounds") or place[-2] == "params"


def value_at(params: Any, place: Place) -> Any:
    for name in place:
        params = params.get(name) if isinstance(params, dict) else getattr(params, name)
    return params


def with_value(params: Any, place: Place, value: Any) -> Any:
    """A copy. The value takes the old one's type where that is the same number, as in a file."""
    if place == FAMILIES:
        kept = {*value, BUILT_IN_NETWORK}
        value = {name: found for name, found in value_at(params, place).items() if name in kept}
    return _replaced(params, place, value)


def _replaced(old: Any, place: Place, value: Any) -> Any:
    if not place:
        if type(old) in (int, float) and type(value) in (int, float) and type(old)(value) == value:
            return type(old)(value)
        return tuple(value) if isinstance(old, tuple) and isinstance(value, list) else value
    changed = {place[0]: _replaced(value_at(old, place[:1]), place[1:], value)}
    return old | changed if isinstance(old, dict) else replace(old, **changed)


def _places(node: Any, place: Place) -> Iterator[Place]:
    if is_dataclass(node):
        names = [field.name for field in fields(node) if field.name not in ("kind", "smoking")]
    elif place == FAMILIES:
        names = list(node)
    else:
        yield place
        return
    for name in names:
        yield from _places(value_at(node, (name,)), (*place, name))
