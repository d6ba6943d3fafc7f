"""Which mixture of the domains some unlabelled rows come from."""

import numpy as np

from adame.core.arrays import Floats
from adame.core.checks import checked_floats
from adame.errors import InputError

ITERATIONS = 5000


def estimate_mixture(q: Floats, prior: Floats) -> Floats:
    """The most likely λ (p,), by expectation-maximisation.

    `q` (n, p) is the calibrated Q(k | x), and `prior` (p,) the domains' shares in the rows that Q
    was calibrated on. Their ratio is proportional to each domain's density at x.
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
