"""The objectives as NumPy losses, and the parts of a task that a learner trains and stops on."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from adame.core.arrays import Bools, Floats, Ints
from adame.core.gate import gate_row_losses
from adame.core.losses import cross_entropy, log_softmax, softmax
from adame.errors import InputError
from adame.learners.base import GateLoss, Task, TaskLoss, Teacher, Values, WorstDomain

DRO_BATCHES = 2000
"""How many batches of a network's group DRO all the rounds of a full-batch learner stand for."""

_HELD_SHARE = 0.2
_FEWEST_HELD, _MOST_HELD = 8, 10_000


def row_weights(task: Task) -> Floats:
    """(m,) with mean 1."""
    if not len(task.rows):
        raise InputError("A model has no rows to train on. Use fewer folds, or add rows.")
    return np.ones(len(task.rows)) if task.weights is None else task.weights.astype(np.float64)


def objective_at(objective: TaskLoss, positions: Ints) -> TaskLoss:
    """The objective of the rows at `positions` in its task."""
    if isinstance(objective, Values):  # its `scaling` has no entry for each row
        return replace(objective, values=objective.values[positions])
    arrays = {name: part for name, part in vars(objective).items() if isinstance(part, np.ndarray)}
    taken: dict[str, Any] = {name: array[positions] for name, array in arrays.items()}
    return replace(objective, **taken)


def sampled(task: Task, most: int) -> Task:
    """The task on its rows that have any weight, or on a random `most` of them."""
    weights = row_weights(task)
    kept = np.flatnonzero(weights > 0)
    if len(kept) > most:
        kept = np.sort(np.random.default_rng(task.seed).choice(kept, most, replace=False))
    return replace(
        task,
        rows=task.rows[kept],
        objective=objective_at(task.objective, kept),
        weights=weights[kept] / weights[kept].mean(),
        groups=None if task.groups is None else task.groups[kept],
    )


def held_out(task: Task) -> Bools:
    """(m,) whole groups to decide on when to stop: about a fifth, or none if that is too few."""
    given = np.arange(len(task.rows)) if task.groups is None else task.groups
    _, groups, sizes = np.unique(given, return_inverse=True, return_counts=True)
    wanted = min(_HELD_SHARE * len(groups), _MOST_HELD)
    order = np.random.default_rng(task.seed).permutation(len(sizes))
    order = order[sizes[order] <= 2 * wanted]
    held = np.isin(groups, order[np.cumsum(sizes[order]) - sizes[order] / 2 <= wanted])
    return held if held.sum() >= _FEWEST_HELD else np.zeros_like(held)


def losses_and_slopes(objective: TaskLoss, logits: Floats) -> tuple[Floats, Floats]:
    """Each row's loss (m,), and its gradient (m, outputs) in that row's `logits` (m, outputs)."""
    if isinstance(objective, GateLoss):
        log_q = log_softmax(objective.q_logits / objective.tau)
        return gate_row_losses(
            logits, log_q, objective.experts, objective.labels, objective.gamma, objective.tau
        )
    if isinstance(objective, Values):
        errors = logits - objective.values[:, None]
        if objective.absolute:
            return np.abs(errors[:, 0]), np.sign(errors)
        return errors[:, 0] ** 2 / 2, errors
    if isinstance(objective, Teacher):
        log_p, wanted = log_softmax(logits), objective.probabilities
        slopes = np.exp(log_p) * wanted.sum(axis=1, keepdims=True) - wanted
        return -(wanted * log_p).sum(axis=1), slopes
    return cross_entropy(logits, cast(Ints, objective.labels))


def targets(task: Task) -> Floats:
    """(m, outputs) the probabilities or values that the model is asked for. A gate's are Q's."""
    objective = task.objective
    if isinstance(objective, Values):
        return objective.values[:, None]
    if isinstance(objective, GateLoss):
        return softmax(objective.q_logits)
    if isinstance(objective, Teacher):
        return objective.probabilities
    one_hot = np.zeros((len(task.rows), task.outputs), np.float32)
    one_hot[np.arange(len(one_hot)), cast(Ints, objective.labels)] = 1
    return one_hot


def constant_scores(task: Task) -> Floats:
    """(outputs,) the best scores that ignore the inputs, finite for a class with no row."""
    weights, objective = row_weights(task), task.objective
    if isinstance(objective, Values) and objective.absolute:
        return np.quantile(objective.values, [0.5], weights=weights, method="inverted_cdf")
    totals: Floats = weights @ targets(task)
    if isinstance(objective, Values):
        return totals / len(weights)
    logits: Floats = np.log(totals + 0.5)
    return logits - float(logits.mean())


class Adversary:
    """Group DRO's domain weights: uniform at first, then moved by exponentiated gradient."""

    def __init__(self, objective: WorstDomain, weights: Floats, rounds: int) -> None:
        _, self._domains = np.unique(objective.domains, return_inverse=True)
        mass = np.bincount(self._domains, weights)
        self._within = weights / np.where(mass > 0, mass, 1)[self._domains]
        self._log_share = np.where(mass > 0, 0.0, -np.inf)
        self._step = objective.step * DRO_BATCHES / rounds
        self._last_excess = np.zeros(len(mass))

    def weights(self) -> Floats:
        """(m,) row weights, with mean 1, under which each domain has its present share."""
        weights: Floats = softmax(self._log_share)[self._domains] * self._within
        return weights * len(weights)

    def update(self, losses: Floats) -> None:
        """Move weight to the domains whose rows have the larger `losses` (m,)."""
        means = np.bincount(self._domains, self._within * losses)
        share = softmax(self._log_share)
        excess = means - share @ means
        # One round stands for many batches, so a long step can overshoot and swing for ever.
        if share @ (excess * self._last_excess) < 0:
            self._step /= 2
        self._last_excess = excess
        self._log_share += np.clip(self._step * excess, -1, 1)


def thinned(losses: list[float]) -> tuple[tuple[int, float], ...]:
    """(step, loss) at up to 200 steps, the last among them."""
    steps = np.unique(np.linspace(0, len(losses) - 1, min(len(losses), 200)).round().astype(int))
    return tuple((int(step) + 1, losses[step]) for step in steps)
