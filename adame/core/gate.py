"""Eq. 5: the gate's loss, and refits of its last layer on cached logits."""

from dataclasses import dataclass

import numpy as np

from adame.arrays import Floats, Ints
from adame.core.softmax import cross_entropy, log_softmax, softmax


def gate_loss(
    gate_logits: Floats, q_logits: Floats, experts: Floats, labels: Ints, gamma: float, tau: float
) -> tuple[float, Floats]:
    """The mean of γ·CE(Σ_l g_l·expert_l, y) + (1 − γ)·τ²·KL(Q_τ ‖ g_τ), and its gradient.

    `gate_logits`, `q_logits` and the gradient (of the mean, in `gate_logits`) are (n, p);
    `experts` is (n, p, C) and `labels` (n,).
    """
    losses, gradient = _row_losses(
        gate_logits, log_softmax(q_logits / tau), experts, labels, gamma, tau
    )
    return float(losses.mean()), gradient / len(losses)


def _row_losses(
    gate_logits: Floats, log_q: Floats, experts: Floats, labels: Ints, gamma: float, tau: float
) -> tuple[Floats, Floats]:
    """Eq. 5 for each row (n,), with its gradient (n, p); `log_q` is log Q_τ."""
    log_gate, q = log_softmax(gate_logits / tau), np.exp(log_q)
    divergence = (q * (np.where(q > 0, log_q, 0.0) - log_gate)).sum(axis=1)
    losses = (1 - gamma) * tau**2 * divergence
    gradient = (1 - gamma) * tau * (np.exp(log_gate) - q)
    if gamma > 0:
        gate = softmax(gate_logits)
        # Casting the gate, not the experts, keeps the large array from being copied.
        weights = gate.astype(np.result_type(experts.dtype, np.float32))
        task, residual = cross_entropy(np.einsum("np,npc->nc", weights, experts), labels)
        slopes = np.einsum("nc,npc->np", residual, experts)
        losses += gamma * task
        gradient += gamma * gate * (slopes - (gate * slopes).sum(axis=1, keepdims=True))
    return losses, gradient


@dataclass(frozen=True)
class GateHead:
    """An affine map of the gate's logits: a move of its last layer that needs no features."""

    weight: Floats  # (p, p), outputs by inputs
    bias: Floats  # (p,)

    @classmethod
    def identity(cls, gates: int) -> "GateHead":
        return cls(np.eye(gates), np.zeros(gates))

    def apply(self, logits: Floats) -> Floats:
        """The moved logits (n, p) of `logits` (n, p)."""
        return logits @ self.weight.T + self.bias
