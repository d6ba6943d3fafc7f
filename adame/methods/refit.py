"""One model of all training examples in place of each member's folds.

A refitted member keeps its out-of-fold scores, so weights, held-out figures, sets and intervals
still rest on examples that the scoring model did not see. Its scores on the evaluated examples are
the new model's, so test figures are those of what is shipped.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adame.learners.base import STEPS, Learner
from adame.methods.ensemble import Ensemble, training_flops
from adame.methods.gating import q_plan
from adame.methods.members import Member, MemberPlan
from adame.methods.params import BoostParams, FinetuneParams
from adame.methods.pool import adapted_plan, generalist_plan, is_trunk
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
    ensemble: Ensemble, trainer: Trainer, params: FinetuneParams, q_learner: Learner | None
) -> Ensemble:
    """`ensemble` with the same weights, on members that learnt all of `trainer`'s examples.

    Those may be more examples than the fit had, under the same classes and domains. Q is refitted
    too, given its learner. A trunk, a distilled gate and a weak learner's candidate stay as they
    are.
    """
    whole = _on_all_rows(trainer, ensemble)
    new = {member.name: member for member in _pool_members(ensemble.used, whole, params)}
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


def _pool_members(used: Sequence[Member], trainer: Trainer, params: FinetuneParams) -> list[Member]:
    """The all-domain member of each family in use, with its views, and the experts in use."""
    families, domains = params.families, trainer.partition.domain_names
    plans: dict[str, MemberPlan] = {}
    experts: list[tuple[Member, str, int]] = []
    for member in used:
        family, domain = member.family, member.domain
        if family not in families or is_trunk(families[family]):
            continue
        if member.view or member.name == family:
            plans[family] = _as_long_as(member, generalist_plan(trainer, family, params))
        elif domain is not None and member.name == f"{family}/{domains[domain]}":
            plans.setdefault(family, generalist_plan(trainer, family, params))
            experts.append((member, family, domain))
    parents = dict(zip(plans, trainer.train(list(plans.values())), strict=True))
    adapted = [
        _as_long_as(member, adapted_plan(trainer, families[name], parents[name], k, params.focus))
        for member, name, k in experts
    ]
    views = [view for parent in parents.values() for view in parent.views]
    return [*parents.values(), *views, *trainer.train(adapted)]
