"""From scores to answers. The objective moves the decision, and no probability."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from adame.arrays import Floats
from adame.core.objective import Goal
from adame.core.softmax import softmax

_SOFTNESS = 0.2  # in logits: a row this near the boundary counts as partly wrong
_DOUBT = 20  # a group of this many rows is believed by half


@dataclass(frozen=True, eq=False)
class Answers:
    predicted: NDArray[Any]
    """(n,) class indices, or values."""
    probabilities: Floats
    """(n, C), with no column for values."""
    gate: Floats
    """(n, gates)"""


@dataclass(frozen=True, eq=False)
class Rule:
    offsets: Floats | None = None
    """(gates, C) added to the logits, under the gate, before deciding."""
    costs: Floats | None = None
    """(C, C) by true and then predicted class."""
    scaling: Floats | None = None
    """(2,) the mean and standard deviation that turn a score into a value."""

    def answer(self, scores: Floats, gate: Floats) -> Answers:
        if self.scaling is not None:
            return Answers(self.scaling[0] + self.scaling[1] * scores[:, 0], scores[:, :0], gate)
        moved = scores if self.offsets is None else scores + gate @ self.offsets
        gains = moved if self.costs is None else -softmax(moved) @ self.costs
        return Answers(gains.argmax(axis=1), softmax(scores), gate)


def fit_offsets(
    logits: Floats, gate: Floats, start: Floats, goal: Goal, stiffness: float
) -> Floats:
    """Offsets (gates, C) near `start` that lower the worst mixture of the groups' smoothed errors.

    Cross-entropy will not do here: where two groups with different classes look alike, it is
    least at even odds, and then the slightest lean gets one of them all wrong. `stiffness`, in
    rows, holds the offsets near `start`.
    """
    base, shares, own = logits + gate @ start, goal.shares, (np.arange(len(logits)), goal.labels)
    features = np.c_[gate, np.full(len(gate), 3.0)]  # a move under all gates at once costs less
    worth = 1 / np.bincount(goal.groups, shares**2)
    belief = worth / (worth + _DOUBT)

    def loss(move: Floats) -> tuple[float, Floats]:
        chosen = softmax((base + features @ move.reshape(-1, base.shape[1])) / _SOFTNESS)
        right = chosen[own]
        errors = np.bincount(goal.groups, shares * (1 - right))
        value, mixture = goal.mixtures.smooth(errors.mean() + belief * (errors - errors.mean()))
        mixture = mixture * belief + mixture @ (1 - belief) / len(belief)
        slopes = chosen * right[:, None]
        slopes[own] -= right
        gradient = features.T @ (slopes * (mixture[goal.groups] * shares / _SOFTNESS)[:, None])
        pull = stiffness / len(base) * move
        return value + float(pull @ move) / 2, gradient.ravel() + pull

    zero = np.zeros(features.shape[1] * base.shape[1])
    move = minimize(loss, zero, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
    moves = move.reshape(-1, base.shape[1])
    offsets: Floats = start + moves[:-1] + 3.0 * moves[-1]
    return offsets
