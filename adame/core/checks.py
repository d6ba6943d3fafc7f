"""Turns what a caller passes into the arrays that the mathematics expects, or says what is off."""

import numpy as np
from numpy.typing import ArrayLike

from adame.core.arrays import Floats, Ints
from adame.errors import InputError


def checked_floats(values: ArrayLike, name: str, axes: tuple[str, ...]) -> Floats:
    """A finite, non-empty array with the named `axes`. Single precision is not widened."""
    shape = f"({', '.join(axes)})"
    try:
        array = np.asarray(values)
        if array.dtype not in (np.float32, np.float64):
            array = array.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, in an array of shape {shape}.") from None
    if array.ndim != len(axes) or array.size == 0:
        raise InputError(f"{name} has shape {array.shape}; it must be {shape}, and not empty.")
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(
            f"{name}{where} is {array[tuple(where)]}; every value must be finite. "
            "Clip probabilities away from 0 before taking their logarithm."
        )
    return array


def checked_scores(scores: ArrayLike) -> Floats:
    """(members, n, C), with two classes or more."""
    array = checked_floats(scores, "scores", ("members", "rows", "classes"))
    if array.shape[2] < 2:
        raise InputError(
            "scores has one class. Give a column per class: for a binary logit z, (-z/2, z/2)."
        )
    return array


def checked_gate(gate: ArrayLike, rows: int) -> Floats:
    """(n, gates) probabilities."""
    array = checked_floats(gate, "gate", ("rows", "gates"))
    check_rows(len(array), "gate", rows)
    wrong = (array.min(axis=1) < 0) | (np.abs(array.sum(axis=1) - 1) > 1e-2)
    if wrong.any():
        raise InputError(
            f"Row {wrong.argmax()} of gate is not a set of probabilities: each row must be "
            "non-negative and add up to 1. If these are logits, apply a softmax."
        )
    return array.astype(np.float64)


def checked_labels(labels: ArrayLike, rows: int, classes: int) -> Ints:
    """(n,) integers from 0 to C − 1."""
    array = _checked_indices(labels, "labels", rows)
    if array.max() >= classes:
        raise InputError(
            f"labels holds {array.max()}, and scores has {classes} classes. "
            f"Number the classes from 0 to {classes - 1}."
        )
    return array


def checked_domains(domains: ArrayLike, rows: int) -> Ints:
    """(n,) integers from 0 to p − 1, each of which occurs."""
    array = _checked_indices(domains, "domains", rows)
    present = np.unique(array)
    gaps = present != np.arange(len(present))
    if gaps.any():
        raise InputError(
            f"Domain {gaps.argmax()} has no rows. Number the domains from 0 without gaps, "
            "as np.unique(domains, return_inverse=True) does."
        )
    return array


def checked_penalties(penalty: ArrayLike, members: int) -> Floats:
    """(members,) from one number, or from one per member."""
    array = checked_floats(np.atleast_1d(penalty), "penalty", ("members",))
    if np.ndim(penalty) and len(array) != members:
        raise InputError(
            f"penalty has {len(array)} values for {members} members; give one, or one per member."
        )
    if array.min() < 0:
        raise InputError(f"penalty holds {array.min()}; it must be 0 or more.")
    return np.broadcast_to(array, members).astype(np.float64)


def check_rows(found: int, name: str, rows: int) -> None:
    if found != rows:
        raise InputError(
            f"{name} has {found} rows and scores has {rows}. They must describe the same rows, "
            "with scores as (members, rows, classes)."
        )


def _checked_indices(values: ArrayLike, name: str, rows: int) -> Ints:
    array = np.asarray(values)
    if array.ndim != 1:
        raise InputError(f"{name} has shape {array.shape}; it must hold one integer per row.")
    check_rows(len(array), name, rows)
    whole = array.dtype.kind in "biu" or (
        array.dtype.kind == "f" and np.isfinite(array).all() and (array == array.round()).all()
    )
    if not whole or array.min() < 0:
        raise InputError(
            f"{name} must be integers from 0; np.unique({name}, return_inverse=True) makes them."
        )
    return array.astype(np.intp)
