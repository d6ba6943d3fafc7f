"""Fast prediction: an example leaves at the first step at which its class has a safe margin.

An input first meets one fold of the gate and of its heaviest member, then two folds of the members
with half that weight, then all folds of those with a tenth, and last the whole ensemble.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.core.ensemble import combine
from adame.methods.ensemble import Ensemble
from adame.methods.scoring import BatchScores


@dataclass(frozen=True)
class Effort:
    """How much of the ensemble is run on an example."""

    folds: int | None
    """How many of each member's models run. None is all."""
    gate_folds: int | None
    share: float
    """A member runs if its weight on the example is at least this share of the largest."""


STEPS = (Effort(1, 1, 1.0), Effort(2, 1, 0.5), Effort(None, 1, 0.1))
"""Each runs all that the one before it ran, so an example that never leaves costs nothing extra."""

# New examples beat the widest margin in a sample now and then, and mostly in the hardest domain.
_SAFETY, _LEAST_MARGIN = 1.25, 0.1


@dataclass(frozen=True)
class Exit:
    effort: Effort
    margin: float
    """An example leaves if its two highest logits differ by more than this."""


def cascade(
    ensemble: Ensemble, exits: Sequence[Exit], scores: BatchScores, rows: Ints
) -> tuple[Floats, Floats]:
    """What `ensemble.run` gives, but each example's from the step at which it left."""
    logits = np.empty((len(rows), ensemble.members[0].outputs))
    gate = np.empty((len(rows), len(ensemble.alpha)))
    left = np.arange(len(rows))
    for step in exits:
        logits[left], gate[left] = _in_part(ensemble, scores, rows[left], step.effort)
        left = left[_margins(logits[left]) <= step.margin]
    logits[left], gate[left] = ensemble.run(partial(scores.of, rows=rows[left]))
    return logits, gate


def fit_exits(ensemble: Ensemble, scores: BatchScores, rows: Ints) -> list[Exit]:
    """Margins at which each of `rows` keeps the whole ensemble's class. No label is read."""
    classes = ensemble.logits(partial(scores.of, rows=rows)).argmax(axis=1)
    exits = []
    for effort in STEPS:
        logits, _ = _in_part(ensemble, scores, rows, effort)
        widest = float(_margins(logits)[logits.argmax(axis=1) != classes].max(initial=0))
        exits.append(Exit(effort, _SAFETY * widest + _LEAST_MARGIN))
    return exits


def _in_part(
    ensemble: Ensemble, scores: BatchScores, rows: Ints, effort: Effort
) -> tuple[Floats, Floats]:
    """The members that run on an example take over the weight of those that do not."""
    gate, mixing = ensemble.gated(partial(scores.of, rows=rows, folds=effort.gate_folds))
    weights = np.broadcast_to(ensemble.member_weights(mixing), (len(rows), len(ensemble.members)))
    kept = weights * (weights >= effort.share * weights.max(axis=1, keepdims=True))
    kept *= (weights.sum(axis=1) / np.maximum(kept.sum(axis=1), 1e-300))[:, None]
    ran = np.zeros((len(ensemble.members), len(rows), ensemble.members[0].outputs))
    for member, member_scores, weight in zip(ensemble.members, ran, kept.T, strict=True):
        member_scores[weight > 0] = scores.of(member, rows[weight > 0], effort.folds)
    return combine(ran, kept, np.eye(len(ran))), gate


def _margins(logits: Floats) -> Floats:
    second, first = np.partition(logits, -2, axis=1)[:, -2:].T
    margins: Floats = first - second
    return margins
