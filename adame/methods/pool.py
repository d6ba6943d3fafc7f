"""The pool: for each family, a member trained on all domains and an expert adapted to each.

Most families train one model for each fold. A trunk is fine-tuned once, on the examples in no fold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.core.mixtures import Mixtures
from adame.data.inputs import Features, Inputs
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.learners.base import Learner, Task
from adame.learners.kernels.learners import Patches
from adame.learners.registry import AnyLearner
from adame.learners.tfidf import Tfidf
from adame.methods.clock import Clock, Size, is_stoppable, row_counts
from adame.methods.members import Member, MemberPlan
from adame.methods.objective import Objective
from adame.methods.params import FinetuneParams, FitParams, WeakLearnerParams
from adame.methods.trainer import Trainer

if TYPE_CHECKING:
    from adame.learners.trunk.learner import Trunk

FOR_PARTS: dict[str, dict[str, Any]] = {
    "text": {"words": Tfidf(), "whole-row": Tfidf(columns=True)},
    "image": {"pixels": Patches(filters=32, landmarks=1024)},
}
"""The families that texts and images get by default. The first reads them alone."""
_SCORING = 0.1  # the time to score a row as one more domain, beside that to learn from it
_QUICK = 0.25  # the time of a learner's quick form, beside that of its full one
_FEW_DOMAINS = 10


def with_usable_families(trainer: Trainer, params: FitParams) -> FitParams:
    """The params that every step of a fit takes, with the families that suit these examples.

    A trunk that has no examples to train on is left out, unless the pool would then be empty.
    """
    finetune = params.finetune
    if not has_trunk_rows(trainer.partition) and without_trunks(finetune).families:
        finetune = without_trunks(finetune)
    return replace(params, finetune=with_parts(finetune, trainer.inputs))


def with_parts(params: FinetuneParams, inputs: Inputs) -> FinetuneParams:
    """A table's texts and images each get families, unless one is there for them already."""
    kinds = {*inputs.by_kind} if isinstance(inputs, Features) else set()
    for learner in params.families.values():
        if "table" not in learner.reads:
            kinds -= {learner.part} if hasattr(learner, "part") else {*learner.reads}
    added = {name: learner for kind in sorted(kinds) for name, learner in FOR_PARTS[kind].items()}
    return replace(params, families={**params.families, **added})


def train_pool(
    trainer: Trainer, params: FinetuneParams, clock: Clock | None = None
) -> tuple[Member, ...]:
    """As far as the clock allows. Trunks come last, since the pool can best do without them."""
    clock, others = clock or Clock(), without_trunks(params)
    pool = _folded_pool(trainer, others, clock) if others.families else []

    def train(name: str, timed: Trainer) -> list[Member]:
        plan = MemberPlan(name, (), params.clip, name)
        trunk: Any = family_learner(timed, params, pool, name)
        [member] = timed.train([trunk_plan(timed, trunk, plan)])
        return [member, *member.views]

    for name in (name for name in params.families if name not in others.families):
        sizes = [Size(name, 1, partial(train, name))]
        pool += clock.largest("pool", name, trainer, sizes, needed=not pool) or []
    return tuple(pool)


def family_learner(
    trainer: Trainer, params: FinetuneParams, pool: Sequence[Member], family: str
) -> AnyLearner:
    """A trunk that names no model gets that of the frozen family with the least held-out loss."""
    learner, kind = params.families[family], trainer.inputs.kind
    if not is_trunk(learner) or learner.model:
        return learner
    families: Mapping[str, Any] = params.families
    losses = {
        frozen.encoder(kind).model: fit_losses(trainer, member.held_out).max()
        for member in generalists(pool)
        if (frozen := families[member.name]).kind == "frozen"
        and (kind != "table" or frozen.part == learner.part)
    }
    return replace(learner, model=min(losses, key=losses.__getitem__, default=None))


def _folded_pool(trainer: Trainer, params: FinetuneParams, clock: Clock) -> list[Member]:
    """The families in order, and then their experts."""

    def adapted(parents: Sequence[Member], timed: Trainer) -> list[Member]:
        pairs = [(parent, domain) for parent in parents for domain in range(trainer.domain_count)]
        return timed.train(
            [adapted_plan(timed, params.families[m.name], m, k, params.focus) for m, k in pairs]
        )

    # With no clock to watch, one list of jobs keeps a cluster busier.
    if clock.is_watched:
        pool = _generalists_in_time(trainer, params, clock)
    else:
        pool = trainer.train([generalist_plan(trainer, name, params) for name in params.families])
    if trainer.domain_count == 1:  # an expert would see the very same rows
        return pool
    adaptable = [
        member for member in _contenders(trainer, pool, params.contend) if not member.views
    ]
    pool += [view for member in pool for view in member.views]
    turns = [[member] for member in adaptable] if clock.is_watched else [adaptable]
    for turn in filter(None, turns):
        name = f"{turn[0].name}'s experts"
        pool += clock.attempt("pool", name, trainer, partial(adapted, turn), [turn[0].name]) or []
    return pool


