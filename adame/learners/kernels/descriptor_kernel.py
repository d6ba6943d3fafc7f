"""A Gaussian kernel on a fixed description of each image: the features of `hog` and `patches`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.learners.base import Task, Workspace
from adame.learners.heads.model import Featuriser
from adame.learners.kernels.kernel import Kernel, blended, drawn_rows
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.neural.pixels import Pixels, pixel_reader
from adame.learners.sharing import remembered
from adame.provenance.hashing import digest
from adame.provenance.storage import read_json, write_json

_BLOCK_PIXELS = 1 << 16
_BLOCK_ROWS = 1024  # described at once: a description is far wider than the features kept of it


def pixel_blocks(inputs: Inputs, rows: Ints, size: int, workspace: Workspace) -> Iterator[Pixels]:
    """The images of `rows`, in blocks so small that the work on one stays in the CPU's cache."""
    read = pixel_reader(inputs, size, workspace)
    step = max(1, _BLOCK_PIXELS // size**2)
    return (read(rows[first : first + step]) for first in range(0, len(rows), step))


def cell_shares(places: int, cells: int) -> Floats:
    """(cells, places) each cell's weights on the places along a side, falling off to the next."""
    offsets = (np.arange(places) + 0.5) * cells / places - 0.5
    shares = np.maximum(0, 1 - np.abs(offsets - np.arange(cells)[:, None]))
    normalised: Floats = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
    return normalised


@dataclass(frozen=True, eq=False)
class DescriptorKernel(Featuriser):
    stored_as: ClassVar[tuple[str, Any]]
    """The key of the descriptor's settings in their file, and the descriptor's class."""

    descriptor: Any
    """A dataclass whose `of(inputs, rows, workspace)` is (len(rows), width) float32."""
    centre: Floats
    """(width,)"""
    kernel: Kernel

    @classmethod
    def fit(
        cls, descriptor: Any, task: Task, workspace: Workspace, landmarks: int, gamma: float
    ) -> Self:
        rows, groups = drawn_rows(task, landmarks)
        raw = descriptor.of(task.inputs, rows, workspace)
        centre = raw.mean(axis=0, dtype=np.float64).astype(np.float32)
        points = blended(_unit(raw - centre), groups, landmarks)
        return cls(descriptor, centre, Kernel(points, gamma))

    @cached_property
    def _digest(self) -> str:
        return digest(self.descriptor, self.centre, self.kernel)

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        width = len(self.kernel.landmarks)

        def compute(rows: Ints) -> Floats:
            features = np.empty((len(rows), width), np.float32)
            for first in range(0, len(rows), _BLOCK_ROWS):
                block = slice(first, first + _BLOCK_ROWS)
                raw = self.descriptor.of(inputs, rows[block], workspace)
                features[block] = self.kernel.transform(_unit(raw - self.centre))
            return features

        return remembered(workspace, self._digest, (width,), inputs, rows, compute)

    def flops(self, rows: int) -> float:
        return self.kernel.flops(rows)

    def save(self, folder: Path) -> None:
        key, settings = self.stored_as[0], dict(vars(self.descriptor))
        arrays = {k: settings.pop(k) for k in [*settings] if isinstance(settings[k], np.ndarray)}
        write_json(folder / f"{self.format}.json", {key: settings, "gamma": self.kernel.gamma})
        arrays |= {"centre": self.centre, "landmarks": self.kernel.landmarks}
        write_arrays(folder / "features.safetensors", **arrays)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        (key, descriptor_type), stored = cls.stored_as, read_json(folder / f"{cls.format}.json")
        arrays = read_arrays(folder / "features.safetensors")
        centre, kernel = arrays.pop("centre"), Kernel(arrays.pop("landmarks"), stored["gamma"])
        return cls(descriptor_type(**stored[key], **arrays), centre, kernel)


def _unit(features: Floats) -> Floats:
    unit: Floats = features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-12)
    return unit
