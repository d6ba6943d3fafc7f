"""Filters learnt from whitened patches, their pooled responses, and a head on a kernel of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.learners.base import Task, Workspace
from adame.learners.kernels.descriptor_kernel import DescriptorKernel, cell_shares, pixel_blocks
from adame.learners.kernels.learners import Patches
from adame.learners.neural.pixels import Pixels

_SAMPLED_IMAGES, _SAMPLED_PATCHES = 512, 64  # the second is for each image
NOISE = 10.0  # a variance of 8-bit values: patches flatter than this are not amplified
_WHITENING_FLOOR = 0.1
_ROUNDS = 5
THRESHOLD = 0.5  # in standard deviations of a response


@dataclass(frozen=True, eq=False)
class FilterBank:
    size: int
    cells: int
    signed: bool
    """Pool a filter's positive and negative responses apart."""
    filters: Floats
    """(3, side, side, count) float32, with the whitening folded in."""

    @classmethod
    def learn(cls, params: Patches, task: Task, workspace: Workspace) -> Self:
        random = np.random.default_rng(task.seed)
        rows = np.sort(random.permutation(task.rows)[:_SAMPLED_IMAGES])
        patches = np.concatenate(
            [
                random.permutation(_patches(image, params.side))[:_SAMPLED_PATCHES].copy()
                for block in pixel_blocks(task.inputs, rows, params.size, workspace)
                for image in block
            ]
        )
        variances, axes = np.linalg.eigh((patches.T @ patches).astype(np.float64) / len(patches))
        whitening = (axes / np.sqrt(variances + _WHITENING_FLOOR) @ axes.T).astype(np.float32)
        filters = whitening @ _directions(patches @ whitening, params.filters, random).T
        filters /= (patches @ filters).std() + 1e-6
        shaped = filters.reshape(3, params.side, params.side, -1)
        return cls(params.size, params.cells, not params.ignore_polarity, shaped)

    @property
    def places(self) -> int:
        """Of a patch, along one side."""
        return int(self.size - self.filters.shape[1] + 1)

    def of(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        blocks = pixel_blocks(inputs, rows, self.size, workspace)
        return np.concatenate([self.describe(block) for block in blocks])

    def describe(self, pixels: Pixels) -> Floats:
        """(n, width) for `pixels` (n, size, size, 3). Image by image, so n changes no rounding."""
        _, side, _, count = self.filters.shape
        shares = cell_shares(self.places, self.cells)
        pooled = []
        for image in pixels:
            responses = _patches(image, side) @ self.filters.reshape(-1, count)
            strengths = np.hstack([responses, -responses]) if self.signed else np.abs(responses)
            strengths -= THRESHOLD
            bands = shares @ np.maximum(strengths, 0, out=strengths).reshape(self.places, -1)
            pooled.append((shares @ bands.reshape(self.cells, self.places, -1)).ravel())
        return np.sqrt(np.stack(pooled))


def _patches(image: Pixels, side: int) -> Floats:
    """(places, 3 * side * side) every patch, with each channel centred, and at unit contrast."""
    windows = sliding_window_view(image.astype(np.float32), (side, side), axis=(0, 1))
    channels = windows.copy().reshape(-1, side * side)
    channels -= channels @ np.full((side * side, 1), side**-2, np.float32)
    patches: Floats = channels.reshape(-1, 3 * side * side)
    patches /= np.sqrt(np.einsum("nd,nd->n", patches, patches) / patches.shape[1] + NOISE)[:, None]
    return patches


def _directions(points: Floats, count: int, random: np.random.Generator) -> Floats:
    """(count, d) by spherical k-means in which a direction and its negative are one."""
    lengths = np.linalg.norm(points, axis=1)
    textured = points[lengths >= 0.5 * lengths.mean()]
    directions: Floats = random.choice(textured, count, replace=len(textured) < count)
    for _ in range(_ROUNDS):
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
        matches = points @ directions.T
        strengths = np.abs(matches)
        directions += (matches * (strengths == strengths.max(axis=1, keepdims=True))).T @ points
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
    return directions


class PatchFeatures(DescriptorKernel):
    format = "patches"
    stored_as = "bank", FilterBank

    def flops(self, rows: int) -> float:
        bank: FilterBank = self.descriptor
        return self.kernel.flops(rows) + 2.0 * rows * bank.places**2 * bank.filters.size
