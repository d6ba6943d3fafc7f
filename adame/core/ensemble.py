"""Eq. 1: the gated ensemble, f(x) = Σ_l g(l, x) Σ_r α[l, r] h_r(x)."""

import numpy as np

from adame.arrays import Floats


def centre(logits: Floats, clip: float) -> Floats:
    """Scores from `logits` (..., C): centred over the classes, then clipped to ±`clip`."""
    scores: Floats = logits - logits.mean(axis=-1, keepdims=True)
    return np.clip(scores, -clip, clip, out=scores)


def combine(scores: Floats, gate: Floats, alpha: Floats) -> Floats:
    """The ensemble's logits (n, C).

    `scores` is (members, n, C), `gate` (n, gates) and `alpha` (gates, members). The scores of a
    member with no weight are never read.
    """
    logits = np.zeros(scores.shape[1:])
    for member in np.flatnonzero(alpha.any(axis=0)):
        logits += (gate @ alpha[:, member])[:, None] * scores[member]
    return logits


def under_gates(scores: Floats, alpha: Floats) -> Floats:
    """What each gate weighs, Σ_r α[l, r] h_r(x), as (n, gates, C) in the precision of `scores`.

    `scores` is (members, n, C) and `alpha` (gates, members).
    """
    _, rows, classes = scores.shape
    experts = np.zeros((rows, len(alpha), classes), np.result_type(scores.dtype, np.float32))
    for gate, member in zip(*np.nonzero(alpha), strict=True):
        experts[:, gate] += float(alpha[gate, member]) * scores[member]
    return experts
