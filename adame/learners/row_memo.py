"""Pixels and features that several models would each compute for the same rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adame.arrays import Bools, Ints
from adame.data.inputs import Inputs
from adame.learners.base import Workspace

LIMIT = 512 << 20
"""The bytes that one workspace keeps. The features that were used longest ago go first."""


def remembered(
    workspace: Workspace,
    what: str,
    shape: tuple[int, ...],
    inputs: Inputs,
    rows: Ints,
    compute: Callable[[Ints], NDArray[Any]],
    dtype: type = np.float32,
) -> NDArray[Any]:
    """`compute(rows)`, as (len(rows), *shape). `what` is a hash of all else behind it."""
    needed = len(inputs) * np.empty(shape, dtype).nbytes
    if not len(rows):
        return np.empty((0, *shape), dtype)
    if needed > LIMIT:
        return compute(rows)
    kept: dict[str, tuple[NDArray[Any], Bools]] = workspace.memo.setdefault("rows", {})
    key = f"{what}:{inputs.digest}"
    entry = kept.pop(key, None)
    while needed + sum(values.nbytes for values, _ in kept.values()) > LIMIT:
        del kept[next(iter(kept))]
    if entry is None:
        entry = np.empty((len(inputs), *shape), dtype), np.zeros(len(inputs), bool)
    values, known = kept[key] = entry
    missing = np.unique(rows[~known[rows]])
    if len(missing):
        values[missing] = compute(missing)
        known[missing] = True
    return values[rows]


def forgetful(workspace: Workspace) -> Workspace:
    """A copy that has all of `workspace`'s memo but the remembered rows."""
    return replace(workspace, memo={k: v for k, v in workspace.memo.items() if k != "rows"})
