from dataclasses import replace

import numpy as np
import pytest

from adame.core import Mixtures, Solution, solve_weights
from adame.core.boosting import Candidate, boost
from adame.core.ensemble import combine
from adame.core.figure2 import boost_figure2
from adame.core.gate import GateRefit
from adame.core.losses import softmax
from adame.errors import InputError
from tests.core.problems import arrays, random_problem

START = np.eye(3, 5)


def refit_towards(q_logits, gamma=0.5):
    return GateRefit(q_logits, np.arange(len(q_logits)) % 4, gamma, 1.0)


def expert(problem, domain, seed):
    noise = np.random.default_rng(seed).normal(size=problem.scores.shape[1:])
    return noise + 2 * (problem.risk.groups == domain)[:, None] * np.eye(3)[problem.risk.labels]


def test_no_rounds_return_the_start():
    boosted = boost(random_problem(), START, 0)
    assert np.array_equal(boosted.alpha, START)
    assert [done.decision for done in boosted.rounds] == ["start"]


@pytest.mark.parametrize("scale", [0, 1, 300])
def test_one_round_exhausts_the_pool_from_any_start_and_the_next_stops(scale):
    problem = random_problem()
    boosted = boost(problem, scale * START, 10)
    optimum = solve_weights(*arrays(problem), penalty=0.01).objective
    assert boosted.rounds[1].objective == pytest.approx(optimum, abs=1e-8)
    assert len(boosted.rounds) == 3


def test_f_never_rises_and_each_round_can_be_recomputed_from_its_record():
    problem = random_problem(rows=300)
    offered, calls, seen = {}, [], []

    def propose(domain, attempt):
        assert attempt == calls.count(domain)
        calls.append(domain)
        name = f"{domain}-{attempt}"
        offered[name] = expert(problem, domain, len(calls))
        return [Candidate(f"dear-{name}", offered[name], 0.2), Candidate(name, offered[name], 0.01)]

    boosted = boost(problem, START, 4, propose, refit_towards(2 * problem.gate_logits), seen.append)
    assert np.diff([done.objective for done in seen]).max() < 0
    assert calls == [done.worst_domain for done in seen[1:]]
    assert boosted.accepted == tuple(offered)
    grown = replace(
        problem, scores=np.r_[problem.scores, list(offered.values())], penalties=np.full(9, 0.01)
    )
    for done in boosted.rounds:
        objective = replace(grown, gate_logits=done.gate_logits).objective()
        assert objective.at(done.alpha).value == pytest.approx(done.objective)


def test_a_candidate_that_does_not_pay_its_penalty_is_refused():
    problem = random_problem()
    boosted = boost(problem, START, 5, lambda k, _: [Candidate("dear", expert(problem, k, 0), 9)])
    assert boosted.accepted == ()
    assert boosted.rounds[-1].candidates == (("dear", 9, pytest.approx(boosted.objective)),)


def test_a_candidate_of_the_wrong_shape_is_named():
    with pytest.raises(InputError, match="candidate short"):
        boost(random_problem(), START, 1, lambda *_: [Candidate("short", np.ones((4, 3)), 0)])


def test_a_refit_sharpens_a_blurred_gate_and_the_head_does_so_on_new_rows():
    problem, fresh = random_problem(rows=600), random_problem(seed=1, rows=600)
    blurred = replace(problem, gate_logits=0.1 * problem.gate_logits)
    fixed = boost(blurred, START, 3)
    refitted = boost(blurred, START, 3, refit=refit_towards(problem.gate_logits))
    assert refitted.objective < fixed.objective

    def on_fresh(boosted):
        logits = boosted.head.apply(0.1 * fresh.gate_logits)
        return replace(fresh, gate_logits=logits).objective().at(boosted.alpha).value

    assert on_fresh(refitted) < on_fresh(fixed)


def test_a_refit_that_would_raise_f_is_dropped():
    problem = random_problem(rows=600)
    boosted = boost(problem, START, 3, refit=refit_towards(np.zeros((600, 3)), gamma=0))
    assert np.array_equal(boosted.gate_logits, problem.gate_logits)
    assert np.array_equal(boosted.head.weight, np.eye(3))


def test_with_one_domain_adame_predicts_as_adanet():
    problem = random_problem(count=1)
    adame = boost(problem, np.eye(1, 5), 5, refit=refit_towards(problem.gate_logits))
    ungated = replace(
        problem,
        gate_logits=np.zeros((90, 1)),
        risk=replace(problem.risk, mixtures=Mixtures(floor=1)),
    )
    adanet = boost(ungated, np.zeros((1, 5)), 5)
    np.testing.assert_allclose(
        combine(problem.scores, softmax(adame.gate_logits), adame.alpha),
        combine(problem.scores, np.ones((90, 1)), adanet.alpha),
        atol=1e-3,
    )


def test_the_worst_domain_is_chosen_by_mixture_and_then_by_loss():
    tied = Solution(START, 1.0, np.array([1 + 1e-9, 1, 0.5]), np.array([0.3, 0.6, 0.1]))
    assert tied.worst_domain == 1
    assert replace(tied, mixture=np.full(3, 1 / 3)).worst_domain == 0


def test_figure_2_stalls_at_the_empty_ensemble_under_a_sharp_gate():
    problem = random_problem(sharp=100)
    problem = replace(problem, risk=replace(problem.risk, mixtures=Mixtures(floor=0)))
    literal = boost_figure2(problem, 20)
    assert not literal.alpha.any()
    assert boost(problem, START, 1).objective < literal.objective - 0.3


def test_figure_2_reaches_the_optimum_where_there_are_no_ties():
    problem = random_problem(count=1, members=2)
    literal = boost_figure2(problem, 10)
    assert np.diff([done.objective for done in literal.rounds]).max() <= 0
    optimum = boost(problem, np.zeros((1, 2)), 1).objective
    assert optimum - 1e-9 <= literal.objective < optimum + 0.02
