"""Weighted multinomial regression by L-BFGS, on dense or sparse features, for any objective."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from scipy import sparse
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

from adame.core.arrays import Floats
from adame.learners.base import Labels, Task, Values, Workspace, WorstDomain
from adame.learners.heads.conditioning import Coordinates, Matrix
from adame.learners.heads.model import Head
from adame.learners.objectives import (
    Adversary,
    losses_and_slopes,
    objective_at,
    row_weights,
    thinned,
)
from adame.learners.rare_values import groups_of

_BIAS_PENALTY = 0.1  # weak, but it keeps the score of a class with no rows finite
_ITERATIONS = 300
_DRO_ROUNDS = 20
_DRO_ITERATIONS = 15
_FOLDS, _FEWEST_ROWS = 3, 15  # to cross-validate a penalty
_STEP, _MOST_STEPS = 10, 4


@dataclass(frozen=True)
class Solution:
    head: Head
    capacity: float
    """The norm bound of a linear class: (|start| + |weight - start|) * the RMS norm of a row."""
    flops: float
    losses: tuple[tuple[int, float], ...]


def solve_linear(
    features: Matrix,
    task: Task,
    penalty: float,
    start: Head | None = None,
    workspace: Workspace | None = None,
) -> Solution:
    """Minimise  sum_i w_i * loss_i + penalty / (2 * effort) * |weight - start.weight|^2.

    `features` (m, d) line up with `task.rows`. The loss is a sum and not a mean, so a task with
    few rows stays close to `start`, which is zero by default.
    """
    weights = row_weights(task)
    problem = _Problem(features, task, penalty / task.effort, start, workspace or Workspace())
    move = np.zeros(problem.size)
    if isinstance(task.objective, WorstDomain):
        adversary = Adversary(task.objective, weights, _DRO_ROUNDS)
        for _ in range(_DRO_ROUNDS):
            move = problem.descend(move, adversary.weights(), _DRO_ITERATIONS)
            logits = problem.logits(problem.coordinates.change(move))
            adversary.update(losses_and_slopes(task.objective, logits)[0])
        weights = adversary.weights()
    head = problem.head(problem.descend(move, weights, _ITERATIONS))
    origin = problem.start.weight
    norm = float(np.linalg.norm(origin) + np.linalg.norm(head.weight - origin))
    products = task.outputs * problem.evaluations + problem.coordinates.products
    flops = 4.0 * problem.features.size * products
    return Solution(head, norm * problem.radius, flops, thinned(problem.losses))


def loosened_penalty(
    features: Any, task: Task, start: Head | None, penalty: float, workspace: Workspace
) -> float:
    """`penalty`, divided by ten for as long as that clearly lowers the cross-validated loss.

    One penalty cannot suit both a domain that differs by noise and one with a rule of its own.
    `features` (m, d) line up with `task.rows`. `start` has seen them, which favours `penalty`.
    """
    if not isinstance(task.objective, Labels | Values) or len(task.rows) < _FEWEST_ROWS:
        return penalty
    whole, weights = task.objective, row_weights(task)
    groups = groups_of(task)  # split between folds, a group would reward learning it by heart
    if groups.max() + 1 < _FOLDS:
        return penalty
    folds = np.random.default_rng(task.seed).permutation(groups.max() + 1)[groups] % _FOLDS

    def held_out_losses(strength: float) -> Floats:
        losses = np.empty(len(weights))
        for fold in range(_FOLDS):
            seen, left = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            objective, rows = objective_at(whole, seen), task.rows[seen]
            part = replace(task, rows=rows, objective=objective, weights=weights[seen], effort=1.0)
            head = solve_linear(features[seen], part, strength, start, workspace).head
            scores = head.apply(features[left])
            losses[left] = losses_and_slopes(objective_at(whole, left), scores)[0]
        return weights * losses

    best = held_out_losses(penalty)
    for _ in range(_MOST_STEPS):
        looser = held_out_losses(penalty / _STEP)
        gain = best - looser
        if gain.mean() <= 2 * gain.std() / np.sqrt(len(gain)):
            break
        best, penalty = looser, penalty / _STEP
    return penalty


class _Problem:
    """The objective as a function of one flat vector: the move from the start's parameters."""

    def __init__(
        self, features: Matrix, task: Task, penalty: float, start: Head | None, workspace: Workspace
    ) -> None:
        count, width = features.shape
        self.features = features.astype(np.float32, copy=False)
        self.objective, self.progress = task.objective, workspace.progress
        self.start = start or Head(
            np.zeros((width, task.outputs), np.float32), np.zeros(task.outputs, np.float32)
        )
        self.offset = self.features @ self.start.weight + self.start.bias.astype(np.float64)
        self.size = (width + 1) * task.outputs
        self.evaluations = 0
        self.losses: list[float] = []

        if sparse.issparse(features):
            squares = np.bincount(features.indices, features.data**2, minlength=width)
        else:
            squares = np.einsum("nd,nd->d", self.features, self.features).astype(np.float64)
        self.radius = float(np.sqrt(squares.sum() / count))
        self.penalty = np.append(np.full(width, penalty), _BIAS_PENALTY)[:, None] / count
        self.coordinates = Coordinates(self.features, squares / count, self.penalty)

    def head(self, move: Floats) -> Head:
        change = self.coordinates.change(move).astype(np.float32)
        return Head(self.start.weight + change[:-1], self.start.bias + change[-1])

    def logits(self, change: Floats) -> Floats:
        logits: Floats = self.features @ change[:-1].astype(np.float32) + self.offset + change[-1]
        return logits

    def descend(self, move: Floats, weights: Floats, iterations: int) -> Floats:
        shares = weights / len(weights)

        def value_and_gradient(point: Floats) -> tuple[float, Floats]:
            self.progress(0, 0)
            self.evaluations += 1
            change = self.coordinates.change(point)
            losses, slopes = losses_and_slopes(self.objective, self.logits(change))
            slopes = slopes * shares[:, None]
            # Subnormal float32 numbers, from rows that are fitted perfectly, slow BLAS tenfold.
            slopes[np.abs(slopes) < 1e-20] = 0
            gradient = self.penalty * change
            value = float(shares @ losses + np.vdot(gradient, change) / 2)
            gradient[:-1] += (slopes.T.astype(np.float32) @ self.features).T
            gradient[-1] += slopes.sum(axis=0)
            return value, self.coordinates.slope(gradient)

        def record(intermediate_result: Any) -> None:
            self.losses.append(float(intermediate_result.fun))

        options = {"maxiter": iterations, "ftol": 1e-7, "gtol": 1e-6}
        with _scipy_threads().limit(limits=1):
            result = minimize(
                value_and_gradient,
                move,
                jac=True,
                method="L-BFGS-B",
                callback=record,
                options=options,
            )
        best: Floats = result.x
        return best


@cache
def _scipy_threads() -> Any:
    """SciPy's own BLAS, if it has one. Called in turn, it and NumPy's take each other's cores."""
    pools, home = ThreadpoolController(), str(Path(scipy.__file__).resolve().parent)
    files = [pool["filepath"] for pool in pools.info()]  # Wheels put it in scipy.libs or below.
    return pools.select(filepath=[file for file in files if file.startswith(home)])
