"""Softmax, and the loss of each row: cross-entropy, or a value's squared or absolute error."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Floats, Ints

Loss: TypeAlias = Literal["log", "squared", "absolute"]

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
    """Each row's loss (n,) and its gradient (n, C) in `logits` (n, C), for `labels` (n,)."""
    at_label = np.arange(len(labels)), labels
    odds = logits - logits.max(axis=1, keepdims=True)
    margin = odds[at_label]
    np.exp(odds, out=odds)
    total = odds.sum(axis=1)
    odds /= total[:, None]
    odds[at_label] -= 1
    return np.log(total) - margin, odds


def row_losses(scores: Floats, targets: NDArray[Any], loss: Loss) -> tuple[Floats, Floats]:
    """Each row's loss (n,) and its gradient in `scores` (n, C). Values have one column."""
    if loss == "log":
        return cross_entropy(scores, targets)
    errors = scores - targets[:, None]
    if loss == "squared":
        return errors[:, 0] ** 2 / 2, errors
    lengths = np.hypot(errors, ROUNDING)
    return lengths[:, 0], errors / lengths
