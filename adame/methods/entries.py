"""An entry of the params key `methods`: a name, or `{name, method, params, search}`.

Reading one runs no plugin, so only its form is checked here. `preflight` checks its keys.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from adame.data.names import tidy, unknown_name
from adame.errors import InputError
from adame.methods.registry import target

Listed: TypeAlias = str | dict[str, Any]
"""An entry as `params.yaml` holds it."""

_FIELDS = ("name", "method", "params", "search")
_RESERVED = ("majority", "recommended")
_LONGEST = 100


@dataclass(frozen=True)
class Entry:
    name: str
    """Labels the row."""
    method: str
    params: dict[str, Any] = field(default_factory=dict)
    search: dict[str, Any] | None = None
    """For each key, a list of values or `{low, high, log}`. None takes the method's default."""

    @property
    def algorithm(self) -> str:
        """The method, if the row has another name."""
        return "" if self.method == self.name else self.method

    @property
    def key(self) -> str:
        """Its place in `params.yaml`, for an error."""
        return f"methods.{self.name}"

    @property
    def choices(self) -> list[dict[str, Any]]:
        """Its params, and then those with each value that `search` lists."""
        lists = {key: each for key, each in (self.search or {}).items() if isinstance(each, list)}
        listed = ({key: value} for key, values in lists.items() for value in values)
        return [self.params, *(self.params | choice for choice in listed)]


def read_entries(methods: Iterable[Any]) -> tuple[Entry, ...]:
    entries: dict[str, Entry] = {}
    for entry in map(read_entry, methods):
        if entries.setdefault(entry.name, entry) != entry:
            raise taken(entry.name)
    return tuple(entries.values())


def taken(name: str) -> InputError:
    return InputError(f"methods has two rows called {name!r}. Give one of them another `name`.")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def check_space(key: str, space: Any) -> None:
    """`key` is the place of the whole search space."""
    if not isinstance(space, Mapping):
        raise InputError(f"{key} must map each key to a list of values, or to {{low, high, log}}.")
    for name, values in space.items():
        if isinstance(values, Mapping):
            _check_range(f"{key}.{name}", values)
        elif not (isinstance(values, list | tuple) and values):
            raise InputError(
                f"{key}.{name} is {values!r}. Give a list of values, or {{low, high, log}}. "
                "A fixed value belongs under `params`."
            )


def _check_range(key: str, ends: Mapping[str, Any]) -> None:
    for name in (name for name in ends if name not in ("low", "high", "log")):
        raise unknown_name(key, str(name), ["low", "high", "log"])
    low, high, log = ends.get("low"), ends.get("high"), ends.get("log", False)
    if not (is_number(low) and is_number(high)):
        raise InputError(f"{key} needs two numbers, as in {{low: 0.01, high: 10}}.")
    if ends["low"] >= ends["high"]:
        raise InputError(f"{key}.low is {low}, and must be below its high, {high}.")
    if not isinstance(log, bool):
        raise InputError(f"{key}.log is {log!r}, and must be true or false.")
    if log and ends["low"] <= 0:
        raise InputError(f"{key}.low is {low}, and must be above 0 when log is true.")


def read_entry(listed: Any) -> Entry:
    if isinstance(listed, str):
        target(listed)
        return Entry(listed, listed)
    given = listed if isinstance(listed, dict) else {}
    name, method = given.get("name", given.get("method")), given.get("method", given.get("name"))
    if not (isinstance(name, str) and isinstance(method, str)):
        raise InputError(
            f"methods holds {listed}. Give a method's name, or {{name: NAME, method: METHOD}}, "
            "with any `params` and `search`."
        )
    entry = Entry(str(name), str(method), given.get("params") or {}, given.get("search"))
    for key in (key for key in given if key not in _FIELDS):
        raise unknown_name(entry.key, str(key), _FIELDS)
    target(method)
    if name != method and not (0 < len(name) <= _LONGEST and name == tidy(name)):
        raise InputError(
            f"methods holds the name {name!r}. Use 1 to {_LONGEST} characters that can be seen, "
            "with single spaces between words."
        )
    if name != method and name in _RESERVED:
        raise InputError(f"methods holds the name {name}, which every table uses. Choose another.")
    if not isinstance(entry.params, dict):
        raise InputError(f"{entry.key}.params must be a section of `key: value` lines.")
    if entry.search is not None:
        check_space(f"{entry.key}.search", entry.search)
    return entry
