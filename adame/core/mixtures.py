"""Mixtures of domains: Λ of Eq. 4, and the one that some unlabelled examples come from."""

from dataclasses import dataclass

import numpy as np

from adame.core.arrays import Floats
from adame.core.checks import checked_floats
from adame.errors import InputError

SLACK = 1e-9
"""Shares that differ by less than this are equal: 0.1 + 0.2 + 0.7 must count as 1."""
_SOFTNESS = 0.015
ITERATIONS = 5000


@dataclass(frozen=True)
class Mixtures:
    """Every λ on the simplex with λ_k ≥ `floor` / p, or else within `bounds`.

    A floor of 0 is the paper's whole simplex, and 1 weighs the domains equally. `bounds` holds a
    (low, high) share for each domain, and replaces the floor.
    """

    floor: float = 0.2
    bounds: tuple[tuple[float, float], ...] | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.floor <= 1:
            raise InputError(f"floor is {self.floor}; give a number from 0 to 1.")
        if self.bounds is None:
            return
        try:
            bounds = tuple((float(low), float(high)) for low, high in self.bounds)
        except (TypeError, ValueError):
            raise InputError(
                f"bounds is {self.bounds!r}; give one (low, high) pair of numbers per domain."
            ) from None
        object.__setattr__(self, "bounds", bounds)
        for low, high in bounds:
            if not 0 <= low <= high <= 1:
                raise InputError(
                    f"A domain's bounds are ({low}, {high}); they need 0 ≤ low ≤ high ≤ 1."
                )
        least, most = sum(low for low, _ in bounds), sum(high for _, high in bounds)
        if least > 1 + SLACK or most < 1 - SLACK:
            raise InputError(
                f"No mixture fits the bounds: the lows add up to {least:g} and the highs to "
                f"{most:g}. The lows may total at most 1, and the highs must total at least 1."
            )

    def limits(self, count: int) -> tuple[Floats, Floats]:
        """The least and the greatest share, each (p,), of `count` domains."""
        if self.bounds is None:
            return np.full(count, self.floor / count), np.ones(count)
        if len(self.bounds) != count:
            raise InputError(
                f"There are bounds for {len(self.bounds)} domains, and the data has {count}. "
                "Give one (low, high) pair per domain."
            )
        low, high = np.array(self.bounds).T
        return low, high

    def middle(self, count: int) -> Floats:
        """A λ (p,) that touches no limit, unless the limits leave it no choice."""
        low, high = self.limits(count)
        room = high - low
        return low + room * min(1.0, max(0.0, 1 - low.sum()) / max(room.sum(), SLACK))

    def smooth(self, losses: Floats) -> tuple[float, Floats]:
        """About λ·`losses` at the worst λ, and its gradient (p,), for solvers that need one."""
        low, high = self.limits(len(losses))
        room, rest = (high - low).clip(SLACK), 1 - low.sum()
        odds = room / room.sum() * np.exp((losses - losses.max()) / _SOFTNESS)
        value = low @ losses + rest * (losses.max() + _SOFTNESS * np.log(odds.sum()))
        return float(value), low + rest * odds / odds.sum()

    def worst(self, losses: Floats) -> Floats:
        """The λ (p,) that maximises Σ λ_k · `losses`[k]."""
        low, high = self.limits(len(losses))
        order = np.argsort(-np.asarray(losses), kind="stable")
        room = (high - low)[order]
        mixture = low.copy()
        mixture[order] += np.clip(1 - low.sum() - (np.cumsum(room) - room), 0, room)
        return mixture


def estimate_mixture(q: Floats, prior: Floats) -> Floats:
    """The most likely λ (p,), by expectation-maximisation.

    `q` (n, p) is the calibrated Q(k | x), and `prior` (p,) the domains' shares in the examples that
    Q was calibrated on. Their ratio is proportional to each domain's density at x.
    """
    q = checked_floats(q, "q", ("rows", "domains"))
    prior = checked_floats(prior, "prior", ("domains",)).astype(np.float64)
    if len(prior) != q.shape[1] or prior.min() <= 0:
        raise InputError(f"prior must hold a share above 0 for each of {q.shape[1]} domains.")
    if q.min() < 0:
        raise InputError("q holds negative numbers; give probabilities, not logits.")
    density = np.maximum(q, 1e-30) / prior
    mixture: Floats = prior / prior.sum()
    for _ in range(ITERATIONS):
        previous = mixture
        mixture = mixture * ((1 / (density @ mixture)) @ density) / len(q)
        if np.abs(mixture - previous).max() < 1e-8:
            break
    return mixture
