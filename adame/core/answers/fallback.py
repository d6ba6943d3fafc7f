"""A gate must name some domain, even for an input that is like none. This overrules it there."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from adame.arrays import Floats, Ints

_FAMILIAR = 0.99  # of each domain's held-out rows lie within its radius
_LEAST_RADIUS = 1.0  # a classifier that is sure of every row gives them all the same scores


@dataclass(frozen=True, eq=False)
class Fallback:
    centres: Floats
    """(p, p) the mean of the gate's scores on each domain."""
    radii: Floats
    """(p,) the squared distance from its centre within which a domain's rows lie."""
    weights: dict[str, float]
    """Of the all-domain members that answer for a stranger, by name."""

    @classmethod
    def fit(cls, scores: Floats, domains: Ints, weights: dict[str, float]) -> Self:
        """From the gate's held-out `scores` (n, p) on rows of known `domains` (n,)."""
        own = [scores[domains == domain].astype(np.float64) for domain in np.unique(domains)]
        radii = [np.quantile(((rows - rows.mean(0)) ** 2).sum(1), _FAMILIAR) for rows in own]
        return cls(np.stack([rows.mean(0) for rows in own]), np.add(radii, _LEAST_RADIUS), weights)

    def strangeness(self, scores: Floats) -> Floats:
        """(n,) 0 within some domain's radius, rising to 1 at twice every radius."""
        distances = np.stack([((scores - centre) ** 2).sum(1) for centre in self.centres], 1)
        strange: Floats = ((distances / self.radii).min(axis=1) - 1).clip(0, 1)
        return strange
