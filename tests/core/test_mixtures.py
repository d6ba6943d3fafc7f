import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from adame.core.losses import softmax
from adame.core.mixtures import Mixtures, estimate_mixture
from adame.errors import InputError


@given(st.integers(0, 10_000))
def test_the_worst_mixture_solves_the_linear_programme(seed):
    rng = np.random.default_rng(seed)
    losses = rng.random(4)
    bounds = tuple(zip(rng.uniform(0, 0.25, 4), rng.uniform(0.25, 1, 4), strict=True))
    best = linprog(-losses, A_eq=np.ones((1, 4)), b_eq=[1], bounds=bounds)
    np.testing.assert_allclose(Mixtures(bounds=bounds).worst(losses), best.x, atol=1e-9)


def test_the_floor_is_spread_evenly():
    np.testing.assert_allclose(Mixtures(0.3).worst(np.array([1.0, 3, 2])), [0.1, 0.8, 0.1])


@pytest.mark.parametrize(
    "bounds", [((0.6, 1), (0.6, 1)), ((0, 0.4), (0, 0.4)), ((0.5, 0.2), (0, 1)), (0.2, 0.8), ()]
)
def test_bounds_that_allow_no_mixture_are_refused(bounds):
    with pytest.raises(InputError, match="bounds"):
        Mixtures(bounds=bounds)


def test_the_estimate_finds_a_shifted_mixture_that_averaging_q_misses():
    rng = np.random.default_rng(0)
    prior, truth = np.array([0.7, 0.2, 0.1]), np.array([0.0, 0.3, 0.7])
    x = 1.5 * np.eye(3)[rng.choice(3, 5000, p=truth)] + rng.normal(size=(5000, 3))
    q = softmax(1.5 * x + np.log(prior))
    np.testing.assert_allclose(estimate_mixture(q, prior), truth, atol=0.03)
    assert np.abs(q.mean(axis=0) - truth).max() > 0.2
