"""The simple baselines: majority, ERM, its ensemble, group DRO, reweighting, DFR and experts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from adame.core.arrays import Ints
from adame.data.inputs import Features
from adame.jobs.job import Trained
from adame.learners.base import Learner, Task, WorstDomain
from adame.learners.constant import Constant
from adame.learners.last_layer import LastLayer
from adame.methods.boosting import adame
from adame.methods.context import Context, Method
from adame.methods.ensemble import Ensemble, training_flops
from adame.methods.members import Member, MemberPlan
from adame.methods.pool import each_domain, focused_task, is_trunk


def majority(context: Context) -> Ensemble:
    """The row that every model must beat: one answer for all inputs, or for each known domain."""
    trainer = context.trainer

    def plan(name: str, task: Callable[[Ints, int], Task]) -> MemberPlan:
        return MemberPlan(f"({name})", trainer.fold_jobs(name, Constant(), task))

    def of_domain(domain: int, name: str) -> MemberPlan:
        return plan(f"majority/{name}", lambda rows, _: focused_task(trainer, rows, domain, 1, 0))

    if not (trainer.objective_params.domain_known and context.q):
        return Ensemble.of(
            *trainer.train([plan("majority", lambda rows, _: trainer.task(rows, 0))])
        )
    members = trainer.train(
        [of_domain(*pair) for pair in enumerate(trainer.partition.domain_names)]
    )
    return Ensemble(tuple(members), np.eye(len(members)), context.q, training_flops(members))


def beside_majority(context: Context, methods: Mapping[str, Method]) -> dict[str, Ensemble]:
    """Without costs, `majority` keeps to the commonest class: balancing makes all constants tie."""
    fitted = {
        name: context.fit(method) for name, method in {"majority": majority, **methods}.items()
    }
    if (rule := fitted["majority"].rule).costs is None:
        fitted["majority"] = replace(fitted["majority"], rule=replace(rule, offsets=None))
    return fitted


def one_model(
    context: Context, name: str, learner: Learner, task: Task, start: Trained | None = None
) -> MemberPlan:
    trainer = context.trainer
    job = trainer.job(name, learner, task, start)
    known = trainer.objective_params.domain_known and context.q
    if known and isinstance(trainer.inputs, Features) and not start:
        job = trainer.conditioned(job)
    return MemberPlan(f"({name})", (job,), context.params.finetune.clip, context.best.family)


def erm(context: Context) -> Ensemble:
    """One model on every training row, which is more than any fold of AdaME sees."""
    [member] = context.trainer.train([_erm_plan(context, "erm", 0)])
    return Ensemble.of(member)


def erm_of_pool(context: Context) -> Ensemble:
    """`erm` without a fold. It is trained only if the pool's model is another kind of model."""
    conditioned, best = bool(_erm_plan(context, "erm", 0).jobs[0].conditioning), context.best
    alike = conditioned == bool(best.views) and context.trainer.partition.scheme == "crossfit"
    alike |= is_trunk(context.params.finetune.families.get(best.family or ""))  # it saw no fold
    if context.params.baselines.cross_fit and not alike:
        return erm(context)
    # With its views and a known domain, the experts would answer in its place.
    return Ensemble.of(best if conditioned else replace(best, views=()))


def pool_best(context: Context) -> Ensemble:
    return Ensemble.of(context.best)


def erm_ensemble(context: Context) -> Ensemble:
    """The folds' all-domain models, and as many more as the rest of AdaME's cost buys."""
    best, trainer = context.best, context.trainer
    extras: list[Member] = []
    if context.params.baselines.extra_models:
        # Under `train` the folds' models are seeds 0, 1, ... on every row already.
        first = len(best.models) if trainer.partition.scheme == "train" else 0

        def train(seeds: range) -> list[Member]:
            plans = [_erm_plan(context, f"erm-ensemble {n}", first + n) for n in seeds]
            return trainer.train(plans)

        extras = train(range(1))
        wanted = math.ceil((context.fit(adame).flops - best.flops) / max(extras[0].flops, 1.0))
        count = min(wanted, context.params.baselines.extra_models)
        second = train(range(1, min(count, 2)))
        # A convex learner ignores its seed, so more money buys only copies.
        if second and not np.array_equal(extras[0].eval_scores, second[0].eval_scores):
            extras += [*second, *train(range(2, count))]
    members = (best, *extras)
    sizes = np.array([[len(member.models) for member in members]], float)
    return Ensemble(members, sizes / sizes.sum(), None, training_flops(members))


def group_dro(context: Context, step: float | None = None) -> Ensemble:
    """`step` is that of the groups' weights. None takes `baselines.dro_step`."""
    trainer = context.trainer
    task = worst_group_task(context, trainer.seed(context.best.name, 0), step)
    [member] = trainer.train([one_model(context, "group-dro", context.best_learner, task)])
    return replace(Ensemble.of(member), reweighted=True)


def reweight(context: Context, power: float = 1.0) -> Ensemble:
    """Each row counts by its share of its group, to this `power`. At 1 all groups count alike."""
    trainer = context.trainer
    rows = np.flatnonzero(trainer.partition.domains >= 0)
    evening = trainer.groups_of(rows).shares / trainer.partition.weights_of(rows).clip(1e-12)
    weights = evening**power
    task = trainer.task(rows, trainer.seed(context.best.name, 0), weights / weights.mean())
    [member] = trainer.train([one_model(context, "reweight", context.best_learner, task)])
    return replace(Ensemble.of(member), reweighted=True)


vars(group_dro).update(search={"step": {"low": 1e-3, "high": 0.1, "log": True}}, trains_afresh=True)
vars(reweight).update(search={"power": {"low": 0.25, "high": 1.25}}, trains_afresh=True)


def dfr(context: Context) -> Ensemble:
    """Refit the first fold's last layer on the rows that it held out, balanced by group."""
    trainer, base = context.trainer, context.best.models[0]
    partition = trainer.partition
    rows = partition.rows_scored(partition.folds[partition.fit_rows].min())
    shares = trainer.groups_of(rows).shares
    task = replace(trainer.task(rows, trainer.seed("(dfr)")), weights=shares / shares.mean())
    [member] = trainer.train([one_model(context, "dfr", LastLayer(), task, base)])
    return replace(Ensemble.of(member, replace(context.best, models=(base,))), reweighted=True)


def expert(context: Context, domain: int) -> Ensemble:
    return Ensemble.of(
        each_domain(context.trainer, context.pool, context.best.family)[domain], context.best
    )


def worst_group_task(context: Context, seed: int, step: float | None = None) -> Task:
    """Minimise the loss of the objective's worst group, on every row that has a domain."""
    trainer = context.trainer
    rows = np.flatnonzero(trainer.partition.domains >= 0)
    groups = trainer.groups_of(rows)
    step = context.params.baselines.dro_step if step is None else step
    loss = WorstDomain(groups.labels, groups.groups, step)
    task = replace(trainer.task(rows, seed), objective=loss)
    balanced = trainer.objective_params.kind == "balanced"  # its classes count alike in each domain
    return replace(task, weights=groups.shares / groups.shares.mean()) if balanced else task


def _erm_plan(context: Context, name: str, number: int) -> MemberPlan:
    trainer = context.trainer
    task = trainer.task(trainer.partition.train_rows, trainer.seed(context.best.name, number))
    return one_model(context, name, context.best_learner, task)
