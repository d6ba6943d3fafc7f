"""The certificate: exact binomial limits on the error of every domain at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainccinv

from adame.core.arrays import Bools, Floats, Ints
from adame.errors import InputError


def certificate(errors: ArrayLike, counts: ArrayLike, delta: float) -> Floats:
    """U (p,), from the `errors` (p,) made in the `counts` (p,) held-out examples of each domain.

    U_k = Beta⁻¹(1 − δ/p; e_k + 1, n_k − e_k). With probability 1 − δ every domain's true error is
    at most its U_k, so that of any mixture λ is at most Σ λ_k U_k. The examples must be
    independent, and must have fitted nothing. A domain with no examples gets 1.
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


def certify(
    losses: Bools | Floats,
    domains: Ints,
    groups: Ints,
    delta: float,
    weights: Floats | None = None,
    classes: Ints | None = None,
    merge: Callable[..., Floats] = np.nanmean,
) -> Floats:
    """U of each domain that has examples, in order. Arrays are (n,), and `losses` lie in [0, 1].

    With `classes`, each (domain, class) cell gets a limit, and `merge` joins a domain's. An example
    counts as its weight's share of its cell's largest. Losses that are weighted, or not all or
    nothing, are no binomial count; by Bentkus' inequality, δ/e in place of δ covers them.
    """
    width = 1 if classes is None else int(classes.max()) + 1
    domains = np.unique(domains, return_inverse=True)[1]
    cells = domains if classes is None else domains * width + classes
    present, cells, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    delta = delta if weights is None and losses.dtype == bool else delta / np.e
    weights = np.ones(len(cells)) if weights is None else weights
    totals, heaviest = np.bincount(cells, weights), np.zeros(len(sizes))
    np.maximum.at(heaviest, cells, weights)
    worth = effective_rows(cells, groups, len(sizes)) * (totals / heaviest / sizes)
    worth = np.floor(worth.round(6))
    errors = np.bincount(cells, weights * losses) / totals * worth
    limits = np.full((domains.max() + 1, width), np.nan)
    limits.flat[present] = certificate(np.ceil(errors.round(6)), worth, delta)
    return merge(limits, axis=1)


def effective_rows(domains: Ints, groups: Ints, count: int) -> Floats:
    """(count,) the independent examples that each domain is worth, if a group errs as one.

    This is Kish's (Σ s)² / Σ s² over the sizes s of its groups, rounded down. It is the number
    of examples when each is its own group, and the number of groups when they are of one size.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    pairs, sizes = np.unique(groups * count + domains, return_counts=True)
    rows = np.bincount(pairs % count, sizes, count)
    squares = np.bincount(pairs % count, sizes.astype(np.float64) ** 2, count)
    effective: Floats = rows.astype(np.float64) ** 2 // np.maximum(squares, 1)
    return effective


def check_delta(delta: float) -> None:
    if not 0 < delta < 1:
        raise InputError(f"delta is {delta}; give a probability between 0 and 1, such as 0.05.")
