from dataclasses import astuple
from math import ceil, log, log2, sqrt

import numpy as np
import pytest
from scipy.stats import binom

from adame.core.bounds import rademacher, theorem1
from adame.core.certificate import certificate
from adame.core.mixtures import Mixtures
from adame.errors import InputError


def bound(rows, alpha, capacities=(4.0, 12.0)):
    """Two domains, the second a quarter of the rows, and members with a margin of 0.9."""
    labels, domains = np.arange(rows) % 2, (np.arange(rows) < rows // 4).astype(int)
    scores = np.stack([3.6 * (2 * np.eye(2)[labels] - 1)] * 2)
    gate = np.full((rows, 2), 0.5)
    return theorem1(scores, gate, alpha, labels, domains, capacities, 0.5, 4.0, 0.1, Mixtures(0))


def test_the_terms_are_those_of_theorem_1():
    result = bound(200_000, np.diag([3.0, 1.0]))
    rho, m = result.rho, 50_000
    assert 0.45 / 2**0.25 < rho < 0.45  # each gate passes half of its member's margin
    expected = (
        0,
        8 / rho * 0.5 / sqrt(m),
        8 / rho * (0.75 * 1 + 0.25 * 3) / sqrt(m),
        2 / rho * sqrt(log(4) / m),
        sqrt(ceil(4 / rho**2 * log(rho**2 * m / log(4))) * log(4) / m + log(2 / 0.05) / (2 * m)),
        sqrt(log(log2(2 / rho)) / m),
    )
    assert astuple(result.domains[1]) == pytest.approx((*expected, sum(expected)))
    assert result.worst == result.domains[1]
    assert not result.vacuous


def test_few_rows_give_a_vacuous_bound_that_ignores_the_scale_of_alpha():
    result = bound(40, np.eye(2))
    assert result.vacuous
    assert result.worst == bound(40, 7 * np.eye(2)).worst


def test_the_empty_ensemble_has_no_margin():
    assert bound(40, np.zeros((2, 2))).worst.margin_loss == 1


def test_a_complexity_never_exceeds_one():
    assert rademacher(1e9, 100, 2.0) == 1
    assert rademacher(4.0, 100, 2.0) == 0.2


def test_the_certificate_inverts_the_binomial_tail():
    limits = certificate([0, 7, 5, 0], [50, 100, 5, 0], 0.04)
    np.testing.assert_allclose(binom.cdf([0, 7], [50, 100], limits[:2]), 0.01)
    assert limits[2:].tolist() == [1, 1]


def test_the_certificate_covers_every_true_error_as_often_as_it_promises():
    truth, counts = np.array([0.1, 0.12, 0.11]), np.array([400, 60, 1000])
    draws = np.random.default_rng(0).binomial(counts, truth, size=(2000, 3))
    limits = np.array([certificate(errors, counts, 0.1) for errors in draws])
    assert 0.9 <= (limits >= truth).all(axis=1).mean() < 0.97
    assert (limits.max(axis=1) >= truth.max()).mean() >= 0.9


@pytest.mark.parametrize(("errors", "delta"), [([11], 0.05), ([0.2], 0.05), ([1], 0), ([1], 5)])
def test_the_certificate_refuses_what_is_not_a_count_or_a_probability(errors, delta):
    with pytest.raises(InputError):
        certificate(errors, [10], delta)
