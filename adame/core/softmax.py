"""Softmax and cross-entropy over the last axis, in NumPy alone."""

import numpy as np

from adame.arrays import Floats, Ints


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
