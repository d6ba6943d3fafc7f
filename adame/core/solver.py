"""Minimises F over the weights of every member under every gate.

Each Newton step solves a small problem of its own: the worst mixture of p convex quadratics.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from adame.core import checks
from adame.core.arrays import Bools, Floats
from adame.core.mixtures import SLACK, Mixtures
from adame.core.objective import GroupRisk, PenalisedRisk, Point

TOLERANCE = 1e-10
"""Stop when a Newton step promises to lower F by less than this."""
LEAST_PRICE = 1e-7
"""A pair joins only if F falls along it more steeply than this, per unit of logit."""
STEPS = 300
LAST_BARRIER = 1e-14
ITERATIONS = 200


@dataclass(frozen=True, eq=False)
class Solution:
    """Weights, and how they do on the examples that fitted them."""

    alpha: Floats
    """(gates, members), exactly zero for an unused pair."""
    objective: float
    """F of Eq. 4."""
    losses: Floats
    """(p,) F_k of Eq. 3, with the penalty."""
    mixture: Floats
    """(p,) the adversary's λ."""

    @property
    def worst_domain(self) -> int:
        """Several losses tie at a minimax optimum, so λ decides first and the loss second."""
        return int(np.lexsort((-self.losses, -self.mixture.round(6)))[0])


def solve_weights(
    scores: ArrayLike,
    gate: ArrayLike,
    labels: ArrayLike,
    domains: ArrayLike,
    floor: float = 0.2,
    penalty: ArrayLike = 0.0,
    *,
    bounds: Sequence[tuple[float, float]] | None = None,
) -> Solution:
    """The α ≥ 0 that minimises F = (1 − floor)·max_k F_k + floor·mean_k F_k.

    Args:
        scores: (members, n, C) class scores, used as given.
        gate: (n, gates) probabilities. One column of ones gives an ungated ensemble.
        labels: (n,) classes, from 0.
        domains: (n,) domains, from 0.
        floor: the share of the mixture that is spread evenly over the domains.
        penalty: the cost of one unit of weight; a number, or one per member.
        bounds: a (low, high) share of the mixture for each domain, in place of the floor.

    Where the examples are separable and there is no penalty, F has no minimum; the result is then a
    finite α at which F is within about 1e-9 of its infimum.
    """
    pool = checks.checked_scores(scores)
    members, rows, classes = pool.shape
    risk = GroupRisk(
        checks.checked_labels(labels, rows, classes),
        checks.checked_domains(domains, rows),
        Mixtures(floor, None if bounds is None else tuple(bounds)),
    )
    penalties = checks.checked_penalties(penalty, members)
    objective = PenalisedRisk(pool, checks.checked_gate(gate, rows), risk, penalties)
    return minimise(objective, np.zeros((objective.gate.shape[1], members)))


def solution_at(objective: PenalisedRisk, alpha: Floats) -> Solution:
    """`alpha` (gates, members) as it is, with no fitting."""
    point = objective.at(alpha)
    return Solution(alpha, point.value, point.losses, objective.risk.mixtures.worst(point.losses))


