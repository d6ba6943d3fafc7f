from dataclasses import replace

import numpy as np
import pytest

from adame.learners.neural.networks import Cnn
from adame.learners.tabular.forest import ExtraTrees
from adame.learners.tabular.linear import Linear
from adame.methods.baselines.single import dfr, erm
from adame.methods.boosting import adame
from adame.methods.ensemble import Ensemble, StandIns
from adame.methods.members import Member
from adame.methods.params import BoostParams, FinetuneParams, WeakLearnerParams
from tests.learners.toy_tasks import toy
from tests.methods.contexts import changed, context_of, disagreeing, examples_of

BOOST = BoostParams(rounds=1, shrink=100, beta1=0, weak_learner=WeakLearnerParams(calls=0))


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    """The experts of `linear` have each domain's very rule, and the forest comes near it."""
    families = {"linear": Linear(adapt_penalty=0.3), "forest": ExtraTrees(trees=30)}
    finetune = FinetuneParams(families, told=("forest",))
    cache = tmp_path_factory.mktemp("cache")
    return context_of(disagreeing(), cache, q_learner=Linear(penalty=0.01), finetune=finetune)


def test_a_costly_family_goes_and_the_experts_that_pay_stay(context):
    fit = changed(context, boost=replace(BOOST, cost_penalty=0.1)).fit(adame)
    assert fit.members == context.pool
    used = {member.name for member in fit.pruned().members}
    assert used - {"linear"} == {"linear/east", "linear/north", "linear/west"}
    assert all(member.family != "forest" for half in fit.halves for member in half.used)


def test_with_no_penalty_every_domain_is_asked(context):
    assert changed(context, boost=BOOST).fit(adame).stand_ins is None


def test_work_that_models_share_is_counted_once(context):
    def cost(*names):
        members = tuple(member for member in context.pool if member.name in names)
        return Ensemble(members, np.ones((1, len(members)))).prediction_cost

    linear, forest = (cost(name) - cost() for name in ("linear", "forest"))
    assert 0 < cost("linear", "linear/east") - cost("linear") < linear / 10 < forest
    assert cost("forest", "forest/east") - cost("forest") == pytest.approx(forest, rel=0.1)


def test_every_network_is_counted_and_so_is_the_one_under_a_new_last_layer(tmp_path):
    cnn = Cnn(size=16, width=4).smoke()
    context = context_of(examples_of(*toy("image")), tmp_path, families={"a": cnn}, q_learner=cnn)

    def cost(*members):
        empty = Ensemble((), np.ones((1, 0))).prediction_cost
        return Ensemble(members, np.ones((1, len(members)))).prediction_cost - empty

    single, last_layer = (context.fit(method).members[0] for method in (erm, dfr))
    assert cost(last_layer) == cost(single)
    assert cost(single, *context.pool) == (1 + 2 * len(context.pool)) * cost(single)


@pytest.mark.parametrize("domains", [4, 40])
def test_a_model_is_asked_a_few_times_however_many_domains_there_are(domains):
    members = tuple(Member.unscored(str(n), (), 1, 2) for n in range(1 + domains))
    stand_ins = StandIns({member.name: "0" for member in members[1:]}, 0.2, 0.35)
    fit = Ensemble(members, 2 * np.eye(1 + domains)[1:], stand_ins=stand_ins)
    gate = np.random.default_rng(0).dirichlet(np.full(domains, 1 / domains), 2000)
    weights = fit.member_weights(np.c_[gate, np.zeros(len(gate))])
    np.testing.assert_allclose(weights.sum(axis=1), 2)
    asks = (weights > fit.negligible).sum(axis=1)
    assert asks.max() <= 5 and asks.mean() < 2.5 and set(asks[gate.max(axis=1) > 0.8]) == {1}
    assert fit.active == list(range(1 + domains))
