"""Histograms of oriented gradients, and a linear head on a kernel of them."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.learners.base import Workspace
from adame.learners.kernels.descriptor_kernel import DescriptorKernel, cell_shares, pixel_blocks
from adame.learners.neural.pixels import Pixels
from adame.learners.sharing import remembered
from adame.provenance.hashing import digest

ORIENTATIONS, DIRECTIONS = 9, 12
DIRECTION_WEIGHT = 0.7
NEIGHBOURHOOD = 1.5  # in cells: how far around a cell its contrast is measured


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