def _generalists_in_time(trainer: Trainer, params: FinetuneParams, clock: Clock) -> list[Member]:
    """A linear family, or else the first, has no deadline at its smallest size.

    That size is trained first, so that there is a model. Families that read a table's texts or
    images follow, since no other can stand in for them, and then the rest in their order.
    """
    families = params.families
    sizes = {name: _sizes(trainer, name, params) for name in families}
    sure = min(families, key=lambda name: _kind(families[name]) != "linear")
    order = sorted(families, key=lambda name: "table" in families[name].reads)
    if _kind(families[sure]) == "linear":
        sizes[sure][0] = clock.in_advance("pool", trainer, sizes[sure][0])
    else:
        order.sort(key=lambda name: name != sure)
    found = {
        name: clock.largest(
            "pool", name, trainer, sizes[name], name == sure, is_stoppable(families[name])
        )
        for name in order
    }
    return [member for name in families if (member := found[name])]


def _sizes(trainer: Trainer, family: str, params: FinetuneParams) -> list[Size[Member]]:
    """The family on more and more rows, each time first in its quicker forms."""
    forms = [("", params, 1.0)]
    plain = replace(params, told=())
    if _is_conditioned(trainer, family, params) and trainer.domain_count > _FEW_DOMAINS:
        forms.insert(0, (" without their domains", plain, 1.0))
    if (quick := _quick(params.families[family])) != params.families[family]:
        forms.insert(0, (" in its quick form", replace(plain, families={family: quick}), _QUICK))
    scored = len(trainer.partition.rows_scored(0)) + len(trainer.partition.eval_rows)

    def size(count: int, remark: str, form: FinetuneParams, share: float) -> Size[Member]:
        def train(timed: Trainer) -> Member:
            timed = replace(timed, most=count)
            return timed.train([generalist_plan(timed, family, form)])[0]

        views = trainer.domain_count * _is_conditioned(trainer, family, form)
        work = share * (count + _SCORING * scored * views)
        return Size(f"{family}, to {count:,} rows{remark}", work, train)

    counts = row_counts(trainer, params.families[family], trainer.partition.task.outputs)
    return [size(count, *form) for count in counts for form in forms]


def _kind(learner: Any) -> str | None:
    """Learners are told apart by this, since an import would tie every stage to their code."""
    return getattr(learner, "kind", None)


