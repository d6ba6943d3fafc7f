"""A linear head, and its fit by L-BFGS on dense or sparse features, for any objective.

SciPy is imported where it is used, since reading params and predicting need no optimiser.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from adame.core.arrays import Floats
from adame.learners.base import Labels, Task, Values, Workspace, WorstDomain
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

Matrix: TypeAlias = Any
"""(m, d): a float32 array or a SciPy CSR matrix."""

_LOSS_CURVATURE = 0.05  # of a typical row's loss in its logits, part of the way through a fit
_FINAL_CURVATURE = 0.0005  # at the end of one that fits most rows well
_DIRECTIONS = 16
_PASSES = 2


@dataclass(frozen=True, eq=False)
class Head:
    weight: Floats
    """(d, outputs) float32"""
    bias: Floats
    """(outputs,) float32"""

    def apply(self, features: Any) -> Floats:
        """Scores (n, outputs) of `features` (n, d).

        BLAS sums in an order that depends on n. In float64 that is lost in the final rounding.
        """
        scores: Floats = features @ self.weight.astype(np.float64) + self.bias
        return scores.astype(np.float32)


@dataclass(frozen=True)
class FittedHead:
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
) -> FittedHead:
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
    return FittedHead(head, norm * problem.radius, flops, thinned(problem.losses))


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

        if not isinstance(features, np.ndarray):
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

        from scipy.optimize import minimize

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
    import scipy
    from threadpoolctl import ThreadpoolController

    pools, home = ThreadpoolController(), str(Path(scipy.__file__).resolve().parent)
    files = [pool["filepath"] for pool in pools.info()]  # Wheels put it in scipy.libs or below.
    return pools.select(filepath=[file for file in files if file.startswith(home)])


class Coordinates:
    """A linear map from a move to the change in (d + 1, outputs) parameters, the bias last.

    Each parameter is measured in units of its rough curvature. Rare words and the bias then
    converge together, and one tolerance suits features of any scale. Dense features, and a
    kernel's most of all, also vary together along a few steep directions, which are flattened.
    """

    def __init__(self, features: Matrix, squares: Floats, penalty: Floats) -> None:
        """`squares` (d,) are the features' mean squares, and `penalty` is (d + 1, 1)."""
        flatten = isinstance(features, np.ndarray) and min(features.shape) > _DIRECTIONS
        # Outside the steep directions the penalty soon outweighs the loss, and sets the units.
        curvature = _FINAL_CURVATURE if flatten else _LOSS_CURVATURE
        self.unit = 1 / np.sqrt(curvature * np.append(squares, 1.0)[:, None] + penalty)
        self.steep, self.shrink = np.empty((len(self.unit), 0)), np.empty((0, 1))
        self.products = 0
        """How many vectors were multiplied by the features, and by their transpose."""
        if flatten:
            self._flatten(features, penalty)

    def _flatten(self, features: Floats, penalty: Floats) -> None:
        """Find the steepest directions by subspace iteration, and level them with the last."""

        def curve(moves: Floats) -> Floats:
            self.products += moves.shape[1]
            change = moves * self.unit
            logits = features @ change[:-1].astype(np.float32) + change[-1].astype(np.float32)
            pulled = np.vstack([(logits.T @ features).T, logits.sum(axis=0)])
            gradient = _LOSS_CURVATURE * pulled / len(features) + penalty * change
            curved: Floats = gradient * self.unit
            return curved

        basis = np.random.default_rng(0).standard_normal((len(self.unit), _DIRECTIONS))
        for _ in range(_PASSES):
            basis = np.linalg.qr(curve(basis))[0]
        curvatures, rotation = np.linalg.eigh(basis.T @ curve(basis))
        curvatures = np.maximum(curvatures, 1.0)
        self.steep = basis @ rotation
        self.shrink = 1 - np.sqrt(curvatures[0] / curvatures)[:, None]

    def _levelled(self, values: Floats) -> Floats:
        if not len(self.shrink):
            return values
        levelled: Floats = values - self.steep @ (self.shrink * (self.steep.T @ values))
        return levelled

    def change(self, move: Floats) -> Floats:
        """The change in the parameters for a flat `move`."""
        change: Floats = self._levelled(move.reshape(len(self.unit), -1)) * self.unit
        return change

    def slope(self, gradient: Floats) -> Floats:
        """The flat gradient in the move, from that in the parameters."""
        return self._levelled(gradient * self.unit).ravel()
