"""Eq. 3 and Eq. 4: each group's penalised loss, their worst mixture, and the derivatives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Floats, Ints
from adame.core.ensemble import Scores, blocks, combine
from adame.core.losses import CrossEntropy, Loss
from adame.core.mixtures import Mixtures


@dataclass(frozen=True, eq=False)
class GroupRisk:
    """The mean loss of each group of examples, and the mixtures of groups that count.

    In the paper the groups are the domains, and all examples count alike.
    """

    labels: NDArray[Any]  # (n,) classes, or standardised values
    groups: Ints  # (n,) every group from 0 to p − 1 occurs
    mixtures: Mixtures
    weights: Floats | None = None  # (n,) how much each example counts within its group
    loss: Loss = field(default_factory=CrossEntropy)
    baselines: Floats | float = 0.0  # (p,) taken off each group's loss
    watch: Callable[[], None] = lambda: None
    """Called at each pass over the examples. It may raise an error, to stop a solver."""

    @cached_property
    def group_rows(self) -> list[Ints]:
        return [np.flatnonzero(self.groups == k) for k in range(self.groups.max() + 1)]

    @cached_property
    def shares(self) -> Floats:
        """(n,) each example's share of its group's loss."""
        weights = np.ones(len(self.groups)) if self.weights is None else self.weights
        shares: Floats = weights / np.bincount(self.groups, weights)[self.groups]
        return shares

    def losses(self, scores: Floats) -> tuple[Floats, Floats]:
        """Each group's loss (p,), and the gradient (n, C) of each example's in `scores`."""
        self.watch()
        each, residual = self.loss.each(scores, self.labels)
        return np.bincount(self.groups, self.shares * each) - self.baselines, residual


@dataclass(frozen=True, eq=False)
class Anchor:
    """Adds ½·stiffness·|α − `alpha`|² to F, and bars the pairs that have no weight in `alpha`."""

    alpha: Floats  # (gates, members); any later member is anchored at 0, and not barred
    stiffness: float

    def away(self, alpha: Floats) -> Floats:
        return alpha - np.pad(self.alpha, ((0, 0), (0, alpha.shape[1] - self.alpha.shape[1])))


@dataclass(frozen=True, eq=False)
class Point:
    """The objective at one α."""

    alpha: Floats  # (gates, members)
    losses: Floats  # (p,) F_k, with the penalty
    value: float  # F
    residual: Floats  # (n, C) the gradient of each example's loss in the ensemble's scores


@dataclass(frozen=True, eq=False)
class PenalisedRisk:
    """F as a function of α. A *pair* (l, r) is member r under gate l."""

    scores: Scores  # (members, n, C)
    gate: Floats  # (n, gates) probabilities
    risk: GroupRisk
    penalties: Floats  # (members,) β1·R_r + β2
    offsets: Floats | None = None  # (gates, C) added to f under each gate
    anchor: Anchor | None = None

    def at(self, alpha: Floats) -> Point:
        """F_k = mean over group k of loss(f(x), y) + Σ α[l, r]·penalty_r, and F = max_λ λ·F_k."""
        scores = combine(self.scores, self.gate, alpha)
        if self.offsets is not None:
            scores += self.gate @ self.offsets
        losses, residual = self.risk.losses(scores)
        losses += alpha.sum(axis=0) @ self.penalties
        if self.anchor:
            losses += self.anchor.stiffness * np.sum(self.anchor.away(alpha) ** 2) / 2
        return Point(alpha, losses, float(self.risk.mixtures.worst(losses) @ losses), residual)

    def slopes(self, point: Point) -> Floats:
        """∂F_k / ∂α[l, r] for every pair, as (p, gates, members), in one pass over the scores."""
        residual = point.residual * self.risk.shares[:, None]
        along = np.stack([np.einsum("nc,nc->n", residual, h) for h in self.scores], axis=1)
        slopes: Floats = np.stack(
            [self.gate[rows].T @ along[rows] for rows in self.risk.group_rows]
        )
        if self.anchor:
            slopes += self.anchor.stiffness * self.anchor.away(point.alpha)
        return slopes + self.penalties

    def curvatures(self, point: Point, gates: Ints, members: Ints) -> Floats:
        """Each F_k's Hessian (p, pairs, pairs) in the pairs (`gates`[i], `members`[i]).

        For one example it is the covariance of g_l·h_r under the predicted class probabilities. It
        only steers the steps, so it is computed in the precision of the scores.
        """
        precision, risk = self.scores[0].dtype, self.risk
        stiffness = self.anchor.stiffness if self.anchor else 0.0
        hessians = np.tile(stiffness * np.eye(len(gates)), (len(risk.group_rows), 1, 1))
        used, place = np.unique(members, return_inverse=True)
        for hessian, in_group in zip(hessians, risk.group_rows, strict=True):
            for block in blocks(len(in_group), point.residual.shape[1]):
                risk.watch()
                rows = in_group[block]
                spread = np.stack([self.scores[member][rows] for member in used])
                bend = risk.loss.curvature(point.residual[rows], risk.labels[rows])
                # Tiny factors are dropped, since their products are subnormal and very slow.
                bend = np.where(bend > 1e-18, bend, 0).astype(precision)
                gate = np.where(self.gate[rows] > 1e-9, self.gate[rows], 0).astype(precision)
                spread = risk.loss.centred(spread, bend)
                weights = (risk.shares[rows, None] * len(in_group)).astype(precision)
                spread *= np.sqrt(bend * weights)
                features = spread[place]
                features *= gate.T[gates, :, None]
                flat = features.reshape(len(gates), -1)
                hessian += flat @ flat.T / len(in_group)
        return hessians
