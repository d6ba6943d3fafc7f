"""Nyström's features for the Gaussian kernel, so that a linear head can be a kernel machine.

`DescriptorKernel` applies them to a description of each image, for `hog` and `patches`.
"""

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
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.neural.pixels import Pixels, pixel_reader
from adame.learners.rare_values import FEWEST_GROUPS, groups_of
from adame.learners.sharing import remembered
from adame.provenance.hashing import digest
from adame.provenance.storage import read_json, write_json

_JITTER = 1e-3  # equal landmarks would make their kernel matrix singular
GAIN = 2.0  # landmarks span only part of a row's kernel, which has length 1 in full
_FEWEST_DRAWN, _BLENDED_ROWS = 64, 512

_BLOCK_PIXELS = 1 << 16
_BLOCK_ROWS = 1024  # described at once: a description is far wider than the features kept of it


@dataclass(frozen=True, eq=False)
class Kernel:
    landmarks: Floats
    """(k, d) float16, as each member saves its own."""
    gamma: float

    def _similarity(self, features: Floats) -> Floats:
        landmarks = self.landmarks.astype(np.float64)
        distances: Floats = -2 * (features @ landmarks.T)
        distances += (features**2).sum(axis=1, keepdims=True)
        distances += (landmarks**2).sum(axis=1)
        distances *= -self.gamma
        return np.exp(distances, out=distances)

    @cached_property
    def root(self) -> Floats:
        gram = self._similarity(self.landmarks.astype(np.float64))
        root: Floats = np.linalg.cholesky(gram + _JITTER * np.eye(len(gram)))
        return root

    def transform(self, features: Floats) -> Floats:
        """(n, k) for `features` (n, d). In float64, so that n leaves no trace in the rounding."""
        from scipy.linalg import solve_triangular

        similarity = self._similarity(features.astype(np.float64))
        whitened: Floats = solve_triangular(self.root, similarity.T, lower=True, overwrite_b=True)
        return (whitened.T * GAIN).astype(np.float32)

    def flops(self, rows: int) -> float:
        count, width = self.landmarks.shape
        return float(rows * count * (2 * width + count))


def drawn_rows(task: Task, landmarks: int) -> tuple[Ints, Ints]:
    """Random rows of the task to blend so many landmarks from, and the groups of those rows."""
    count = max(2 * landmarks, _FEWEST_DRAWN)
    drawn = np.random.default_rng(task.seed).permutation(len(task.rows))[:count]
    return task.rows[drawn], groups_of(task)[drawn]


def blended(points: Floats, groups: Ints, count: int) -> Floats:
    """(count, d) landmarks of length 1, as float16, from `points` (n, d) of length 1.

    A landmark is stored with the model, and one example's features come close to being that
    example. So each of the first points is averaged with the nearest ones of two other groups.
    """
    points, blocks = points.astype(np.float64), []
    for first in range(0, min(count, len(points)), _BLENDED_ROWS):
        nearest = np.arange(first, min(first + _BLENDED_ROWS, count, len(points)))
        total = points[nearest]
        similarity = total @ points.T
        for _ in range(FEWEST_GROUPS - 1):
            # Similarities lie within 2 of each other, so a used group comes after all the others.
            similarity -= 3 * (groups[nearest, None] == groups)
            similarity[np.arange(len(nearest)), nearest] = -np.inf
            nearest = similarity.argmax(axis=1)
            total += points[nearest]
        blocks.append(total / (np.linalg.norm(total, axis=1, keepdims=True) + 1e-12))
    return np.vstack(blocks).astype(np.float16)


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
