"""Eq. 5: the gate's loss, and refits of its last layer on cached logits."""

from dataclasses import dataclass

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.core.losses import cross_entropy, log_softmax, softmax
from adame.core.objective import GroupRisk

HEAD_ROWS = 20_000
"""A head has only p² + p numbers, and more examples than this would just slow its fit."""
_TILT_STIFFNESS = 2.0  # in examples


def gate_loss(
    gate_logits: Floats, q_logits: Floats, experts: Floats, labels: Ints, gamma: float, tau: float
) -> tuple[float, Floats]:
    """The mean of γ·CE(Σ_l g_l·expert_l, y) + (1 − γ)·τ²·KL(Q_τ ‖ g_τ), and its gradient.

    `gate_logits`, `q_logits` and the gradient (of the mean, in `gate_logits`) are (n, p);
    `experts` is (n, p, C) and `labels` (n,).
    """
    losses, gradient = gate_row_losses(
        gate_logits, log_softmax(q_logits / tau), experts, labels, gamma, tau
    )
    return float(losses.mean()), gradient / len(losses)


def gate_row_losses(
    gate_logits: Floats, log_q: Floats, experts: Floats, labels: Ints, gamma: float, tau: float
) -> tuple[Floats, Floats]:
    """Eq. 5 for each example (n,), with its gradient (n, p); `log_q` is log Q_τ."""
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


@dataclass(frozen=True, eq=False)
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


@dataclass(frozen=True, eq=False)
class GateRefit:
    """What refitting the gate needs beyond the boosting problem."""

    q_logits: Floats  # (n, p)
    folds: Ints  # (n,)
    gamma: float
    tau: float


def refit_gate(
    gate_logits: Floats, experts: Floats, labels: Ints, refit: GateRefit
) -> tuple[GateHead, Floats]:
    """The head fitted to all examples, and logits (n, p) to judge it by.

    Each example's logits come from a head fitted without that example's fold. `gate_logits` is (n,
    p), `experts` (n, p, C) and `labels` (n,).
    """

    def fit(rows: Ints) -> GateHead:
        if len(rows) > HEAD_ROWS:
            rows = np.sort(np.random.default_rng(0).choice(rows, HEAD_ROWS, replace=False))
        q_logits = refit.q_logits[rows]
        return fit_head(
            gate_logits[rows], q_logits, experts[rows], labels[rows], refit.gamma, refit.tau
        )

    held_out = gate_logits.astype(np.float64)
    for fold in np.unique(refit.folds):
        inside = refit.folds == fold
        held_out[inside] = fit(np.flatnonzero(~inside)).apply(gate_logits[inside])
    return fit(np.arange(len(labels))), held_out


def fit_tilt(gate_logits: Floats, experts: Floats, risk: GroupRisk) -> Floats:
    """The bias (p,) on the gate's logits that lowers F most. `experts` is (n, p, C).

    Where domains overlap, the best guess for a mixture λ weighs each expert by λ_k·Q(k | x) over
    the domain's share of the examples. Eq. 5 cannot learn this: its loss is the average one.
    """
    from scipy.optimize import minimize  # not above: the learners need only this module's loss

    def loss(bias: Floats) -> tuple[float, Floats]:
        gate = softmax(gate_logits + bias)
        losses, residual = risk.losses(np.einsum("np,npc->nc", gate, experts))
        value, mixture = risk.mixtures.smooth(losses)
        slopes = np.einsum("nc,npc->np", residual, experts)
        slopes -= (gate * slopes).sum(axis=1, keepdims=True)
        pull = _TILT_STIFFNESS / len(gate) * bias
        gradient = (mixture[risk.groups] * risk.shares) @ (gate * slopes)
        return value + float(pull @ bias) / 2, gradient + pull

    start = np.zeros(gate_logits.shape[1])
    bias: Floats = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 25}).x
    return bias


def fit_head(
    gate_logits: Floats, q_logits: Floats, experts: Floats, labels: Ints, gamma: float, tau: float
) -> GateHead:
    """The head that minimises `gate_loss`, which gives the shapes, near to the identity."""
    from scipy.optimize import minimize  # not above: the learners need only this module's loss

    rows, gates = gate_logits.shape
    if rows == 0:
        return GateHead.identity(gates)
    logits = gate_logits.astype(np.float64)
    log_q = log_softmax(q_logits.astype(np.float64) / tau)
    # A softmax ignores a shift of all its logits, so the move must ignore it too.
    centring = np.eye(gates) - 1 / gates
    centring /= max(1.0, float(np.std(logits @ centring)))
    features = np.c_[logits @ centring, np.ones(rows)]

    def loss(move: Floats) -> tuple[float, Floats]:
        moved = logits + features @ move.reshape(gates + 1, gates)
        losses, gradient = gate_row_losses(moved, log_q, experts, labels, gamma, tau)
        # A unit Gaussian prior on the move keeps a handful of examples from rewriting the gate.
        total = float(losses.sum() + move @ move / 2)
        return total / rows, ((features.T @ gradient).ravel() + move) / rows

    start = np.zeros((gates + 1) * gates)
    options = {"maxiter": 50, "ftol": 1e-7}
    move = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x.reshape(-1, gates)
    return GateHead(np.eye(gates) + (centring @ move[:-1]).T, move[-1])
