"""Eq. 1: the gated ensemble, f(x) = Σ_l g(l, x) Σ_r α[l, r] h_r(x)."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from adame.core.arrays import Floats

Scores: TypeAlias = Floats | Sequence[Floats]
"""(members, n, C), or one (n, C) array per member, so that a pool can grow without a copy."""

BLOCK = 32_768
"""How many of a member's scores are handled at once: few enough to stay in the CPU's cache."""

LEAST_PROBABILITY = 1e-3
"""Shared among the classes and added before the logarithm, since trees predict exact zeros."""


def blocks(rows: int, classes: int) -> Iterator[slice]:
    """Slices that cover `rows` examples, each of about `BLOCK` scores."""
    step = max(1, BLOCK // classes)
    return (slice(first, first + step) for first in range(0, rows, step))


def centre(logits: Floats, clip: float) -> Floats:
    """Scores from `logits` (..., C): centred over the classes, then clipped to ±`clip`.

    A single column holds a value, which stays as it is.
    """
    if logits.shape[-1] == 1:
        return logits
    scores: Floats = logits - logits.mean(axis=-1, keepdims=True)
    return np.clip(scores, -clip, clip, out=scores)


def probability_scores(probabilities: Floats) -> Floats:
    """Centred, finite log-probabilities, in the shape of `probabilities` (..., C)."""
    return centre(np.log(probabilities + LEAST_PROBABILITY / probabilities.shape[-1]), np.inf)


def combine(scores: Scores, gate: Floats, alpha: Floats) -> Floats:
    """The ensemble's logits (n, C), in double precision.

    `scores` is (members, n, C), `gate` (n, gates) and `alpha` (gates, members). The scores of a
    member with no weight are never read.
    """
    rows, classes = scores[0].shape
    used = np.flatnonzero(alpha.any(axis=0)).tolist()
    weights = alpha[:, used].T.astype(np.float64) @ gate.T
    logits = np.zeros((rows, classes))
    for block in blocks(rows, classes):
        for member, weight in zip(used, weights, strict=True):
            logits[block] += weight[block, None] * scores[member][block]
    return logits


def under_gates(scores: Scores, alpha: Floats) -> Floats:
    """What each gate weighs, Σ_r α[l, r] h_r(x), as (n, gates, C) in the precision of `scores`.

    `scores` is (members, n, C) and `alpha` (gates, members).
    """
    rows, classes = scores[0].shape
    experts = np.zeros((rows, len(alpha), classes), np.result_type(scores[0].dtype, np.float32))
    pairs = np.argwhere(alpha)
    for block in blocks(rows, classes):
        for gate, member in pairs:
            experts[block, gate] += float(alpha[gate, member]) * scores[member][block]
    return experts
