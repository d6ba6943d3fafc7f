"""A linear head on an encoder's standardised features, and on a kernel of them if asked.

The features are computed once for a data set and an encoder, in shards that survive a kill. Only
a shard that is missing imports torch.
"""

import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from filelock import FileLock, Timeout

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs, part_of
from adame.errors import InputError
from adame.learners.base import Task, Workspace
from adame.learners.heads.model import Featuriser
from adame.learners.kernels.kernel import Kernel, blended, drawn_rows
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.pretrained import EncoderSpec, revision, weights_name
from adame.learners.sharing import remembered
from adame.provenance.hashing import digest
from adame.provenance.storage import atomic, read_json, write_json

if TYPE_CHECKING:
    from adame.learners.frozen.encoders import FrozenEncoder

SHARD_ROWS = 1024
_VERSION = 1


def encoder_folder(spec: EncoderSpec, assets: Path) -> Path:
    """Encoders that differ only in their pooling or precision have the same files."""
    identity = spec.kind, spec.model, spec.revision, spec.length if spec.kind == "image" else 0
    return assets / f"encoder-{digest(identity)}"


@dataclass(frozen=True, eq=False)
class FrozenFeatures(Featuriser):
    format = "frozen"

    spec: EncoderSpec
    centre: Floats
    """(d,)"""
    scale: Floats
    """(d,)"""
    kernel: Kernel | None = None
    assets: Path | None = None

    @classmethod
    def fit(cls, spec: EncoderSpec, task: Task, workspace: Workspace) -> Self:
        spec = pinned(spec, workspace)
        raw = raw_features(spec, None, task.inputs, task.rows, workspace)
        spread = raw.std(axis=0, dtype=np.float64)
        # The floor keeps a unit that is almost dead on these rows from swamping other rows.
        scale = np.maximum(spread, 0.1 * np.median(spread)) + 1e-6
        centre = raw.mean(axis=0, dtype=np.float64)
        return cls(spec, centre.astype(np.float32), scale.astype(np.float32))

    def with_kernel(self, task: Task, workspace: Workspace, landmarks: int, gamma: float) -> Self:
        rows, groups = drawn_rows(task, landmarks)
        points = blended(self.transform(task.inputs, rows, workspace), groups, landmarks)
        return replace(self, kernel=Kernel(points, gamma))

    def flops(self, rows: int) -> float:
        return self.kernel.flops(rows) if self.kernel else 0.0

    def notes(self) -> dict[str, str]:
        spec = self.spec
        return {"encoder": spec.model, "revision": str(spec.revision), "precision": spec.precision}

    @cached_property
    def _digest(self) -> str:
        return digest(self.spec, self.centre, self.scale, self.kernel)

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        features, kernel = self._standardised(inputs, rows, workspace), self.kernel
        if kernel is None:
            return features

        def compute(missing: Ints) -> Floats:
            order = np.argsort(rows)
            return kernel.transform(features[order[np.searchsorted(rows, missing, sorter=order)]])

        shape = (len(kernel.landmarks),)
        mapped = remembered(workspace, self._digest, shape, inputs, rows, compute)
        return np.hstack([features, mapped])

    def _standardised(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        if len(rows):
            features = raw_features(self.spec, self.bundled, inputs, rows, workspace)
        else:
            features = np.empty((0, len(self.centre)), np.float32)
        features -= self.centre
        features /= self.scale
        # Unit length lets one penalty and one gamma suit encoders of any width.
        features /= np.linalg.norm(features, axis=1, keepdims=True) + 1e-12
        return features

    @property
    def bundled(self) -> Path | None:
        return self.assets and encoder_folder(self.spec, self.assets)

    def bundle(self, assets: Path) -> None:
        if (folder := encoder_folder(self.spec, assets)).exists():
            return
        with atomic(folder) as scratch:
            if self.bundled:
                shutil.copytree(self.bundled, scratch)
            else:
                scratch.mkdir()
                encoder(self.spec, None, Workspace(device="cpu")).save(scratch)

    def save(self, folder: Path) -> None:
        gamma = self.kernel and self.kernel.gamma
        write_json(folder / "encoder.json", {"encoder": asdict(self.spec), "gamma": gamma})
        extra = {"landmarks": self.kernel.landmarks} if self.kernel else {}
        write_arrays(folder / "features.safetensors", centre=self.centre, scale=self.scale, **extra)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        stored = read_json(folder / "encoder.json")
        arrays = read_arrays(folder / "features.safetensors")
        kernel = Kernel(arrays["landmarks"], stored["gamma"]) if "landmarks" in arrays else None
        spec = EncoderSpec(**stored["encoder"])
        features = cls(spec, arrays["centre"], arrays["scale"], kernel, assets)
        if features.bundled and not features.bundled.is_dir():
            raise InputError(
                f"The encoder {spec.model} is missing from {assets}. Export the model again."
            )
        return features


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
