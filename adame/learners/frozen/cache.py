"""Frozen features, computed once for a data set and an encoder, in shards that survive a kill.

Only a shard that is missing imports torch.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock, Timeout

from adame.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.errors import InputError
from adame.hashing import digest
from adame.learners.base import Workspace
from adame.learners.frozen.learner import EncoderSpec
from adame.learners.frozen.sources import folder_revision
from adame.storage import atomic, read_json, write_json

if TYPE_CHECKING:
    from adame.learners.frozen.encoders import FrozenEncoder

SHARD_ROWS = 1024
_VERSION = 1


def pinned(spec: EncoderSpec, workspace: Workspace) -> EncoderSpec:
    """`spec` with a revision and a precision: those of its first use with this cache."""
    name = digest(spec, folder_revision(spec.model))
    key = f"encoder:pin:{name}"
    if key not in workspace.memo:
        path = workspace.cache and workspace.cache / "frozen" / f"{name}.json"
        if path and path.exists():
            workspace.memo[key] = replace(spec, **read_json(path))
        else:
            found = workspace.memo[key] = encoder(spec, None, workspace).spec
            if path:
                write_json(path, {"revision": found.revision, "precision": found.precision})
    result: EncoderSpec = workspace.memo[key]
    return result


def encoder(spec: EncoderSpec, bundled: Path | None, workspace: Workspace) -> "FrozenEncoder":
    """The loaded network, which stays in the memo."""
    from adame.learners.frozen.encoders import load_encoder
    from adame.learners.neural.device import pick_device

    def key(spec: EncoderSpec) -> str:
        return f"encoder:{digest(spec, workspace.device)}"

    loaded: FrozenEncoder | None = workspace.memo.get(key(spec))
    if loaded is None:
        loaded = load_encoder(spec, bundled, pick_device(workspace.device))
        workspace.memo[key(loaded.spec)] = loaded
    return loaded


def raw_features(
    spec: EncoderSpec, bundled: Path | None, inputs: Inputs, rows: Ints, workspace: Workspace
) -> Floats:
    """(len(rows), d) float32 for one row or more. `spec` is pinned."""
    if inputs.kind != spec.kind:
        raise InputError(f"This model reads {spec.kind} inputs, and these are {inputs.kind}.")
    name = digest(_VERSION, SHARD_ROWS, spec, inputs.digest)

    def compute(shard: int) -> Floats:
        members = np.arange(shard * SHARD_ROWS, min((shard + 1) * SHARD_ROWS, len(inputs)))
        return encoder(spec, bundled, workspace).encode(inputs, members)

    owners = rows // SHARD_ROWS
    wanted: list[int] = np.unique(owners).tolist()
    features: Floats | None = None
    pending, waited = wanted.copy(), set()
    while pending:
        shard = pending.pop(0)
        if workspace.cache is None:
            key = f"frozen:{name}:{shard}"
            fresh = key not in workspace.memo
            values = workspace.memo[key] = compute(shard) if fresh else workspace.memo[key]
        else:
            path = workspace.cache / "frozen" / name / f"{shard:06d}.npy"
            values = _read(path)
            fresh = values is None
            if fresh:
                # Jobs that start together share the work: each passes over a shard that
                # another has begun, and waits for it only when nothing else is left.
                try:
                    with FileLock(path.with_suffix(".lock"), -1 if shard in waited else 0):
                        if (values := _read(path)) is None:
                            values = compute(shard)
                            with atomic(path) as scratch:
                                np.save(scratch, values)
                except Timeout:
                    waited.add(shard)
                    pending.append(shard)
                    continue
        if features is None:
            features = np.empty((len(rows), values.shape[1]), np.float32)
        here = np.flatnonzero(owners == shard)
        features[here] = values[rows[here] % SHARD_ROWS]
        if fresh:
            workspace.progress(len(wanted) - len(pending), len(wanted))
    assert features is not None
    return features


def _read(path: Path) -> Floats | None:
    """None for a shard that is missing or cut short, which is then made again."""
    try:
        values: Floats = np.load(path, mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError):
        return None
    return values
