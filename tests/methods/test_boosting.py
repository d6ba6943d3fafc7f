from dataclasses import replace

import numpy as np
import pytest

from adame.errors import InputError
from adame.learners.tabular.linear import Linear
from adame.methods.baselines.published import q_ensemble
from adame.methods.baselines.single import erm
from adame.methods.boosting import adame, adame_figure2, adanet
from adame.methods.params import BoostParams, WeakLearnerParams
from adame.methods.pool import fit_losses
from tests.methods.contexts import changed, context_of, disagreeing, errors, trained

EXAMPLES = disagreeing()
FIXED_POOL = WeakLearnerParams(calls=0)


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    return context_of(EXAMPLES, tmp_path_factory.mktemp("cache"))


def boosted(context, **params):
    """The ensemble, its rounds, and the jobs that were trained for it."""
    rounds = []
    context = changed(context, boost=BoostParams(**params))
    context = replace(context, on_round=lambda *r: rounds.append(r))
    return adame(context), rounds, trained(context)


def test_the_gate_wins_where_domains_disagree(context):
    worst = {m: errors(m(context), context, EXAMPLES).max() for m in (adame, adanet, erm)}
    assert worst[adame] < 0.25 < 0.35 < min(worst[adanet], worst[erm])


def test_boosting_starts_at_the_q_ensemble_and_never_raises_f(context):
    with_q = replace(context, gate=context.q)
    start, _, _ = boosted(with_q, rounds=0)
    np.testing.assert_allclose(start.eval_logits(), q_ensemble(context).eval_logits())
    objectives = [round_.objective for round_, _ in boosted(context)[1]]
    assert objectives == sorted(objectives, reverse=True)
    assert objectives[-1] < objectives[0]


def test_each_round_shows_the_ensemble_whose_losses_it_reports(context):
    for round_, ensemble in boosted(context, beta1=0, beta2=0)[1]:
        losses = fit_losses(context.trainer, ensemble.logits(lambda m: m.held_out))
        np.testing.assert_allclose(losses, round_.losses, atol=1e-5)


def test_candidates_are_for_the_worst_domain_and_differ_in_complexity(context):
    _, rounds, _ = boosted(context)
    names, penalties, _ = zip(*rounds[1][0].candidates, strict=True)
    assert all("/west" in name for name in names)
    assert len(set(penalties)) == len(names) == 3


def test_a_change_of_beta_trains_no_candidate_twice(tmp_path):
    context = context_of(EXAMPLES, tmp_path)
    once = WeakLearnerParams(calls=1)
    assert boosted(context, weak_learner=once)[2]
    assert not boosted(context, weak_learner=once, beta1=0.01, beta2=0.01)[2]


def test_a_candidate_joins_only_if_it_pays_for_its_penalty(tmp_path):
    # Experts that can hardly move leave room for a candidate that is trained much harder.
    context = context_of(EXAMPLES, tmp_path, families={"stiff": Linear(adapt_penalty=300)})
    harder = WeakLearnerParams(calls=3, efforts=(1000,), fresh=False, focus=1)
    grown, rounds, _ = boosted(context, weak_learner=harder)
    assert "accepted stiff/" in rounds[1][0].decision
    fixed, _, jobs = boosted(context, weak_learner=FIXED_POOL)
    assert not jobs
    assert errors(grown, context, EXAMPLES).max() < errors(fixed, context, EXAMPLES).max()
    assert grown.flops > fixed.flops
    dear, _, _ = boosted(context, weak_learner=harder, beta2=50)
    assert len(dear.members) == len(context.pool)


@pytest.mark.parametrize("floor", [0, 0.3, 1])
def test_the_floor_sets_the_objective(context, floor):
    last = boosted(context, floor=floor, weak_learner=FIXED_POOL)[1][-1][0]
    assert last.mixture.min() >= floor / 3 - 1e-6
    expected = (1 - floor) * last.losses.max() + floor * last.losses.mean()
    assert last.objective == pytest.approx(expected)


def test_bounds_hold_the_adversary_by_domain_name(context):
    bounds = {"west": (0, 0.25), "east": (0.5, 1)}
    last = boosted(context, bounds=bounds, weak_learner=FIXED_POOL)[1][-1][0]
    np.testing.assert_allclose(last.mixture, [0.5, 0.25, 0.25], atol=1e-4)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [({"wset": (0, 1)}, "west"), ({"east": (0.7, 1), "west": (0.7, 1)}, "bounds")],
)
def test_wrong_bounds_stop_before_any_candidate_is_trained(context, bounds, message):
    context = changed(context, boost=BoostParams(bounds=bounds))
    with pytest.raises(InputError, match=message):
        adame(context)
    assert not trained(context)


def test_the_literal_figure_2_does_no_better_than_the_exact_solve(context):
    context = changed(context, boost=BoostParams(floor=0, weak_learner=FIXED_POOL))
    exact, literal = (
        fit_losses(context.trainer, method(context).logits(lambda m: m.held_out)).max()
        for method in (adame, adame_figure2)
    )
    assert exact < literal


def test_with_one_domain_adame_is_adanet(tmp_path):
    context = context_of(disagreeing((200,)), tmp_path)
    np.testing.assert_allclose(adame(context).eval_logits(), adanet(context).eval_logits())
