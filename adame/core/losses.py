"""Softmax, and the loss of each example: cross-entropy, or a value's squared or absolute error."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Floats, Ints

ROUNDING = 0.05
"""Within about this many standard deviations of 0 the absolute loss is rounded, for Newton."""


def log_softmax(logits: Floats) -> Floats:
    """Log-probabilities, in the shape of `logits` (..., C)."""
    shifted: Floats = logits - logits.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted


def softmax(logits: Floats) -> Floats:
    """Probabilities, in the shape of `logits` (..., C)."""
    odds: Floats = np.exp(logits - logits.max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


def cross_entropy(logits: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Each example's loss (n,) and its gradient (n, C) in `logits` (n, C), for `labels` (n,)."""
    at_label = np.arange(len(labels)), labels
    odds = logits - logits.max(axis=1, keepdims=True)
    margin = odds[at_label]
    np.exp(odds, out=odds)
    total = odds.sum(axis=1)
    odds /= total[:, None]
    odds[at_label] -= 1
    return np.log(total) - margin, odds


class Loss(Protocol):
    """What the weights of an ensemble minimise. Scores are (n, C), or (n, 1) for values."""

    measure: str
    """The name of the figure by which a fit with this loss is judged."""
    power: int
    """That figure is this root of the mean of this power of the errors."""

    def each(self, scores: Floats, targets: NDArray[Any]) -> tuple[Floats, Floats]:
        """Each example's loss (n,), and its gradient (n, C) in `scores`."""

    def curvature(self, gradient: Floats, targets: NDArray[Any]) -> Floats:
        """(n, C) the diagonal part of each example's Hessian. It may overwrite `gradient`."""

    def centred(self, scores: Floats, curvature: Floats) -> Floats:
        """`scores` (members, n, C) without the part that cannot change the loss, in place."""
        return scores

    def constant(self, targets: NDArray[Any], weights: Floats, outputs: int) -> Floats:
        """(outputs,) the scores of a model that ignores its input."""
        return np.asarray(targets.mean(keepdims=True))


class CrossEntropy(Loss):
    measure, power = "error", 1

    def each(self, scores: Floats, targets: NDArray[Any]) -> tuple[Floats, Floats]:
        return cross_entropy(scores, targets)

    def curvature(self, gradient: Floats, targets: NDArray[Any]) -> Floats:
        gradient[np.arange(len(targets)), targets] += 1
        return gradient

    def centred(self, scores: Floats, curvature: Floats) -> Floats:
        scores -= np.einsum("mnc,nc->mn", scores, curvature)[..., None]
        return scores

    def constant(self, targets: NDArray[Any], weights: Floats, outputs: int) -> Floats:
        return np.asarray(np.log(np.bincount(targets, weights, outputs) + 1e-9))


class SquaredError(Loss):
    measure, power = "rmse", 2

    def each(self, scores: Floats, targets: NDArray[Any]) -> tuple[Floats, Floats]:
        errors = scores - targets[:, None]
        return errors[:, 0] ** 2 / 2, errors

    def curvature(self, gradient: Floats, targets: NDArray[Any]) -> Floats:
        return np.ones_like(gradient)


class AbsoluteError(Loss):
    measure, power = "mae", 1

    def each(self, scores: Floats, targets: NDArray[Any]) -> tuple[Floats, Floats]:
        errors = scores - targets[:, None]
        lengths = np.hypot(errors, ROUNDING)
        return lengths[:, 0], errors / lengths

    def curvature(self, gradient: Floats, targets: NDArray[Any]) -> Floats:
        return np.asarray((1 - gradient**2).clip(0) ** 1.5 / ROUNDING)
