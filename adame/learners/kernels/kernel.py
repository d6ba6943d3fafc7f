"""Nyström's features for the Gaussian kernel, so that a linear head can be a kernel machine."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.learners.base import Task
from adame.learners.rare_values import FEWEST_GROUPS, groups_of

_JITTER = 1e-3  # equal landmarks would make their kernel matrix singular
GAIN = 2.0  # landmarks span only part of a row's kernel, which has length 1 in full
_FEWEST_DRAWN, _BLOCK_ROWS = 64, 512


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
    for first in range(0, min(count, len(points)), _BLOCK_ROWS):
        nearest = np.arange(first, min(first + _BLOCK_ROWS, count, len(points)))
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
