"""Coordinates in which a linear head's loss curves alike in all directions, so L-BFGS is quick."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from adame.core.arrays import Floats

Matrix: TypeAlias = Any
"""(m, d): a float32 array or a SciPy CSR matrix."""

_LOSS_CURVATURE = 0.05  # of a typical row's loss in its logits, part of the way through a fit
_FINAL_CURVATURE = 0.0005  # at the end of one that fits most rows well
_DIRECTIONS = 16
_PASSES = 2


class Coordinates:
    """A linear map from a move to the change in (d + 1, outputs) parameters, the bias last.

    Each parameter is measured in units of its rough curvature. Rare words and the bias then
    converge together, and one tolerance suits features of any scale. Dense features, and a
    kernel's most of all, also vary together along a few steep directions, which are flattened.
    """

    def __init__(self, features: Matrix, squares: Floats, penalty: Floats) -> None:
        """`squares` (d,) are the features' mean squares, and `penalty` is (d + 1, 1)."""
        flatten = not sparse.issparse(features) and min(features.shape) > _DIRECTIONS
        # Outside the steep directions the penalty soon outweighs the loss, and sets the units.
        curvature = _FINAL_CURVATURE if flatten else _LOSS_CURVATURE
        self.unit = 1 / np.sqrt(curvature * np.append(squares, 1.0)[:, None] + penalty)
        self.steep, self.shrink = np.empty((len(self.unit), 0)), np.empty((0, 1))
        self.products = 0
        """How many vectors were multiplied by the features, and by their transpose."""
        if flatten:
            self._flatten(features, penalty)

    def _flatten(self, features: Floats, penalty: Floats) -> None:
        """Find the steepest directions by subspace iteration, and level them with the last."""

        def curve(moves: Floats) -> Floats:
            self.products += moves.shape[1]
            change = moves * self.unit
            logits = features @ change[:-1].astype(np.float32) + change[-1].astype(np.float32)
            pulled = np.vstack([(logits.T @ features).T, logits.sum(axis=0)])
            gradient = _LOSS_CURVATURE * pulled / len(features) + penalty * change
            curved: Floats = gradient * self.unit
            return curved

        basis = np.random.default_rng(0).standard_normal((len(self.unit), _DIRECTIONS))
        for _ in range(_PASSES):
            basis = np.linalg.qr(curve(basis))[0]
        curvatures, rotation = np.linalg.eigh(basis.T @ curve(basis))
        curvatures = np.maximum(curvatures, 1.0)
        self.steep = basis @ rotation
        self.shrink = 1 - np.sqrt(curvatures[0] / curvatures)[:, None]

    def _levelled(self, values: Floats) -> Floats:
        if not len(self.shrink):
            return values
        levelled: Floats = values - self.steep @ (self.shrink * (self.steep.T @ values))
        return levelled

    def change(self, move: Floats) -> Floats:
        """The change in the parameters for a flat `move`."""
        change: Floats = self._levelled(move.reshape(len(self.unit), -1)) * self.unit
        return change

    def slope(self, gradient: Floats) -> Floats:
        """The flat gradient in the move, from that in the parameters."""
        return self._levelled(gradient * self.unit).ravel()
