"""The four objectives as NumPy losses, for the learners that are not networks."""

import numpy as np

from adame.arrays import Floats
from adame.core.gate import gate_row_losses
from adame.core.softmax import cross_entropy, log_softmax, softmax
from adame.errors import InputError
from adame.learners.base import GateLoss, Objective, Task, Teacher, WorstDomain

DRO_BATCHES = 2000
"""How many batches of a network's group DRO all the rounds of a full-batch learner stand for."""


def row_weights(task: Task) -> Floats:
    """(m,) with mean 1."""
    if not len(task.rows):
        raise InputError("A model has no rows to train on. Use fewer folds, or add rows.")
    return np.ones(len(task.rows)) if task.weights is None else task.weights.astype(np.float64)


def losses_and_slopes(objective: Objective, logits: Floats) -> tuple[Floats, Floats]:
    """Each row's loss (m,), and its gradient (m, outputs) in that row's `logits` (m, outputs)."""
    if isinstance(objective, GateLoss):
        log_q = log_softmax(objective.q_logits / objective.tau)
        return gate_row_losses(
            logits, log_q, objective.experts, objective.labels, objective.gamma, objective.tau
        )
    if isinstance(objective, Teacher):
        log_p, wanted = log_softmax(logits), objective.probabilities
        slopes = np.exp(log_p) * wanted.sum(axis=1, keepdims=True) - wanted
        return -(wanted * log_p).sum(axis=1), slopes
    return cross_entropy(logits, objective.labels)


def targets(task: Task) -> Floats:
    """(m, outputs) the probabilities that the model is asked for. For a gate they are Q's."""
    objective = task.objective
    if isinstance(objective, GateLoss):
        return softmax(objective.q_logits)
    if isinstance(objective, Teacher):
        return objective.probabilities
    one_hot = np.zeros((len(task.rows), task.outputs), np.float32)
    one_hot[np.arange(len(one_hot)), objective.labels] = 1
    return one_hot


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
