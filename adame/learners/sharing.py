"""Work that several models would each do on the same rows, done once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Bools, Ints
from adame.data.inputs import Inputs
from adame.learners.base import Workspace

T = TypeVar("T")

LIMIT = 512 << 20
"""The bytes that `remembered` keeps in a workspace. What was used longest ago goes first."""

_SHARED = "shared"
_LASTING = "encoder:"


def for_one_batch(workspace: Workspace) -> Workspace:
    """A workspace for one `Inputs`, in which `shared` remembers. It keeps only loaded encoders."""
    lasting = {key: value for key, value in workspace.memo.items() if key.startswith(_LASTING)}
    return replace(workspace, memo={**lasting, _SHARED: {}})


def shared(workspace: Workspace, what: str, rows: Ints, compute: Callable[[], T]) -> T:
    """`compute()`, or its earlier result for these rows, which the caller must not change.

    `what` is a hash of all else that decides the result. Training remembers nothing, since it
    would hold arrays of the data set's size.
    """
    results: dict[tuple[str, bytes], T] | None = workspace.memo.get(_SHARED)
    if results is None:
        return compute()
    key = what, rows.tobytes()
    if key not in results:
        results[key] = compute()
    return results[key]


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
