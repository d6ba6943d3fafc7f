"""One model of all training examples in place of each member's folds.

A refitted member keeps its out-of-fold scores, so weights, held-out figures, sets and intervals
still rest on examples that the scoring model did not see. Its scores on the evaluated examples are
the new model's, so test figures are those of what is shipped.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from adame.learners.base import STEPS, Learner
from adame.methods.ensemble import Ensemble, training_flops
from adame.methods.gating import q_plan
from adame.methods.members import Member, MemberPlan
from adame.methods.params import BoostParams, FitParams
from adame.methods.pool import adapted_plan, candidate_plans, generalist_plan, is_trunk
from adame.methods.trainer import Trainer


def needs_refit(trainer: Trainer, params: BoostParams) -> bool:
    """Of dated examples, the mean of the blocks' models ages better than one model of them all.

    So they are refitted only under `holdout`, where no member has learnt the newest. A requirement
    forbids any refit, since its thresholds hold only for the models that they were set on.
    """
    scheme, by_time = trainer.partition.scheme, trainer.partition.by_time
    wanted = scheme == "holdout" if by_time else params.refit and scheme == "crossfit"
    return wanted and not trainer.objective_params.require


def refit(
    ensemble: Ensemble, trainer: Trainer, params: FitParams, q_learner: Learner | None
) -> Ensemble:
    """`ensemble` with the same weights, on members that learnt all of `trainer`'s examples.

    Those may be more examples than the fit had, under the same classes and domains. Q is refitted
    too, given its learner. A trunk and a distilled gate stay as they are.
    """
    whole = _on_all_rows(trainer, ensemble)
    new = {member.name: member for member in _members(ensemble.used, whole, params)}
    if ensemble.gate and q_learner and not is_trunk(q_learner):
        plan = q_plan(whole, q_learner)
        if plan.name == ensemble.gate.member.name:
            [new[plan.name]] = whole.train([_as_long_as(ensemble.gate.member, plan)])
    used = set(ensemble.used)

    def refitted(member: Member) -> Member:
        if member not in used or member.name not in new:
            return member
        models, scores = new[member.name].models, new[member.name].eval_scores
        return replace(member, models=models, eval_scores=scores, views=(), refitted=True)

    flops = ensemble.flops + training_flops(list(new.values()))
    return replace(ensemble.of_members(refitted), flops=flops, halves=ensemble.halves)


def _on_all_rows(trainer: Trainer, ensemble: Ensemble) -> Trainer:
    """A trainer with one fold, which leaves out no example. Values keep the ensemble's scale."""
    given = trainer.partition
    partition = replace(given, seeds=1, folds=np.full(len(given.folds), -1))
    scaling = ensemble.rule.scaling
    vars(partition).update(scaling=given.scaling if scaling is None else scaling)
    return replace(trainer, partition=partition, most=None, prefix=f"{trainer.prefix}all-rows/")


def _as_long_as(member: Member, plan: MemberPlan) -> MemberPlan:
    """`plan`, trained about as long as the member's folds found best.

    Their mean is steadier than a trial of its own would be, and leaves no row out of training.
    """
    found = [int(model.notes[STEPS]) for model in member.models if STEPS in model.notes]
    if not found:
        return plan
    [job], folds = plan.jobs, len(member.models)
    steps = round(float(np.mean(found)) * (folds / max(folds - 1, 1)) ** 0.5)  # for more rows
    return replace(plan, jobs=(replace(job, task=replace(job.task, steps=steps)),))


def _members(used: Sequence[Member], trainer: Trainer, params: FitParams) -> list[Member]:
    """The all-domain member of each family in use, with its views, and the adapted ones in use."""
    families = params.finetune.families
    plans: dict[str, MemberPlan] = {}
    adapted: list[tuple[Member, str, int]] = []
    for member in used:
        family = member.family
        if family not in families or is_trunk(families[family]):
            continue
        generalist = generalist_plan(trainer, family, params.finetune)
        if member.view or member.name == family:
            plans[family] = _as_long_as(member, generalist)
        elif member.domain is not None:
            plans.setdefault(family, generalist)
            adapted.append((member, family, member.domain))
    parents = dict(zip(plans, trainer.train(list(plans.values())), strict=True))
    again = [
        _as_long_as(member, plan)
        for member, family, domain in adapted
        for plan in _adaptations(trainer, params, parents[family], domain)
        if plan.name == member.name
    ]
    views = [view for parent in parents.values() for view in parent.views]
    return [*parents.values(), *views, *trainer.train(again)]


def _adaptations(
    trainer: Trainer, params: FitParams, parent: Member, domain: int
) -> Iterator[MemberPlan]:
    """The domain's expert, and every candidate that the weak learner may have trained for it."""
    learner, weak = params.finetune.families[parent.name], params.boost.weak_learner
    yield adapted_plan(trainer, learner, parent, domain, params.finetune.focus)
    for attempt in range(weak.calls):
        yield from candidate_plans(trainer, learner, parent, domain, attempt, weak)
