import numpy as np
import pytest
from scipy.special import softmax

from adame.core.gate import GateHead
from adame.learners.tabular.linear import Linear
from adame.methods.gating import distill
from adame.methods.params import DistillParams
from adame.methods.pool import focused_task
from tests.methods.contexts import changed, context_of, disagreeing, trained


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    return context_of(disagreeing(), tmp_path_factory.mktemp("cache"))


def distilled(context, **params):
    return distill(context.trainer, context.pool, context.q, Linear(), DistillParams(**params))


def test_q_is_calibrated_on_held_out_rows(context):
    q = softmax(context.q.fit_logits, axis=1)
    right = q.argmax(axis=1) == context.trainer.fit_domains
    assert right.mean() > 0.95
    assert q.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.02)


def test_with_gamma_zero_the_gate_is_q(context):
    context = changed(context)
    assert distilled(context, gamma=0).gate is context.q
    assert not trained(context)


@pytest.mark.parametrize("params", [{"gamma": 0.5}, {"gamma": 1.0}, {"gamma": 0.1, "tau": 4.0}])
def test_the_gate_replaces_q_only_if_it_is_better_or_asked_for(context, params):
    result = distilled(context, **params)
    assert (result.gate is not context.q) == (result.gate_losses.max() < result.q_losses.max())
    assert distilled(context, keep="gate", **params).gate is not context.q


def test_heads_compose(context):
    random = np.random.default_rng(0)
    first, second = (GateHead(random.normal(size=(3, 3)), random.normal(size=3)) for _ in "12")
    expected = second.apply(first.apply(context.q.fit_logits))
    np.testing.assert_allclose(context.q.then(first).then(second).fit_logits, expected, atol=1e-4)


def test_focus_is_the_domains_share_of_the_loss(context):
    partition = context.trainer.partition
    task = focused_task(context.trainer, partition.train_rows, 2, 0.75, seed=0)
    assert task.weights.mean() == pytest.approx(1)
    assert task.weights[partition.domains[task.rows] == 2].sum() / len(task.rows) == pytest.approx(
        0.75
    )
    alone = focused_task(context.trainer, partition.train_rows, 2, 1.0, seed=0)
    assert set(partition.domains[alone.rows]) == {2}
