"""Work that several models would each do on the same rows, done once while predicting."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from adame.arrays import Ints
from adame.learners.base import Workspace

T = TypeVar("T")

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