def minimise(objective: PenalisedRisk, start: Floats) -> Solution:
    """Column generation with damped Newton steps, from `start` (gates, members).

    Each step prices every pair, adds the steepest to those in use, and minimises the worst mixture
    of the domains' quadratic models over them. Only a step that lowers F is taken.
    """
    mixtures = objective.risk.mixtures
    point = objective.at(start)
    mixture = mixtures.middle(len(point.losses))
    # Weights are measured in logits, so that no tolerance depends on the scale of a member.
    units = np.array([float(np.std(h[:: 1 + len(h) // 1024])) or 1.0 for h in objective.scores])
    slopes = objective.slopes(point) / units
    working = start > 0
    barred = np.tile(_copies(objective, units, start.sum(axis=0) > 0), (len(start), 1))
    if objective.anchor:
        barred[:, : objective.anchor.alpha.shape[1]] = objective.anchor.alpha == 0
    damping, settled = 1e-6, False
    for _ in range(STEPS):
        entrants = _price(slopes, mixture, working, barred)
        if not entrants.any() and (settled or not working.any()):
            break
        working |= entrants
        better, mixture, damping = _newton_step(objective, point, slopes, working, units, damping)
        # With no progress the entrants stay: where domains tie, it can take several to move at all.
        settled = better is None
        if better is not None:
            point, slopes = better, objective.slopes(better) / units
            working = point.alpha > 0
    else:
        warnings.warn(f"The weights had not converged after {STEPS} steps.", stacklevel=2)
    if mixture @ point.losses < point.value - 1e-6 * max(1.0, point.value):
        mixture = mixtures.worst(point.losses)
    return Solution(point.alpha, point.value, point.losses, mixture)


def _copies(objective: PenalisedRisk, units: Floats, used: Bools) -> Bools:
    """The members with the very scores of one that costs no more. Each would be a second model."""
    scores, copies = objective.scores, np.zeros(len(units), bool)
    order = np.lexsort((~used, objective.penalties))
    for place, member in enumerate(order):
        alike = (other for other in order[:place] if units[other] == units[member])
        copies[member] = any(np.array_equal(scores[other], scores[member]) for other in alike)
    return copies


def _price(slopes: Floats, mixture: Floats, working: Bools, barred: Bools) -> Bools:
    """The unused pairs (gates, members) along which Σ λ_k F_k falls most steeply."""
    prices = slopes.reshape(len(slopes), -1).T @ mixture
    prices[(working | barred).ravel()] = 0
    steepest = np.argsort(prices, kind="stable")[: max(8, 2 * len(working), working.sum() // 2)]
    entrants = np.zeros(working.shape, bool)
    entrants.flat[steepest] = prices[steepest] <= -LEAST_PRICE
    return entrants


def _newton_step(
    objective: PenalisedRisk,
    point: Point,
    slopes: Floats,
    working: Bools,
    units: Floats,
    damping: float,
) -> tuple[Point | None, Floats, float]:
    """A point with a lower F (None if the working pairs offer none), λ, and the next damping."""
    gates, members = np.nonzero(working)
    unit = units[members]
    curvatures = objective.curvatures(point, gates, members) / np.outer(unit, unit)
    identity = np.eye(len(unit))
    # Rounding must not leave a Hessian indefinite.
    curvatures *= 1 + 8 * float(np.finfo(objective.scores[0].dtype).eps) * identity
    origin = point.alpha[working] * unit
    while True:
        model = Quadratics(
            origin, point.losses, slopes[:, working], curvatures + damping * identity
        )
        weights, mixture = saddle_point(model, objective.risk.mixtures)
        expected = model.at(weights)[0]
        promised = point.value - objective.risk.mixtures.worst(expected) @ expected
        if abs(promised) < TOLERANCE * max(1.0, point.value) or damping > 1e6:
            return None, mixture, min(damping, 1e-6)
        alpha = np.zeros(working.shape)
        alpha[working] = weights / unit
        trial = objective.at(alpha)
        gained = point.value - trial.value
        if gained > 0.05 * promised > 0:
            return trial, mixture, max(damping / 30, 1e-12) if gained > promised / 2 else damping
        damping = max(10 * damping, 1e-6)


@dataclass(frozen=True, eq=False)
class Quadratics:
    """m_k(x) = values_k + slopes_k·d + ½ d·curvatures_k·d, where d = x − origin."""

    origin: Floats  # (pairs,)
    values: Floats  # (p,)
    slopes: Floats  # (p, pairs)
    curvatures: Floats  # (p, pairs, pairs), positive definite

    def at(self, x: Floats) -> tuple[Floats, Floats]:
        """The values (p,) and the gradients (p, pairs) at `x`."""
        step = x - self.origin
        bend = self.curvatures @ step
        return self.values + (self.slopes + bend / 2) @ step, self.slopes + bend


def saddle_point(model: Quadratics, mixtures: Mixtures) -> tuple[Floats, Floats]:
    """The x ≥ 0 (pairs,) and λ (p,) of min_x max_λ Σ λ_k m_k(x).

    A primal-dual interior-point method. Its unknowns are x and the shares that Λ leaves free;
    each keeps a gap to its limits, and Newton's method drives gap × multiplier down to zero.
    """
    pairs, count = len(model.origin), len(model.values)
    low, high = mixtures.limits(count)
    mixture = mixtures.middle(count)
    free = np.flatnonzero(np.minimum(mixture - low, high - mixture) > SLACK)
    size = pairs + len(free)
    # One entry per limit: which unknown it bounds, and whether from below (+1) or above (−1).
    bounded = np.r_[np.arange(size), np.arange(pairs, size)]
    sign = np.r_[np.ones(size), -np.ones(len(free))]
    x = model.origin + 0.1
    gaps = np.r_[x, (mixture - low)[free], (high - mixture)[free]]
    barrier = 0.1 * max(1.0, float(model.values.max()))
    multipliers = barrier / gaps
    level = float(model.values.max())  # the multiplier of Σλ = 1
    system = np.zeros((size + 1, size + 1))
    system[pairs:size, size] = system[size, pairs:size] = 1
    system[size, size] = len(free) == 0

    for _ in range(ITERATIONS):
        values, gradients = model.at(x)
        force = np.r_[mixture @ gradients, level - values[free]]
        imbalance = np.abs(force - np.bincount(bounded, sign * multipliers)).max()
        if imbalance <= max(100 * barrier, 1e-11) and (gaps * multipliers).max() <= 10 * barrier:
            if barrier <= LAST_BARRIER:
                break
            barrier /= 10 if barrier > 1e-6 else 100
        system[:pairs, :pairs] = np.tensordot(mixture, model.curvatures, 1)
        system[:pairs, pairs:size] = gradients[free].T
        system[pairs:size, :pairs] = -gradients[free]
        stiffness = np.diag(np.r_[np.bincount(bounded, multipliers / gaps), 0])
        push = np.bincount(bounded, sign * barrier / gaps) - force
        try:
            step = np.linalg.solve(system + stiffness, np.r_[push, 0])
        except np.linalg.LinAlgError:
            break  # the caller judges the point reached by its true F
        gap_step = sign * step[bounded]
        multiplier_step = (barrier - multipliers * gap_step) / gaps - multipliers
        shrinkage = -np.r_[gap_step / gaps, multiplier_step / multipliers].min()
        length = 0.99 / max(shrinkage, 0.99)
        gaps = gaps + length * gap_step
        multipliers = multipliers + length * multiplier_step
        level += length * step[size]
        x = gaps[:pairs]
        mixture[free] = low[free] + gaps[pairs:size]

    # The method never reaches a limit. A weight below its own multiplier is on its way to zero.
    mixture = np.clip(mixture, low, high)
    return np.where(x > multipliers[:pairs], x, 0.0), mixture / mixture.sum()
