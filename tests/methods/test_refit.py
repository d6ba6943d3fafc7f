from dataclasses import replace

import numpy as np
import pytest

from adame.data.splits.partition import TRAIN
from adame.learners.base import STEPS
from adame.learners.tabular.boosting import BoostedTrees
from adame.learners.tabular.linear import Linear
from adame.learners.tabular.mlp import Mlp
from adame.methods.boosting import WeakLearner, adame
from adame.methods.ensemble import Ensemble
from adame.methods.params import BoostParams, FinetuneParams, WeakLearnerParams
from adame.methods.refit import refit
from adame.methods.saving import (
    load_ensembles,
    load_members,
    members_of,
    save_ensembles,
    save_members,
)
from tests.methods.contexts import changed, context_of, disagreeing, errors, trained

FAMILIES = {
    "linear": Linear(adapt_penalty=0.3),
    "trees": BoostedTrees(extra_rounds=30),
    "mlp": Mlp(width=16, steps=120),
}
BOOST = BoostParams(rounds=1, shrink=100, beta1=0, weak_learner=WeakLearnerParams(calls=0))
EXAMPLES = disagreeing((900, 600, 400))


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    finetune = FinetuneParams(FAMILIES, told=("trees", "mlp"))
    context = context_of(EXAMPLES, tmp_path_factory.mktemp("cache"), finetune=finetune, boost=BOOST)
    return replace(context, gate=context.q)


@pytest.fixture(scope="module")
def refitting(context):
    return changed(context, boost=replace(BOOST, refit=True))


def test_each_member_is_one_model_of_all_training_examples(context, refitting):
    folds, shipped = context.fit(adame), refitting.fit(adame)
    assert {len(member.models) for member in shipped.used} == {1}
    assert shipped.prediction_cost < folds.prediction_cost
    assert errors(shipped, context, EXAMPLES).max() < errors(folds, context, EXAMPLES).max() + 0.03
    rows = context.trainer.partition.train_rows
    for job in trained(refitting):
        assert job.start or job.task.rows.tolist() == rows.tolist()


def test_test_scores_are_the_shipped_models_and_held_out_answers_the_folds(context, refitting):
    folds, shipped, trainer = context.fit(adame), refitting.fit(adame), context.trainer
    scored = shipped.logits(lambda member: trainer.score(member, trainer.partition.eval_rows))
    np.testing.assert_allclose(shipped.eval_logits(), scored, atol=1e-5)
    assert not np.allclose(scored, folds.eval_logits(), atol=1e-2)
    held_out = [fit.held_out(trainer.partition).probabilities for fit in (folds, shipped)]
    np.testing.assert_array_equal(*held_out)


def test_a_refit_trains_about_as_long_as_its_folds_found_best(context):
    context = changed(context)
    members = tuple(member for member in context.pool if member.name in ("trees", "mlp"))
    fit = replace(context.fit(adame), members=members, alpha=np.ones((3, 2)))
    trainer = replace(context.trainer, number=1)  # so that the cache holds none of these
    refit(fit, trainer, context.params, None)
    for member, job in zip(members, trained(context), strict=True):
        found = np.mean([int(model.notes[STEPS]) for model in member.models])
        assert found < job.task.steps < 1.5 * found


def test_a_refit_takes_more_examples_than_the_fit_had(context):
    context = changed(context)
    wider = replace(
        context.trainer.partition,
        splits=np.full(len(EXAMPLES), TRAIN),
        labels=EXAMPLES.labels,
        domains=EXAMPLES.domains,
    )
    fit, params = context.fit(adame), context.params
    trainer = replace(context.trainer, partition=wider)
    again = refit(fit, trainer, params, params.train_q.learner)
    assert {len(job.task.rows) for job in trained(context) if not job.start} == {len(EXAMPLES)}
    assert all(member.refitted for member in again.used)
    np.testing.assert_array_equal(again.alpha, fit.alpha)


def test_the_weak_learners_candidates_are_refitted_too(context):
    weak = WeakLearnerParams(calls=2, efforts=(0.5,))
    context = changed(context, boost=replace(BOOST, weak_learner=weak))
    candidates = tuple(WeakLearner(context).propose(domain=2, attempt=1))
    fit = Ensemble(candidates, np.ones((1, 2)))
    again = refit(fit, context.trainer, context.params, None)
    assert (fit.networks, again.networks) == (4, 2)
    assert [member.name for member in again.used] == [member.name for member in candidates]


def test_a_stored_ensemble_tells_refitted_members_from_their_folds(refitting, tmp_path):
    ensembles = {"adame": refitting.fit(adame)}
    save_members(members_of(ensembles), tmp_path)
    save_ensembles(ensembles, tmp_path)
    loaded = load_ensembles(tmp_path, load_members(tmp_path))["adame"]
    np.testing.assert_array_equal(loaded.eval_logits(), ensembles["adame"].eval_logits())
    assert {len(member.models) for member in loaded.halves[0].used} == {2}
    assert loaded.prediction_cost == ensembles["adame"].prediction_cost
