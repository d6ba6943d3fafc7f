"""Frozen features, computed once for a data set and an encoder, in shards that survive a kill.

Only a shard that is missing imports torch.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock, Timeout

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs, part_of
from adame.errors import InputError
from adame.learners.base import Workspace
from adame.learners.pretrained import EncoderSpec, revision, weights_name
from adame.provenance.hashing import digest
from adame.provenance.storage import atomic, read_json, write_json

if TYPE_CHECKING:
    from adame.learners.frozen.encoders import FrozenEncoder

SHARD_ROWS = 1024
_VERSION = 1


def pinned(spec: EncoderSpec, workspace: Workspace) -> EncoderSpec:
    """`spec` with its weights' revision, and the precision of their first use with this cache."""
    name = digest(spec, spec.pretrained and revision(weights_name(spec.model)))
    key = f"encoder:pin:{name}"
    if key not in workspace.memo:
        path = workspace.cache and workspace.cache / "frozen" / f"{name}.json"
        if path and path.exists():
            workspace.memo[key] = replace(spec, **read_json(path, fix="Delete it."))
        else:
            from adame.learners.neural.device import check_gpu

            check_gpu(workspace.device)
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
    if (inputs := part_of(inputs, spec.kind)).kind != spec.kind:
        raise InputError(f"This model reads {spec.kind} inputs, and these are {inputs.kind}.")
    name = digest(_VERSION, SHARD_ROWS, spec, inputs.digest)
    owners = rows // SHARD_ROWS
    wanted: list[int] = np.unique(owners).tolist()

    def compute(shard: int) -> Floats:
        members = np.arange(shard * SHARD_ROWS, min((shard + 1) * SHARD_ROWS, len(inputs)))
        values = encoder(spec, bundled, workspace).encode(inputs, members)
        workspace.progress(wanted.index(shard) + 1, len(wanted))
        return values

    def read(shard: int, timeout: int) -> Any:
        if workspace.cache is None:
            if (key := f"frozen:{name}:{shard}") not in workspace.memo:
                workspace.memo[key] = compute(shard)
            return workspace.memo[key]
        if _read(path := workspace.cache / "frozen" / name / f"{shard:06d}.npy") is None:
            with FileLock(path.with_suffix(".lock"), timeout):
                if _read(path) is None:
                    with atomic(path) as scratch:
                        np.save(scratch, compute(shard))
        return _read(path)

    # Jobs that start together share the work: each first passes over what another has begun.
    for shard in wanted:
        with suppress(Timeout):
            read(shard, timeout=0)
    features = np.empty((len(rows), read(wanted[0], timeout=-1).shape[1]), np.float32)
    for shard in wanted:
        features[owners == shard] = read(shard, timeout=-1)[rows[owners == shard] % SHARD_ROWS]
    return features


def _read(path: Path) -> Floats | None:
    """None for a shard that is missing or cut short, which is then made again."""
    try:
        values: Floats = np.load(path, mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError):
        return None
    return values
