"""A stored ensemble may overrule its gate for an input that is like no domain.

No fit makes a fallback. It is applied so that a model which was stored with one predicts as it did.
"""

from dataclasses import dataclass

import numpy as np

from adame.arrays import Floats


@dataclass(frozen=True, eq=False)
class Fallback:
    centres: Floats
    """(p, p) the mean of the gate's scores on each domain."""
    radii: Floats
    """(p,) the squared distance from its centre within which a domain's rows lie."""
    weights: dict[str, float]
    """Of the all-domain members that answer for a stranger, by name."""

    def strangeness(self, scores: Floats) -> Floats:
        """(n,) 0 within some domain's radius, rising to 1 at twice every radius."""
        distances = np.stack([((scores - centre) ** 2).sum(1) for centre in self.centres], 1)
        strange: Floats = ((distances / self.radii).min(axis=1) - 1).clip(0, 1)
        return strange
