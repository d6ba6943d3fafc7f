"""Fixed descriptions of a small image: its oriented gradients, or its responses to filters."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.learners.base import Task, Workspace
from adame.learners.kernels.kernel import DescriptorKernel, cell_shares, pixel_blocks
from adame.learners.neural.pixels import Pixels
from adame.learners.sharing import remembered
from adame.provenance.hashing import digest

ORIENTATIONS, DIRECTIONS = 9, 12
DIRECTION_WEIGHT = 0.7
NEIGHBOURHOOD = 1.5  # in cells: how far around a cell its contrast is measured

_SAMPLED_IMAGES, _SAMPLED_PATCHES = 512, 64  # the second is for each image
NOISE = 10.0  # a variance of 8-bit values: patches flatter than this are not amplified
_WHITENING_FLOOR = 0.1
_ROUNDS = 5
THRESHOLD = 0.5  # in standard deviations of a response


@dataclass(frozen=True)
class Histograms:
    size: int
    cells: int
    signed: bool
    """Add histograms that tell a step from dark to light from its reverse."""

    @property
    def width(self) -> int:
        return self.cells**2 * (ORIENTATIONS + self.signed * DIRECTIONS)

    def of(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        """(len(rows), width)"""

        def compute(rows: Ints) -> Floats:
            blocks = pixel_blocks(inputs, rows, self.size, workspace)
            return np.concatenate([self.describe(block) for block in blocks])

        return remembered(workspace, digest(self), (self.width,), inputs, rows, compute)

    def describe(self, pixels: Pixels) -> Floats:
        """(n, width) for `pixels` (n, size, size, 3)."""
        channels = np.ascontiguousarray(np.moveaxis(pixels, 3, 0), np.float32) / 255
        down, across = np.gradient(channels, axis=(2, 3))
        # Doubling each channel's angle before the mean keeps opposite edges from cancelling.
        cosine, sine = (across**2 - down**2).mean(0), 2 * (across * down).mean(0)
        parts = [self._pool((cosine**2 + sine**2) ** 0.25, sine, cosine, ORIENTATIONS)]
        if self.signed:
            down, across = down.mean(0), across.mean(0)
            pooled = self._pool(np.hypot(down, across), down, across, DIRECTIONS)
            parts.append(DIRECTION_WEIGHT * pooled)
        return np.hstack(parts)

    def _pool(self, strength: Floats, sine: Floats, cosine: Floats, bins: int) -> Floats:
        """Share each pixel's `strength` among the nearest bins of its angle, and nearest cells."""
        place = np.arctan2(sine, cosine) * np.float32(bins / (2 * np.pi))
        shares = cell_shares(self.size, self.cells)
        votes = []
        for centre in range(bins):
            distance = np.abs(place - centre)
            distance = np.minimum(distance, np.abs(bins - distance))
            votes.append(shares @ (strength * np.maximum(0, 1 - distance)) @ shares.T)
        counts = np.stack(votes, axis=1)
        energy = gaussian_filter((counts**2).sum(axis=1), (0, NEIGHBOURHOOD, NEIGHBOURHOOD))
        energy += 0.01 * energy.mean(axis=(1, 2), keepdims=True) + 1e-8
        pooled: Floats = np.sqrt(counts / np.sqrt(energy[:, None])).reshape(len(counts), -1)
        return pooled


class HogFeatures(DescriptorKernel):
    format = "hog"
    stored_as = "histograms", Histograms


@dataclass(frozen=True, eq=False)
class FilterBank:
    size: int
    cells: int
    signed: bool
    """Pool a filter's positive and negative responses apart."""
    filters: Floats
    """(3, side, side, count) float32, with the whitening folded in."""

    @classmethod
    def learn(
        cls,
        task: Task,
        workspace: Workspace,
        *,
        size: int,
        side: int,
        count: int,
        cells: int,
        signed: bool,
    ) -> Self:
        random = np.random.default_rng(task.seed)
        rows = np.sort(random.permutation(task.rows)[:_SAMPLED_IMAGES])
        patches = np.concatenate(
            [
                random.permutation(_patches(image, side))[:_SAMPLED_PATCHES].copy()
                for block in pixel_blocks(task.inputs, rows, size, workspace)
                for image in block
            ]
        )
        variances, axes = np.linalg.eigh((patches.T @ patches).astype(np.float64) / len(patches))
        whitening = (axes / np.sqrt(variances + _WHITENING_FLOOR) @ axes.T).astype(np.float32)
        filters = whitening @ _directions(patches @ whitening, count, random).T
        filters /= (patches @ filters).std() + 1e-6
        shaped = filters.reshape(3, side, side, -1)
        return cls(size, cells, signed, shaped)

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
