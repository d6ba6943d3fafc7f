"""Eq. 3 and Eq. 4: each domain's penalised loss, their worst mixture, and the derivatives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adame.arrays import Floats, Ints
from adame.core.ensemble import Scores, blocks, combine
from adame.core.mixtures import Mixtures
from adame.core.softmax import cross_entropy


@dataclass(frozen=True, eq=False)
class Point:
    """The objective at one α."""

    alpha: Floats  # (gates, members)
    losses: Floats  # (p,) F_k, with the penalty
    value: float  # F
    residual: Floats  # (n, C) the ensemble's probabilities, less 1 at the label


@dataclass(frozen=True, eq=False)
class Objective:
    """F as a function of α. A *pair* (l, r) is member r under gate l."""

    scores: Scores  # (members, n, C)
    gate: Floats  # (n, gates) probabilities
    labels: Ints  # (n,)
    domains: Ints  # (n,) every domain from 0 to p − 1 occurs
    penalties: Floats  # (members,) β1·R_r + β2
    mixtures: Mixtures

    @cached_property
    def domain_rows(self) -> list[Ints]:
        return [np.flatnonzero(self.domains == k) for k in range(self.domains.max() + 1)]

    def at(self, alpha: Floats) -> Point:
        """F_k = mean over domain k of CE(f(x), y) + Σ α[l, r]·penalty_r, and F = max_λ λ·F_k."""
        row_losses, residual = cross_entropy(combine(self.scores, self.gate, alpha), self.labels)
        losses = np.array([row_losses[rows].mean() for rows in self.domain_rows])
        losses += alpha.sum(axis=0) @ self.penalties
        return Point(alpha, losses, float(self.mixtures.worst(losses) @ losses), residual)

    def slopes(self, point: Point) -> Floats:
        """∂F_k / ∂α[l, r] for every pair, as (p, gates, members), in one pass over the scores."""
        along = np.stack([np.einsum("nc,nc->n", point.residual, h) for h in self.scores], axis=1)
        slopes = [self.gate[rows].T @ along[rows] / len(rows) for rows in self.domain_rows]
        penalised: Floats = np.stack(slopes) + self.penalties
        return penalised

    def curvatures(self, point: Point, gates: Ints, members: Ints) -> Floats:
        """Each F_k's Hessian (p, pairs, pairs) in the pairs (`gates`[i], `members`[i]).

        For one row it is the covariance of g_l·h_r under the predicted class probabilities. It only
        steers the steps, so it is computed in the precision of the scores.
        """
        precision = self.scores[0].dtype
        classes = point.residual.shape[1]
        hessians = np.zeros((len(self.domain_rows), len(gates), len(gates)))
        pairs_of = {member: np.flatnonzero(members == member) for member in np.unique(members)}
        for hessian, domain_rows in zip(hessians, self.domain_rows, strict=True):
            for block in blocks(len(domain_rows), classes):
                rows = domain_rows[block]
                predicted = point.residual[rows]
                predicted[np.arange(len(rows)), self.labels[rows]] += 1
                # Tiny factors are dropped, since their products are subnormal and very slow.
                predicted = np.where(predicted > 1e-18, predicted, 0).astype(precision)
                gate = np.where(self.gate[rows] > 1e-9, self.gate[rows], 0).astype(precision)
                root = np.sqrt(predicted)
                features = np.empty((len(gates), len(rows), classes), precision)
                for member, pairs in pairs_of.items():
                    spread = self.scores[member][rows]
                    spread -= np.einsum("nc,nc->n", spread, predicted)[:, None]
                    spread *= root
                    for pair in pairs:
                        np.multiply(spread, gate[:, gates[pair], None], out=features[pair])
                flat = features.reshape(len(gates), -1)
                hessian += flat @ flat.T
            hessian /= len(domain_rows)
        return hessians
