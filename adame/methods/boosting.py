"""Boosting (Figure 2) and its weak learner, as the methods `adame`, `adame-figure2`, `adanet`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from adame.core.arrays import Floats
from adame.core.boosting import Candidate, Round, boost
from adame.core.figure2 import boost_figure2
from adame.core.gate import GateHead, GateRefit
from adame.methods.context import Context, decided
from adame.methods.ensemble import Ensemble, Gate, training_flops
from adame.methods.members import AsDomain, Member
from adame.methods.objective import Objective
from adame.methods.pool import (
    candidate_plans,
    each_domain,
    fit_errors,
    generalists,
    parents,
    without_trunks,
)
from adame.methods.pruning import paying_members, within_pool
from adame.methods.refit import needs_refit, refit
from adame.methods.trainer import Trainer
from adame.methods.weighting import (
    calibrated,
    noisy_domain,
    penalty,
    problem_of,
    shared_weights,
    stacked,
)


def adame(context: Context) -> Ensemble:
    if not context.clock.is_watched:
        return _as_shipped(context, _boosted(context))
    rounds: list[tuple[Round, Ensemble]] = []

    def boosted(timed: Trainer) -> Ensemble:
        """Rounds are shown at the end, since those of an attempt that fails count for nothing."""
        rounds.clear()
        return _boosted(replace(context, trainer=timed, on_round=lambda *end: rounds.append(end)))

    ensemble = context.clock.attempt("weights", "boosting", context.trainer, boosted)
    if ensemble is None:  # the weights that boosting starts from
        start = replace(context.params.boost, rounds=0, cost_penalty=0.0)
        context = replace(context, params=replace(context.params, boost=start))
        ensemble = boosted(context.trainer)
    if context.on_round:
        for round_, so_far in rounds:
            context.on_round(round_, so_far)
    return _as_shipped(context, ensemble)


def _boosted(context: Context) -> Ensemble:
    trainer, gate, params = context.trainer, context.gate, context.params
    members, objective = paying_members(context), trainer.objective
    weak_learner = WeakLearner(replace(context, pool=tuple(members)))

    def propose(group: int, attempt: int) -> list[Candidate]:
        offered = weak_learner.propose(int(objective.group_domains[group]), attempt)
        return [Candidate(m.name, m.held_out, penalty(context, m)) for m in offered]

    def on_round(round_: Round) -> None:
        if round_.alpha.shape[1] > len(members):
            name, _, _ = min(round_.candidates, key=lambda candidate: candidate[2])
            members.append(weak_learner.trained[name])
        if context.on_round:
            ensemble = Ensemble(tuple(members), round_.alpha, _as_in(round_, gate))
            context.on_round(_by_domain(round_, objective), ensemble)

    # A pool that the clock cut short leaves time for one round, and none for refitting the gate.
    hurried = len(generalists(context.pool)) < len(params.finetune.families)
    rounds = min(params.boost.rounds, 1) if hurried else params.boost.rounds
    movable = params.boost.refit_gate and not (objective.params.domain_known or hurried)
    has_classes = not objective.partition.task.is_regression  # Eq. 5 is for classes

    def gate_refit(part: Objective) -> GateRefit | None:
        if not (context.q and movable and params.distill.gamma > 0 and has_classes):
            return None
        q_logits, folds = context.q.fit_logits[part.places], part.partition.folds[part.rows]
        return GateRefit(q_logits, folds, params.distill.gamma, params.distill.tau)

    problem = problem_of(context, members, gate, objective)
    start = problem.anchor.alpha if problem.anchor else _q_weights(context, members)
    boosted = boost(problem, start, rounds, propose, gate_refit(objective), on_round)
    if warning := noisy_domain(context, problem, objective.by_domain(boosted.mixture, np.add)):
        context.warn(warning)

    flops = _pool_flops(context) + training_flops(list(weak_learner.trained.values()))
    ensemble = Ensemble(tuple(members), boosted.alpha, gate and gate.then(boosted.head), flops)

    def again(half: Objective) -> Ensemble:
        smaller = problem_of(context, members, gate, half)
        begin = smaller.anchor.alpha if smaller.anchor else boosted.alpha
        found = boost(smaller, begin, min(rounds, 1), refit=gate_refit(half))
        fitted = Ensemble(tuple(members), found.alpha, gate and gate.then(found.head))
        return within_pool(context, fitted)

    return _with_halves(context, within_pool(context, ensemble), again)


@dataclass
class WeakLearner:
    """Trains fresh candidates for the domain that is now worst.

    They depend on neither β nor the round, so the job cache reuses them.
    """

    context: Context
    calls: int = 0
    trained: dict[str, Member] = field(default_factory=dict)

    def propose(self, domain: int, attempt: int) -> list[Member]:
        context, params = self.context, self.context.params.boost.weak_learner
        trainer = context.trainer
        cheap = without_trunks(context.params.finetune).families  # a candidate would be a new trunk
        offered = [member for member in parents(context.pool) if member.name in cheap]
        # With one domain there is nothing to adapt to.
        if self.calls >= params.calls or trainer.domain_count == 1 or not offered:
            return []
        self.calls += 1
        ranked = sorted(offered, key=lambda m: self._error(m, domain))
        parent = ranked[attempt % len(ranked)]
        learner = context.params.finetune.families[parent.name]

        def train(timed: Trainer) -> list[Member]:
            return timed.train(candidate_plans(timed, learner, parent, domain, attempt, params))

        candidates = context.clock.attempt("candidates", f"call {self.calls}", trainer, train) or []
        self.trained.update((member.name, member) for member in candidates)
        return candidates

    def _error(self, parent: Member, domain: int) -> float:
        """The least held-out error on `domain` of any member of the parent's family."""
        family = [member for member in self.context.pool if member.family == parent.family]
        return min(float(fit_errors(self.context.trainer, m.held_out)[domain]) for m in family)


