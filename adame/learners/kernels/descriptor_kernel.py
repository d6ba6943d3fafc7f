"""A Gaussian kernel on a fixed description of each image: the features of `hog` and `patches`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from adame.arrays import Floats, Ints
from adame.data.inputs import Images, Inputs
from adame.hashing import digest
from adame.learners.base import Task, Workspace
from adame.learners.kernels.kernel import Kernel
from adame.learners.kernels.row_memo import remembered
from adame.learners.neural.pixels import Pixels, pixel_reader
from adame.learners.type_checks import require_inputs

_BLOCK_PIXELS = 1 << 16
_BLOCK_ROWS = 1024  # described at once: a description is far wider than the features kept of it


class Descriptor(Protocol):
    def of(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        """(len(rows), width) float32, for one row or more."""


D = TypeVar("D", bound=Descriptor)


def pixel_blocks(inputs: Inputs, rows: Ints, size: int, workspace: Workspace) -> Iterator[Pixels]:
    """The images of `rows`, in blocks so small that the work on one stays in the CPU's cache."""
    read = pixel_reader(require_inputs(inputs, Images, "This model"), size, workspace)
    step = max(1, _BLOCK_PIXELS // size**2)
    return (read(rows[first : first + step]) for first in range(0, len(rows), step))


def cell_shares(places: int, cells: int) -> Floats:
    """(cells, places) each cell's weights on the places along a side, falling off to the next."""
    offsets = (np.arange(places) + 0.5) * cells / places - 0.5
    shares = np.maximum(0, 1 - np.abs(offsets - np.arange(cells)[:, None]))
    normalised: Floats = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
    return normalised


@dataclass(frozen=True, eq=False)
class DescriptorKernel(Generic[D]):
    """A subclass adds `save` and `load`."""

    descriptor: D
    centre: Floats
    """(width,)"""
    kernel: Kernel

    @classmethod
    def fit(
        cls, descriptor: D, task: Task, workspace: Workspace, landmarks: int, gamma: float
    ) -> Self:
        chosen = np.random.default_rng(task.seed).permutation(task.rows)[:landmarks]
        raw = descriptor.of(task.inputs, np.sort(chosen), workspace)
        centre = raw.mean(axis=0, dtype=np.float64).astype(np.float32)
        return cls(descriptor, centre, Kernel(_unit(raw - centre).astype(np.float16), gamma))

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

        return remembered(workspace, self._digest, width, inputs, rows, compute)


def _unit(features: Floats) -> Floats:
    unit: Floats = features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-12)
    return unit
