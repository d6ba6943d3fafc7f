"""The objectives of `adame.learners.base`, as the loss of each row of a batch."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from adame.core.arrays import Floats, Ints
from adame.learners.base import GateLoss, TaskLoss, Teacher, Values
from adame.learners.neural.device import to_device

RowLoss: TypeAlias = Callable[[Tensor, Ints], Tensor]
"""From (b, outputs) logits and (b,) positions in the task's rows, to (b,) losses."""


def row_loss(objective: TaskLoss, label_smoothing: float) -> RowLoss:
    """Only hard labels are smoothed: a teacher's and Q's probabilities are soft already."""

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


class DomainWeights(nn.Module):
    """Group DRO's adversary (Sagawa et al. 2020), for batches that are balanced over domains.

    It moves after each step and not before, so that a batch can be taken in parts.
    """

    log_weights: Tensor
    domains: Tensor

    def __init__(self, domains: Ints, step: float) -> None:
        super().__init__()
        self.step = step
        self.register_buffer("domains", torch.tensor(domains), persistent=False)
        self.register_buffer("log_weights", torch.zeros(int(domains.max()) + 1))

    def forward(self, batch: Tensor) -> Tensor:
        """(b,) the weight of each row of the batch, with mean 1 over domains."""
        return self.log_weights.softmax(0)[self.domains[batch]] * len(self.log_weights)

    def update(self, batch: Tensor, losses: Tensor) -> None:
        every = torch.arange(len(self.log_weights), device=batch.device)
        member = self.domains[batch] == every[:, None]
        means = (member * losses).sum(1) / member.sum(1).clamp(min=1)
        self.log_weights.copy_((self.log_weights + self.step * means).log_softmax(0))
