import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from adame.core.gate import gate_loss
from adame.core.softmax import cross_entropy, softmax
from adame.learners.base import GateLoss, Labels, Task, Teacher, WorstDomain
from adame.learners.linear_solver import solve_linear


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