def _quick(learner: Any) -> Any:
    """It takes fewer steps, and does not search for their number or for its penalty."""
    kind = _kind(learner)
    if kind == "linear":
        return replace(learner, loosen=False)
    if kind == "trees" and learner.extra_rounds:
        return replace(learner, rounds=30, extra_rounds=0, learning_rate=0.2)
    return replace(learner, steps=1 + learner.steps // 8) if kind == "mlp" else learner


def _is_conditioned(trainer: Trainer, family: str, params: FinetuneParams) -> bool:
    names = {family, _kind(params.families[family])}
    return bool(names & set(params.told)) and trainer.domain_count > 1


def _contenders(trainer: Trainer, members: list[Member], factor: float | None) -> list[Member]:
    """The all-domain members that are worth the cost of experts. The best one always is."""
    if factor is None or trainer.partition.scheme == "train":  # it has no honest errors
        return members
    best = min(members, key=lambda member: merit(trainer, member.held_out))
    errors = np.array([fit_errors(trainer, member.held_out) for member in members])
    near = (errors <= factor * errors.min(axis=0)).any(axis=1)
    return [member for member, kept in zip(members, near, strict=True) if kept or member is best]


def generalist_plan(trainer: Trainer, family: str, params: FinetuneParams) -> MemberPlan:
    learner = params.families[family]
    jobs = trainer.fold_jobs(
        family, learner, lambda rows, fold: trainer.task(rows, trainer.seed(family, fold))
    )
    if _is_conditioned(trainer, family, params):
        jobs = tuple(map(trainer.conditioned, jobs))
    return MemberPlan(family, jobs, params.clip, family)


def adapted_plan(
    trainer: Trainer,
    learner: Learner,
    parent: Member,
    domain: int,
    focus: float,
    effort: float = 1.0,
    suffix: str = "",
) -> MemberPlan:
    """Adapt each fold's all-domain model to `domain`, on the examples that the fold may see."""
    name = f"{parent.name}/{trainer.partition.domain_names[domain]}{suffix}"

    def task(rows: Ints, fold: int) -> Task:
        seed = trainer.seed(parent.name, fold, domain, suffix)
        return replace(focused_task(trainer, rows, domain, focus, seed), effort=effort)

    starts = () if parent.views else parent.models  # a conditioned model reads one more column
    jobs = trainer.fold_jobs(name, learner, task, starts)
    return MemberPlan(name, jobs, parent.clip, parent.family, domain)


def candidate_plans(
    trainer: Trainer,
    learner: Learner,
    parent: Member,
    domain: int,
    attempt: int,
    params: WeakLearnerParams,
) -> list[MemberPlan]:
    """What the weak learner trains for `domain`, when it has been asked `attempt` times before."""
    plan = partial(adapted_plan, trainer, learner, parent, domain)
    efforts = dict.fromkeys(params.efforts)
    plans = [plan(params.focus, effort, f" #{attempt}x{effort:g}") for effort in efforts]
    if params.fresh:
        # A model that can memorise its examples ignores their weights, and keeps its start.
        fresh = plan(1.0, 1.0, f" #{attempt} fresh")
        plans.append(replace(fresh, jobs=tuple(replace(job, start=None) for job in fresh.jobs)))
    return plans


def focused_task(trainer: Trainer, rows: Ints, domain: int, focus: float, seed: int) -> Task:
    """A task in which `domain` has the share `focus` of the loss, or its own if that is larger."""
    inside = trainer.partition.domains[rows] == domain
    # A domain may lie in one fold, and then there is nothing to focus on.
    inside |= not inside.any()
    if focus == 1 or inside.all():
        return trainer.task(rows[inside], seed)
    share = float(inside.mean())
    focus = max(focus, share)
    return trainer.task(rows, seed, np.where(inside, focus / share, (1 - focus) / (1 - share)))


def generalists(pool: Sequence[Member]) -> list[Member]:
    return [member for member in pool if member.domain is None]


def parents(pool: Sequence[Member]) -> list[Member]:
    """The all-domain members that have experts. With one domain, all of them."""
    adapted = {member.family for member in pool if member.domain is not None}
    return [member for member in generalists(pool) if not adapted or member.family in adapted]


def each_domain(trainer: Trainer, pool: Sequence[Member], family: str | None) -> list[Member]:
    """One family's member for each domain, in order: its expert, or else its all-domain one."""
    # The first of each, since a pool may end in candidates that boosting accepted.
    by_domain = {member.domain: member for member in reversed(pool) if member.family == family}
    return [by_domain.get(domain) or by_domain[None] for domain in range(trainer.domain_count)]


def scores_in_use(trainer: Trainer, member: Member) -> Floats:
    """Its held-out scores, with each example's own domain given if that will be known."""
    if not (member.views and trainer.objective_params.domain_known):
        return member.held_out
    views: Floats = np.stack([view.held_out for view in member.views])
    return views[trainer.fit_domains, np.arange(views.shape[1])]


def fit_losses(trainer: Trainer, logits: Floats) -> Floats:
    """(p,) each domain's loss under the objective, given logits on the fit examples."""
    return _losses(trainer.objective, logits)


def fit_errors(trainer: Trainer, logits: Floats) -> Floats:
    """(p,) each domain's error as the objective counts it, given logits on the fit examples."""
    return _errors(trainer.objective, logits)


def merit(trainer: Trainer, logits: Floats) -> tuple[float, float]:
    """The rule that every choice among families follows: worst error, then worst loss.

    Dated examples are judged on their last block, unless this fit was made without it.
    """
    objective, judged = trainer.objective, trainer.partition.judged
    if judged.any() and not judged.all():
        objective, logits = replace(objective, rows=objective.rows[judged]), logits[judged]
    return float(_errors(objective, logits).max()), float(_losses(objective, logits).max())


def _losses(objective: Objective, logits: Floats) -> Floats:
    offsets = objective.offsets(1)
    moved = logits if offsets is None else logits + offsets
    return objective.by_domain(objective.risk(Mixtures()).losses(moved)[0])


def _errors(objective: Objective, logits: Floats) -> Floats:
    return objective.errors(objective.rule(1).answer(logits, np.ones((len(logits), 1))).predicted)


def is_trunk(learner: object) -> "TypeGuard[Trunk]":
    """By name, since importing the class would tie every stage to the code of the networks."""
    return getattr(learner, "kind", None) == "trunk"


def has_trunk_rows(partition: Partition) -> bool:
    return partition.scheme == "train" or bool((partition.folds[partition.train_rows] < 0).any())


def without_trunks(params: FinetuneParams) -> FinetuneParams:
    others = {name: learner for name, learner in params.families.items() if not is_trunk(learner)}
    return replace(params, families={**others})


def trunk_plan(trainer: Trainer, learner: "Trunk", plan: MemberPlan) -> MemberPlan:
    """`plan` with the job that scores all fit examples. The trunk that it branches is trained here.

    No name decides these jobs, so a family and a Q with equal params are one model.
    """
    partition, rows = trainer.partition, trainer.rows_trained(0)
    if not has_trunk_rows(partition):
        raise InputError(
            "A trunk trains on rows that lie in no fold, and there are none. Set split.scheme to "
            "mixed, or choose another kind."
        )
    rows = rows if partition.scheme == "train" else rows[partition.folds[rows] < 0]
    task = trainer.task(rows, trainer.seed("(trunk)"))
    job = trainer.job(plan.name, learner, task, scored=partition.fit_rows)
    if trainer.domain_count > 1:
        [trunk] = trainer.queue.run([replace(job, score_rows=rows[:0])])
        flops = trunk.trained.flops
        branches = learner.branches(partition.domains[rows], trainer.domain_count, flops)
        job = replace(
            job, name=f"{job.name}'s branches", start=trunk.trained, conditioning=branches
        )
    return replace(plan, jobs=(job,))