def adame_figure2(context: Context) -> Ensemble:
    # A round here adds one weight, so it gets a round for each weight that `adame` can set.
    rounds = context.params.boost.rounds * context.trainer.domain_count * len(context.pool)
    problem = problem_of(context, context.pool, context.gate, context.trainer.objective)
    boosted = boost_figure2(replace(problem, anchor=None), rounds)
    return Ensemble(tuple(context.pool), boosted.alpha, context.gate, _pool_flops(context))


def adanet(context: Context) -> Ensemble:
    """A plain stack: no gate, and the average loss. A known domain picks its experts."""
    q = context.q if context.trainer.objective.params.domain_known else None
    pool = tuple(member for member in context.pool if q or not isinstance(member.view, AsDomain))

    def weigh(objective: Objective) -> Ensemble:
        problem = problem_of(context, pool, q, objective)
        if q:
            return Ensemble(pool, shared_weights(problem, pool, objective), q, _pool_flops(context))
        start = np.array([[member is context.best for member in pool]], float)
        stack = stacked(problem.scores, problem.penalties, objective)
        alpha = boost(stack, start, context.params.boost.rounds).alpha
        return Ensemble(pool, alpha, None, training_flops(pool))

    return _as_shipped(context, _with_halves(context, weigh(context.trainer.objective), weigh))


def _as_shipped(context: Context, ensemble: Ensemble) -> Ensemble:
    """Refitted on all examples, if that is called for and there is time."""
    params, trainer = context.params, context.trainer
    if not needs_refit(trainer, params.boost):
        return ensemble
    q_learner = None if context.q_is_given else params.train_q.learner
    # Under a time limit a family may have learnt without the domain, and its refit must too.
    finetune = replace(params.finetune, told=tuple(m.name for m in context.pool if m.views))
    train = partial(refit, ensemble, params=replace(params, finetune=finetune), q_learner=q_learner)
    name, families = "the refit on all rows", [member.family for member in ensemble.used]
    return context.clock.attempt("refit", name, trainer, train, families) or ensemble


def _with_halves(
    context: Context, ensemble: Ensemble, weigh: Callable[[Objective], Ensemble]
) -> Ensemble:
    """Weigh the members on each half of the folds too, so that the other half can judge them."""
    objective, partition = context.trainer.objective, context.trainer.partition
    kept = (~partition.hidden_from(side, 2)[objective.rows] for side in (0, 1))
    on_halves = [replace(objective, rows=objective.rows[rows]) for rows in kept]
    may_lack_domains = partition.by_time and not context.params.boost.bounds
    needed = 1 if may_lack_domains else context.trainer.domain_count
    if any(len(np.unique(half.domains)) < needed for half in on_halves):
        on_halves = []
    halves = (decided(context, calibrated(weigh(half), half), half) for half in on_halves)
    return replace(calibrated(ensemble, objective), halves=tuple(halves))


def _q_weights(context: Context, members: Sequence[Member]) -> Floats:
    family = (context.best if context.best in members else members[0]).family
    experts = each_domain(context.trainer, members, family)
    return np.array([[member is expert for member in members] for expert in experts], float)


def _pool_flops(context: Context) -> float:
    gates = [gate.member for gate in (context.q, context.gate) if gate]
    return training_flops([*context.pool, *gates])


def _by_domain(round_: Round, objective: Objective) -> Round:
    """The solver's groups may be (domain, class) cells."""
    losses = objective.by_domain(round_.losses)
    mixture = objective.by_domain(round_.mixture, np.add)
    worst = int(objective.group_domains[round_.worst_domain])
    return replace(round_, losses=losses, mixture=mixture, worst_domain=worst)


def _as_in(round_: Round, gate: Gate | None) -> Gate | None:
    """A gate that gives the round's logits on the fit examples."""
    if gate is None:
        return None
    logits: Floats = round_.gate_logits
    return Gate(replace(gate.member, fit_scores=logits), GateHead.identity(logits.shape[1]))
