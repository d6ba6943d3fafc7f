"""Inputs that come as a list of records, such as the JSON of a request."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from adame.data.names import listing
from adame.errors import InputError


def check_records(
    records: object, is_read: Callable[[Any], bool], required: Collection[str] = ()
) -> None:
    """Refuse a record that is empty, has a misspelt key, or lacks a `required` key.

    This must come before the records become a data frame, where a key that one of them lacks
    cannot be told from a missing value. `is_read` says whether the model reads a key.
    """
    if not (isinstance(records, list | tuple) and all(isinstance(r, Mapping) for r in records)):
        return
    first_with: dict[frozenset[Any], int] = {}
    for number, record in enumerate(records, 1):
        first_with.setdefault(frozenset(record), number)
    read = {key for keys in first_with for key in keys if is_read(key)}
    usual = read.union(*(keys for keys in first_with if keys >= read))
    for keys, number in first_with.items():
        lacking, unknown = read - keys, keys - usual
        if lacking and (unknown or lacking == read or not lacking.isdisjoint(required)):
            has = f", and has {_shown(unknown)}, which the model does not read" * bool(unknown)
            raise InputError(
                f"Record {number} lacks {_shown(lacking)}{has}. Spell each key as the model card "
                "does, and give null (in Python, None) for a missing value."
            )


def _shown(keys: Collection[Any]) -> str:
    return listing(sorted(map(repr, keys)))
