"""Nyström's features for the Gaussian kernel, so that a linear head can be a kernel machine."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adame.arrays import Floats

_JITTER = 1e-3  # equal landmarks would make their kernel matrix singular
GAIN = 2.0  # landmarks span only part of a row's kernel, which has length 1 in full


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
