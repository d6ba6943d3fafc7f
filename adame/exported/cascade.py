"""Fast prediction: a row leaves at the first step at which its class has a safe margin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adame.arrays import Floats, Ints
from adame.exported.ensemble import BatchScores, Effort, LoadedEnsemble

STEPS = (Effort(1, 1, 1.0), Effort(2, 1, 0.5), Effort(None, 1, 0.1))
"""Each runs all that the one before it ran, so a row that never leaves costs nothing extra."""

# New rows beat the widest margin in a sample now and then, and mostly in the hardest domain.
_SAFETY, _LEAST_MARGIN = 1.25, 0.1


@dataclass(frozen=True)
class Exit:
    effort: Effort
    margin: float
    """A row leaves if its two highest logits differ by more than this."""


def cascade(
    ensemble: LoadedEnsemble, exits: Sequence[Exit], scores: BatchScores, rows: Ints
) -> tuple[Floats, Floats]:
    """What `ensemble.run` gives, but each row's from the step at which it left."""
    logits = np.empty((len(rows), ensemble.members[0].outputs))
    gate = np.empty((len(rows), len(ensemble.alpha)))
    left = np.arange(len(rows))
    for step in exits:
        logits[left], gate[left] = ensemble.run(scores, rows[left], step.effort)
        left = left[_margins(logits[left]) <= step.margin]
    logits[left], gate[left] = ensemble.run(scores, rows[left])
    return logits, gate


def fit_exits(ensemble: LoadedEnsemble, scores: BatchScores, rows: Ints) -> list[Exit]:
    """Margins at which each of `rows` keeps the whole ensemble's class. No label is read."""
    classes = ensemble.run(scores, rows)[0].argmax(axis=1)
    exits = []
    for effort in STEPS:
        logits, _ = ensemble.run(scores, rows, effort)
        widest = float(_margins(logits)[logits.argmax(axis=1) != classes].max(initial=0))
        exits.append(Exit(effort, _SAFETY * widest + _LEAST_MARGIN))
    return exits


def _margins(logits: Floats) -> Floats:
    second, first = np.partition(logits, -2, axis=1)[:, -2:].T
    margins: Floats = first - second
    return margins
