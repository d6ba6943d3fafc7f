import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import rel_entr

from adame.core.gate import GateRefit, fit_head, gate_loss, refit_gate
from adame.core.losses import softmax


def sample(rows):
    rng = np.random.default_rng(0)
    gate_logits, q_logits = rng.normal(size=(2, rows, 3))
    return gate_logits, q_logits, rng.normal(size=(rows, 3, 4)), rng.integers(4, size=rows)


@pytest.mark.parametrize("gamma", [0, 0.4, 1])
def test_the_loss_is_equation_5_and_its_gradient_agrees_with_finite_differences(gamma):
    logits, q_logits, experts, labels = sample(8)
    predicted = softmax(np.einsum("np,npc->nc", softmax(logits), experts))
    task = -np.log(predicted[np.arange(8), labels]).mean()
    divergence = rel_entr(softmax(q_logits / 2), softmax(logits / 2)).sum() / 8

    def loss(flat):
        return gate_loss(flat.reshape(8, 3), q_logits, experts, labels, gamma, 2.0)

    assert loss(logits)[0] == pytest.approx(gamma * task + (1 - gamma) * 4 * divergence)
    numeric = approx_fprime(logits.ravel(), lambda flat: loss(flat)[0])
    np.testing.assert_allclose(loss(logits)[1].ravel(), numeric, atol=1e-6)


def test_with_no_task_loss_the_head_recovers_q():
    _, q_logits, experts, labels = sample(3000)
    distorted = 0.5 * q_logits[:, [1, 2, 0]] + [1, 0, -1]
    head = fit_head(distorted, q_logits, experts, labels, 0.0, 1.0)
    np.testing.assert_allclose(softmax(head.apply(distorted)), softmax(q_logits), atol=0.02)


def test_a_rows_label_does_not_reach_its_held_out_logits():
    logits, q_logits, experts, labels = sample(90)
    refit = GateRefit(q_logits, np.arange(90) % 3, 0.9, 1.0)
    first = refit.folds == 0
    _, before = refit_gate(logits, experts, labels, refit)
    _, after = refit_gate(logits, experts, np.where(first, (labels + 1) % 4, labels), refit)
    assert np.array_equal(before[first], after[first])
    assert not np.allclose(before[~first], after[~first])
