"""Checks that inputs, or a model to adapt, are of the type that a learner works with."""

from typing import TypeVar

from adame.data.inputs import Inputs, part_of
from adame.errors import InputError

T = TypeVar("T")


def require_inputs(inputs: Inputs, expected: type[T], reader: str) -> T:
    """The inputs, or the part of a table that has the `expected` type."""
    inputs = part_of(inputs, expected.kind)  # type: ignore[attr-defined]
    if not isinstance(inputs, expected):
        raise InputError(
            f"{reader} cannot read {inputs.kind} inputs. Use a learner or model made for them."
        )
    return inputs


def require_start(start: object, expected: type[T]) -> T:
    if not isinstance(start, expected):
        raise TypeError(f"cannot adapt a {type(start).__name__} as a {expected.__name__}")
    return start
