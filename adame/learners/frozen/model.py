"""A linear head on an encoder's standardised features, and on a kernel of them if asked."""

import shutil
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.errors import InputError
from adame.learners.base import Task, Workspace
from adame.learners.frozen.cache import encoder, pinned, raw_features
from adame.learners.heads.model import Featuriser
from adame.learners.kernels.kernel import Kernel, blended, drawn_rows
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.pretrained import EncoderSpec
from adame.learners.sharing import remembered
from adame.provenance.hashing import digest
from adame.provenance.storage import atomic, read_json, write_json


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
