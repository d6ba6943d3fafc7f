import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info, threadpool_limits

from adame.core.gate import gate_loss
from adame.core.losses import cross_entropy, softmax
from adame.learners.base import GateLoss, Labels, Task, Teacher, WorstDomain
from adame.learners.heads import solver
from adame.learners.heads.solver import solve_linear
from adame.learners.kernels.kernel import Kernel


def solve(features, objective, outputs, penalty=1.0, start=None, **more):
    task = Task(None, np.arange(features.shape[0]), objective, outputs, 0, **more)
    return solve_linear(features, task, penalty, start).head


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    features = random.normal(size=(600, 8)).astype(np.float32)
    return features, (features[:, :3] + random.gumbel(size=(600, 3))).argmax(axis=1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_it_agrees_with_scikit_learn(data, form):
    features, labels = data
    weights = np.linspace(0.1, 1.9, len(labels))
    head = solve(form(features), Labels(labels), 3, penalty=10.0, weights=weights, effort=2.0)
    theirs = LogisticRegression(C=0.2, tol=1e-8).fit(features, labels, sample_weight=weights)
    ours = softmax(head.apply(features))
    np.testing.assert_allclose(ours, theirs.predict_proba(features), atol=2e-3)


def test_kernel_features_reach_the_optimum_in_few_steps():
    pixels, labels = load_digits(return_X_y=True)
    pixels /= np.linalg.norm(pixels, axis=1, keepdims=True)
    features = Kernel(pixels[:300].astype(np.float16), 1.0).transform(pixels)
    task = Task(None, np.arange(len(labels)), Labels(labels), 10, 0)
    solution = solve_linear(features, task, 0.1)
    theirs = LogisticRegression(C=10, tol=1e-9, max_iter=5000)
    theirs.fit(np.c_[features, np.ones(len(labels))], labels)
    ours = softmax(solution.head.apply(features))
    exact = theirs.predict_proba(np.c_[features, np.ones(len(labels))])
    assert np.abs(ours - exact).mean() < 5e-4
    assert solution.losses[-1][0] < 80


@pytest.mark.parametrize("shape", [(17, 17), (40, 300)])
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_features_that_never_vary_give_the_share_of_each_class(shape, value):
    labels = (np.arange(shape[0]) % 4 == 0).astype(int)
    features = np.full(shape, value, np.float32)
    head = solve(features, Labels(labels), 2)
    assert softmax(head.apply(features))[0, 1] == pytest.approx(labels.mean(), abs=0.01)


def test_only_one_blas_has_several_threads_during_a_fit(data, monkeypatch):
    def threads():
        return sorted(
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        )

    def watched(*args):
        seen.append(threads())
        return losses(*args)

    seen, losses = [], solver.losses_and_slopes
    monkeypatch.setattr(solver, "losses_and_slopes", watched)
    with threadpool_limits(2, "blas"):
        before = threads()
        if before != [2, 2]:
            pytest.skip("NumPy and SciPy do not each have a BLAS with threads here")
        solve(data[0], Labels(data[1]), 3)
        assert seen[-1] == [1, 2]
        assert threads() == before


def test_a_certain_teacher_equals_labels(data):
    features, labels = data
    taught = solve(features, Teacher(np.eye(3)[labels]), 3)
    np.testing.assert_allclose(taught.weight, solve(features, Labels(labels), 3).weight, atol=1e-3)


def test_a_large_penalty_keeps_the_starts_weights(data):
    features, labels = data
    start = solve(features, Labels(labels), 3)
    adapted = solve(features, Labels((labels + 1) % 3), 3, penalty=1e7, start=start)
    np.testing.assert_allclose(adapted.weight, start.weight, atol=1e-3)


@pytest.mark.parametrize("step", [0.01, 10.0])
def test_group_dro_levels_domains_that_balancing_leaves_apart(step):
    random = np.random.default_rng(0)
    labels, domains = random.integers(0, 2, 900), np.arange(900) % 3 // 2
    features = random.normal(size=(900, 2)).astype(np.float32)
    features[:, 0] += (2 * labels - 1) * np.where(domains, -0.5, 2.0)
    features[:, 1] += (2 * labels - 1) * np.where(domains, 0.7, 0.0)

    def domain_losses(step):
        head = solve(features, WorstDomain(labels, 5 * domains, step), 2)
        losses = cross_entropy(head.apply(features), labels)[0]
        return np.bincount(domains, losses) / np.bincount(domains)

    balanced, robust = domain_losses(0.0), domain_losses(step)
    assert robust.max() < balanced.max() - 0.02
    assert np.ptp(robust) < 0.03


def test_the_gate_loss_reaches_a_stationary_point(data):
    features, labels = data
    random = np.random.default_rng(1)
    parts = features[:, :2], random.normal(size=(600, 2, 3)), labels, 0.5, 2.0
    head = solve(features, GateLoss(*parts), 2)
    slopes = gate_loss(head.apply(features), *parts)[1]
    np.testing.assert_allclose(features.T @ slopes + head.weight / 600, 0, atol=3e-4)
