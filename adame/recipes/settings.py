"""Declares a field of a params dataclass, without importing the library that validates it."""

from dataclasses import field
from typing import TypeVar

T = TypeVar("T")


def setting(default: T, description: str, **limits: float) -> T:
    """A params key, with its one-line documentation and its range.

    `limits` takes pydantic's names: `ge`, `gt`, `le`, `lt` and `min_length`. They are enforced
    when `params.yaml` is read, and `docs/params.md` is generated from them.
    """
    return field(default=default, metadata={"description": description, **limits})
