"""Minimises F over the weights of every member under every gate."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from adame.core import checks
from adame.core.arrays import Bools, Floats
from adame.core.minimax import Quadratics, saddle_point
from adame.core.mixtures import Mixtures
from adame.core.objective import GroupRisk, PenalisedRisk, Point

TOLERANCE = 1e-10
"""Stop when a Newton step promises to lower F by less than this."""
LEAST_PRICE = 1e-7
"""A pair joins only if F falls along it more steeply than this, per unit of logit."""
STEPS = 300


@dataclass(frozen=True, eq=False)
class Solution:
    """Weights, and how they do on the rows that fitted them."""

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

    Where the rows are separable and there is no penalty, F has no minimum; the result is then a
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
