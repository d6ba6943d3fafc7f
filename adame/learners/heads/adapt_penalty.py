"""How far an adapted linear head may move: as far as the domain's own rows call for."""

from dataclasses import replace
from typing import Any

import numpy as np

from adame.arrays import Floats
from adame.core.softmax import cross_entropy
from adame.learners.base import Labels, Task
from adame.learners.heads.model import Head
from adame.learners.heads.solver import solve_linear
from adame.learners.objectives import row_weights

_FOLDS = 3
_FEWEST_ROWS = 15
_STEP, _MOST_STEPS = 10, 4


def loosened_penalty(features: Any, task: Task, start: Head, penalty: float) -> float:
    """`penalty`, divided by ten for as long as that clearly lowers the cross-validated loss.

    One penalty cannot suit both a domain that differs by noise and one with a rule of its own.
    `features` (m, d) line up with `task.rows`. `start` has seen them, which favours `penalty`.
    """
    if not isinstance(task.objective, Labels) or len(task.rows) < _FEWEST_ROWS:
        return penalty
    labels, weights = task.objective.labels, row_weights(task)
    folds = np.random.default_rng(task.seed).permutation(len(labels)) % _FOLDS

    def held_out_losses(strength: float) -> Floats:
        losses = np.empty(len(labels))
        for fold in range(_FOLDS):
            seen, left = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            objective, rows = Labels(labels[seen]), task.rows[seen]
            part = replace(task, rows=rows, objective=objective, weights=weights[seen], effort=1.0)
            head = solve_linear(features[seen], part, strength, start).head
            losses[left] = cross_entropy(head.apply(features[left]), labels[left])[0]
        return weights * losses

    best = held_out_losses(penalty)
    for _ in range(_MOST_STEPS):
        looser = held_out_losses(penalty / _STEP)
        gain = best - looser
        if gain.mean() <= 2 * gain.std() / np.sqrt(len(gain)):
            break
        best, penalty = looser, penalty / _STEP
    return penalty
