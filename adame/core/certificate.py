"""The certificate: exact binomial limits on the error of every domain at once."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainccinv

from adame.arrays import Floats
from adame.errors import InputError


def certificate(errors: ArrayLike, counts: ArrayLike, delta: float) -> Floats:
    """U (p,), from the `errors` (p,) made in the `counts` (p,) held-out rows of each domain.

    U_k = Beta⁻¹(1 − δ/p; e_k + 1, n_k − e_k). With probability 1 − δ every domain's true error is
    at most its U_k, so that of any mixture λ is at most Σ λ_k U_k. The rows must be independent,
    and must have fitted nothing. A domain with no rows gets 1.
    """
    check_delta(delta)
    wrong, rows = np.asarray(errors, np.float64), np.asarray(counts, np.float64)
    if wrong.ndim != 1 or wrong.shape != rows.shape or not ((wrong >= 0) & (wrong <= rows)).all():
        raise InputError("Give, for each domain, a count of errors from 0 to its count of rows.")
    if not np.allclose(wrong, wrong.round(), rtol=1e-6, atol=1e-6):
        raise InputError("errors holds fractions; give the number of wrong rows, not their share.")
    limits = np.ones(len(rows))
    some_right = wrong < rows
    wrong, right = wrong[some_right], (rows - wrong)[some_right]
    limits[some_right] = betainccinv(wrong + 1, right, delta / max(len(rows), 1))
    return limits


def check_delta(delta: float) -> None:
    if not 0 < delta < 1:
        raise InputError(f"delta is {delta}; give a probability between 0 and 1, such as 0.05.")
