"""The small problem inside each Newton step: the worst mixture of p convex quadratics."""

from dataclasses import dataclass

import numpy as np

from adame.core.arrays import Floats
from adame.core.mixtures import SLACK, Mixtures

LAST_BARRIER = 1e-14
ITERATIONS = 200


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
