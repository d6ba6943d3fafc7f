from dataclasses import replace

import numpy as np
import pytest

from adame.learners.kernels.learners import Hog
from adame.learners.tabular.linear import Linear
from adame.learners.tfidf import Tfidf
from adame.methods.baselines.published import q_ensemble
from adame.methods.boosting import WeakLearner, adame
from adame.methods.gating import distill
from adame.methods.params import FinetuneParams
from adame.methods.pool import fit_errors, train_pool
from tests.learners.toy_tasks import toy
from tests.methods.contexts import changed, context_of, disagreeing, examples_of, trainer_of


def test_a_family_that_is_far_behind_everywhere_gets_no_experts(tmp_path):
    inputs, labels, domains = toy("table")
    context = context_of(examples_of(inputs, labels, domains), tmp_path)
    params = FinetuneParams({"numb": Linear(penalty=1e9), "keen": Linear()}, contend=1.5)
    pool = train_pool(context.trainer, params)
    assert [member.name for member in pool] == ["numb", "keen", "keen/east", "keen/north"]
    gate = distill(context.trainer, pool, context.q, Linear(), context.params.distill).gate
    context = replace(changed(context, finetune=params), pool=pool, gate=gate)
    assert [member.name for member in q_ensemble(context).members] == ["keen/east", "keen/north"]
    assert np.isfinite(adame(context).eval_logits()).all()


def test_families_that_all_fail_where_domains_disagree_all_get_experts(tmp_path):
    params = FinetuneParams({"numb": Linear(penalty=1e9), "keen": Linear()}, contend=1.5)
    assert len(train_pool(trainer_of(disagreeing(), tmp_path), params)) == 2 * (1 + 3)


@pytest.mark.parametrize(("learner", "kind"), [(Tfidf(), "text"), (Hog(), "image")])
def test_a_fresh_candidate_escapes_a_parent_whose_rule_is_wrong_for_it(learner, kind, tmp_path):
    inputs, labels, _ = toy(kind, 240)
    domains = (np.arange(240) >= 180).astype(np.int64)
    examples = examples_of(inputs, (labels + domains) % 3, domains)
    context = context_of(examples, tmp_path, families={"one": learner}, q_learner=learner)
    *_, fresh = WeakLearner(context).propose(1, 0)
    assert fit_errors(context.trainer, context.best.held_out)[1] > 0.6
    assert fit_errors(context.trainer, fresh.held_out)[1] < 0.2
