"""The objectives of `adame.learners.base`, as the loss of each row or of a whole batch."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from adame.core.arrays import Floats, Ints
from adame.learners.base import BatchLoss, GateLoss, TaskLoss, Teacher, Values, WorstDomain
from adame.learners.neural.device import to_device
from adame.learners.neural.training.hook import Batch

RowLoss: TypeAlias = Callable[[Tensor, Ints], Tensor]
"""From (b, outputs) logits and (b,) positions in the task's rows, to (b,) losses."""


def row_loss(objective: TaskLoss, label_smoothing: float) -> RowLoss:
    """Only hard labels are smoothed: a teacher's and Q's probabilities are soft already."""
    if isinstance(objective, BatchLoss):
        return row_loss(objective.plain, label_smoothing)

    def loss(logits: Tensor, batch: Ints) -> Tensor:
        def floats(array: Floats) -> Tensor:
            return to_device(array[batch].astype(np.float32), logits.device)

        if isinstance(objective, Values):
            errors = logits[:, 0] - floats(objective.values)
            return errors.abs() if objective.absolute else errors**2 / 2
        if isinstance(objective, Teacher):
            targets = floats(objective.probabilities)
            return functional.cross_entropy(logits, targets, reduction="none")
        labels = to_device(objective.labels[batch].astype(np.int64), logits.device)
        if isinstance(objective, GateLoss):
            q_logits, experts = floats(objective.q_logits), floats(objective.experts)
            return _gate_loss(logits, q_logits, experts, labels, objective)
        return functional.cross_entropy(
            logits, labels, reduction="none", label_smoothing=label_smoothing
        )

    return loss


def _gate_loss(
    logits: Tensor, q_logits: Tensor, experts: Tensor, labels: Tensor, objective: GateLoss
) -> Tensor:
    """Eq. 5, for (b, p) logits of the gate and of Q, and (b, p, classes) experts."""
    gamma, tau = objective.gamma, objective.tau
    ensemble = (logits.softmax(1)[:, :, None] * experts).sum(1)
    task = functional.cross_entropy(ensemble, labels, reduction="none")
    divergence = functional.kl_div(
        (logits / tau).log_softmax(1), (q_logits / tau).softmax(1), reduction="none"
    )
    return gamma * task + (1 - gamma) * tau**2 * divergence.sum(1)


def worst_group_loss(batch: Batch, step: float) -> Tensor:
    """Group DRO (Sagawa et al. 2020), for batches that are balanced over the groups.

    Each group's weight grows by the factor exp(step * its loss), and then weighs that loss.
    """
    members = batch.groups == torch.arange(batch.group_count, device=batch.groups.device)[:, None]
    sizes = members.sum(1)
    risks = (members * batch.losses).sum(1) / sizes.clamp(min=1)
    log_weights = batch.state.get("log_weights", 0.0) + step * risks.detach()
    batch.state["log_weights"] = log_weights = log_weights.log_softmax(0)
    weights: Tensor = log_weights.masked_fill(sizes == 0, -torch.inf).softmax(0)
    return weights @ risks


def as_batch_loss(objective: TaskLoss) -> BatchLoss | None:
    """What the hook minimises for `objective`, if it is no mean over rows."""
    if not isinstance(objective, WorstDomain):
        return objective if isinstance(objective, BatchLoss) else None
    groups = np.unique(objective.domains, return_inverse=True)[1]
    code, params = f"{__name__}:{worst_group_loss.__name__}", {"step": objective.step}
    held = np.zeros(len(groups))
    return BatchLoss(objective.labels, groups, groups, held, code, params, balanced=True)
