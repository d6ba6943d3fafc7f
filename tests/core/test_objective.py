import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

from adame.core.ensemble import centre, combine, under_gates
from tests.core.problems import arrays, random_problem

ALPHA = np.random.default_rng(0).random((3, 5)) * [1, 1, 0, 1, 1]


def test_the_ensemble_is_equation_1_and_never_reads_an_unused_member():
    scores, gate, _, _ = arrays(random_problem(rows=700, classes=100))
    expected = np.einsum("nl,lr,rnc->nc", gate, ALPHA, scores)
    scores[2] = np.nan
    np.testing.assert_allclose(combine(scores, gate, ALPHA), expected, atol=1e-12)
    by_gate = np.einsum("nl,nlc->nc", gate, under_gates(scores, ALPHA))
    np.testing.assert_allclose(by_gate, expected, atol=1e-12)


def test_scores_are_centred_and_then_clipped():
    assert centre(np.array([[10.0, 12], [0, 100]]), 5).tolist() == [[-1, 1], [-5, 5]]


def test_the_objective_is_equations_3_and_4():
    problem = random_problem()
    scores, gate, labels, domains = arrays(problem)
    logits = np.einsum("nl,lr,rnc->nc", gate, ALPHA, scores)
    rows = -log_softmax(logits, axis=1)[np.arange(90), labels]
    losses = np.array([rows[domains == k].mean() for k in range(3)]) + 0.01 * ALPHA.sum()
    point = problem.objective().at(ALPHA)
    np.testing.assert_allclose(point.losses, losses)
    assert point.value == pytest.approx(0.8 * losses.max() + 0.2 * losses.mean())


def test_slopes_and_curvatures_agree_with_finite_differences():
    objective = random_problem().objective()

    def at(flat):
        return objective.at(flat.reshape(3, 5))

    slopes = approx_fprime(ALPHA.ravel(), lambda a: at(a).losses)
    np.testing.assert_allclose(objective.slopes(at(ALPHA)).reshape(3, 15), slopes, atol=1e-6)
    curvatures = approx_fprime(ALPHA.ravel(), lambda a: objective.slopes(at(a)).ravel())
    exact = objective.curvatures(at(ALPHA), *np.nonzero(np.ones((3, 5))))
    np.testing.assert_allclose(exact, curvatures.reshape(3, 15, 15), atol=1e-6)
