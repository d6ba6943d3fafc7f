"""The methods that weigh the whole pool: `adame`, `adame-figure2` and `adanet`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adame.arrays import Floats
from adame.core.boosting import Candidate, Problem, Round, boost
from adame.core.bounds import rademacher
from adame.core.figure2 import boost_figure2
from adame.core.gate import GateHead, GateRefit
from adame.core.mixtures import Mixtures
from adame.data.selection import unknown_name
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble, Gate, training_flops
from adame.methods.members import Member
from adame.methods.params import BoostParams
from adame.methods.pool import experts
from adame.methods.weak_learner import WeakLearner


def adame(context: Context) -> Ensemble:
    trainer, gate = context.trainer, context.gate
    weak_learner = WeakLearner(context)
    members = list(context.pool)

    def propose(domain: int, attempt: int) -> list[Candidate]:
        offered = weak_learner.propose(domain, attempt)
        return [Candidate(m.name, m.held_out, _penalty(context, m)) for m in offered]

    def on_round(round_: Round) -> None:
        if round_.alpha.shape[1] > len(members):
            name, _, _ = min(round_.candidates, key=lambda candidate: candidate[2])
            members.append(weak_learner.trained[name])
        if context.on_round:
            context.on_round(round_, Ensemble(tuple(members), round_.alpha, _as_in(round_, gate)))

    refit = None
    if context.q and context.params.boost.refit_gate and context.params.distill.gamma > 0:
        folds = trainer.partition.folds[trainer.partition.fit_rows]
        refit = GateRefit(
            context.q.fit_logits, folds, context.params.distill.gamma, context.params.distill.tau
        )
    start = np.array(
        [[m is expert for m in members] for expert in experts(members, context.best.family)], float
    )
    boosted = boost(_problem(context), start, context.params.boost.rounds, propose, refit, on_round)
    flops = _pool_flops(context) + training_flops(list(weak_learner.trained.values()))
    return Ensemble(tuple(members), boosted.alpha, gate and gate.then(boosted.head), flops)


def adame_figure2(context: Context) -> Ensemble:
    # A round here adds one weight, so it gets a round for each weight that `adame` can set.
    rounds = context.params.boost.rounds * context.trainer.domain_count * len(context.pool)
    boosted = boost_figure2(_problem(context), rounds)
    return Ensemble(tuple(context.pool), boosted.alpha, context.gate, _pool_flops(context))


def adanet(context: Context) -> Ensemble:
    problem = _problem(context)
    rows = len(problem.labels)
    average = replace(
        problem, gate_logits=np.zeros((rows, 1)), domains=np.zeros(rows, int), mixtures=Mixtures()
    )
    start = np.array([[member is context.best for member in context.pool]], float)
    alpha = boost(average, start, context.params.boost.rounds).alpha
    return Ensemble(tuple(context.pool), alpha, None, training_flops(context.pool))


def mixtures(params: BoostParams, domain_names: Sequence[str]) -> Mixtures:
    """Λ. A domain that `boost.bounds` leaves out may have any weight."""
    if params.bounds is None:
        return Mixtures(params.floor)
    for name in params.bounds:
        if name not in domain_names:
            raise unknown_name("boost.bounds", name, domain_names)
    return Mixtures(bounds=tuple(params.bounds.get(name, (0.0, 1.0)) for name in domain_names))


def _problem(context: Context) -> Problem:
    trainer = context.trainer
    rows = len(trainer.fit_labels)
    return Problem(
        np.stack([member.held_out for member in context.pool]),
        context.gate.fit_logits if context.gate else np.zeros((rows, 1)),
        trainer.fit_labels,
        trainer.fit_domains,
        np.array([_penalty(context, member) for member in context.pool]),
        mixtures(context.params.boost, trainer.partition.domain_names),
    )


def _penalty(context: Context, member: Member) -> float:
    """β1·R + β2, with R at the size of the rows that the member was last trained for."""
    domains = context.trainer.fit_domains
    rows = len(domains) if member.domain is None else int((domains == member.domain).sum())
    complexity = rademacher(member.capacity, rows, member.clip)
    return context.params.boost.beta1 * complexity + context.params.boost.beta2


def _pool_flops(context: Context) -> float:
    gates = [gate.member for gate in (context.q, context.gate) if gate]
    return training_flops([*context.pool, *gates])


def _as_in(round_: Round, gate: Gate | None) -> Gate | None:
    """A gate that gives the round's logits on the fit rows."""
    if gate is None:
        return None
    logits: Floats = round_.gate_logits
    return Gate(replace(gate.member, fit_scores=logits), GateHead.identity(logits.shape[1]))
