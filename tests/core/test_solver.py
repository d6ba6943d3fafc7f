import subprocess
import sys

import numpy as np
import pytest

from adame.core import Mixtures, solve_weights
from adame.core.ensemble import combine
from adame.errors import InputError
from tests.core.problems import arrays, cvxpy_optimum, random_problem

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error:The weights had not")


@pytest.mark.parametrize("sharp", [1.0, 50.0])
@pytest.mark.parametrize(
    "mixtures",
    [
        Mixtures(0),
        Mixtures(0.2),
        Mixtures(1),
        Mixtures(bounds=((0.3, 0.5), (0, 1), (0, 0.25))),
        Mixtures(bounds=((0.2, 0.2), (0, 1), (0, 1))),
        Mixtures(bounds=((0, 0.1), (0, 0.2), (0, 0.7))),
    ],
)
def test_agrees_with_an_independent_convex_solver(mixtures, sharp):
    data = arrays(random_problem(sharp=sharp))
    penalty = np.linspace(0.005, 0.03, 5)
    solution = solve_weights(*data, mixtures.floor, penalty, bounds=mixtures.bounds)
    assert solution.objective == pytest.approx(cvxpy_optimum(*data, penalty, mixtures), abs=1e-6)
    assert solution.mixture @ solution.losses == pytest.approx(solution.objective, abs=1e-6)


def test_the_weights_are_the_best_reply_to_the_reported_mixture():
    data = arrays(random_problem())
    solution = solve_weights(*data, floor=0, penalty=0.01)
    fixed = solve_weights(*data, penalty=0.01, bounds=[(s, s) for s in solution.mixture])
    assert fixed.objective == pytest.approx(solution.objective, abs=1e-7)


def test_only_a_gate_serves_two_single_point_domains_with_opposite_labels():
    scores = np.array([[[1.0, -1], [1, -1]], [[-1, 1], [-1, 1]]])
    labels = domains = np.array([0, 1])
    for share in np.linspace(0, 1, 11):
        ungated = combine(scores, np.ones((2, 1)), np.array([[share, 1 - share]]))
        assert (ungated.argmax(axis=1) != labels).max() == 1
    alpha = solve_weights(scores, np.eye(2), labels, domains, floor=0).alpha
    assert (combine(scores, np.eye(2), alpha).argmax(axis=1) == labels).all()


def test_reordering_members_domains_and_classes_only_reorders_the_answer():
    scores, gate, labels, domains = arrays(random_problem())
    members, order, classes = [3, 0, 4, 2, 1], [2, 0, 1], [1, 2, 0]
    plain = solve_weights(scores, gate, labels, domains, penalty=0.01)
    moved = solve_weights(
        scores[members][:, :, classes],
        gate[:, order],
        np.argsort(classes)[labels],
        np.argsort(order)[domains],
        penalty=0.01,
    )
    assert moved.objective == pytest.approx(plain.objective, abs=1e-9)
    np.testing.assert_allclose(moved.alpha, plain.alpha[order][:, members], atol=1e-4)
    np.testing.assert_allclose(moved.mixture, plain.mixture[order], atol=1e-4)


def test_adding_a_member_never_raises_the_optimum():
    scores, *rest = arrays(random_problem(members=7))
    optima = [solve_weights(scores[:size], *rest).objective for size in range(1, 8)]
    assert np.diff(optima).max() < 1e-9


def test_a_copy_of_a_member_changes_nothing_and_is_not_used():
    scores, *rest = arrays(random_problem())
    once, twice = solve_weights(scores, *rest), solve_weights(np.r_[scores, scores], *rest)
    assert twice.objective == pytest.approx(once.objective, abs=1e-9)
    assert not twice.alpha[:, 5:].any()


def test_of_two_equal_members_the_cheaper_is_used():
    scores, *rest = arrays(random_problem())
    twice = solve_weights(np.r_[scores, scores], *rest, penalty=np.repeat([0.02, 0.01], 5))
    assert twice.objective == pytest.approx(solve_weights(scores, *rest, penalty=0.01).objective)
    assert not twice.alpha[:, :5].any()


@pytest.mark.parametrize("scale", [1e-4, 1e4])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_the_scale_and_precision_of_scores_do_not_matter(scale, precision):
    scores, *rest = arrays(random_problem())
    scaled = solve_weights((scale * scores).astype(precision), *rest)
    assert scaled.objective == pytest.approx(solve_weights(scores, *rest).objective, abs=1e-6)


@pytest.mark.parametrize("floor", [0, 0.2])
def test_separable_rows_with_no_penalty_get_finite_weights(floor):
    scores, gate, labels, domains = arrays(random_problem())
    scores[0] = np.eye(3)[labels]
    solution = solve_weights(scores, gate, labels, domains, floor)
    assert solution.objective < 1e-6
    assert solution.alpha.max() < 1000


@pytest.mark.parametrize(("scale", "penalty"), [(0.0, 0.0), (1.0, 100.0)])
def test_members_that_do_not_pay_get_no_weight(scale, penalty):
    scores, *rest = arrays(random_problem())
    solution = solve_weights(scale * scores, *rest, penalty=penalty)
    assert not solution.alpha.any()
    assert solution.objective == pytest.approx(np.log(3))


@pytest.mark.parametrize(("members", "classes", "count"), [(100, 2, 3), (3, 1000, 2), (4, 3, 1)])
def test_no_single_weight_can_improve_a_large_or_degenerate_problem(members, classes, count):
    problem = random_problem(rows=300, members=members, classes=classes, count=count)
    solution = solve_weights(*arrays(problem), penalty=0.01)
    objective = problem.objective()
    prices = np.tensordot(solution.mixture, objective.slopes(objective.at(solution.alpha)), 1)
    assert prices.min() > -1e-4
    assert np.abs(prices * solution.alpha).max() < 1e-4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": np.ones((90, 3))}, "members, rows, classes"),
        ({"scores": np.ones((5, 90, 1))}, "one class"),
        ({"scores": np.full((5, 90, 3), -np.inf)}, "finite"),
        ({"scores": [[[1, 2]], [[1]]]}, "must be numbers"),
        ({"gate": np.ones((90, 3))}, "softmax"),
        ({"gate": np.ones((89, 1))}, "89 rows"),
        ({"labels": np.full(90, 3)}, "3 classes"),
        ({"labels": np.full(90, "cat")}, "integers from 0"),
        ({"labels": np.full(90, -1)}, "integers from 0"),
        ({"domains": np.arange(90) % 2 * 2}, "Domain 1 has no rows"),
        ({"floor": 1.5}, "from 0 to 1"),
        ({"penalty": -1}, "0 or more"),
        ({"penalty": [0.1, 0.2]}, "2 values for 5 members"),
        ({"bounds": [(0, 1), (0, 1)]}, "bounds for 2 domains"),
    ],
)
def test_bad_input_is_named(change, message):
    good = dict(zip(["scores", "gate", "labels", "domains"], arrays(random_problem()), strict=True))
    with pytest.raises(InputError, match=message):
        solve_weights(**good | change)


def test_importing_the_package_and_its_mixtures_loads_nothing_heavy():
    code = "import sys, adame.core.mixtures; print({'scipy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
