"""The pool: for each family, a member trained on all domains and an expert adapted to each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import log_softmax

from adame.arrays import Floats, Ints
from adame.core.metrics import domain_errors
from adame.data.inputs import Features, Inputs
from adame.learners.base import Learner, Task
from adame.learners.frozen.learner import Frozen
from adame.learners.kernels.patches import Patches
from adame.learners.words.tfidf import Tfidf
from adame.methods.members import Member, MemberPlan, Trainer
from adame.methods.params import FinetuneParams

FOR_PARTS: dict[str, dict[str, Any]] = {
    "text": {"words": Tfidf(), "whole-row": Tfidf(columns=True)},
    "image": {"pixels": Patches(filters=32, landmarks=1024)},
}
"""The families that texts and images get by default. The first reads them alone."""


def with_parts(params: FinetuneParams, inputs: Inputs) -> FinetuneParams:
    """A table's texts and images each get families, unless one is there for them already."""
    kinds = {*inputs.by_kind} if isinstance(inputs, Features) else set()
    for learner in params.families.values():
        if "table" not in learner.reads:
            kinds -= {learner.part} if isinstance(learner, Frozen) else {*learner.reads}
    added = {name: learner for kind in sorted(kinds) for name, learner in FOR_PARTS[kind].items()}
    return replace(params, families={**params.families, **added})


def train_pool(trainer: Trainer, params: FinetuneParams) -> list[Member]:
    generalists = trainer.train(
        [generalist_plan(trainer, family, params) for family in params.families]
    )
    if trainer.domain_count == 1:  # an expert would see the very same rows
        return generalists
    plans = [
        adapted_plan(trainer, params.families[parent.name], parent, domain, params.focus)
        for parent in _contenders(trainer, generalists, params.contend)
        for domain in range(trainer.domain_count)
    ]
    return [*generalists, *trainer.train(plans)]


def _contenders(trainer: Trainer, members: list[Member], factor: float | None) -> list[Member]:
    """The all-domain members that are worth the cost of experts. The best one always is."""
    if factor is None or trainer.partition.scheme == "train":  # it has no honest errors
        return members
    best = min(members, key=lambda member: merit(trainer, member.held_out))
    errors = np.array([fit_errors(trainer, member.held_out) for member in members])
    near = (errors <= factor * errors.min(axis=0)).any(axis=1)
    return [member for member, kept in zip(members, near, strict=True) if kept or member is best]


def generalist_plan(trainer: Trainer, family: str, params: FinetuneParams) -> MemberPlan:
    partition = trainer.partition
    jobs = tuple(
        trainer.job(
            f"{family}, fold {fold}",
            params.families[family],
            trainer.task(partition.rows_trained(fold), trainer.seed(family, fold)),
            scored=partition.rows_scored(fold),
        )
        for fold in range(partition.seeds)
    )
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
    """Adapt each fold's all-domain model to `domain`, on the rows that the fold may see."""
    partition = trainer.partition
    name = f"{parent.name}/{partition.domain_names[domain]}{suffix}"
    jobs = []
    for fold, start in enumerate(parent.models):
        seed = trainer.seed(parent.name, fold, domain, suffix)
        task = focused_task(trainer, partition.rows_trained(fold), domain, focus, seed)
        scored = partition.rows_scored(fold)
        task = replace(task, effort=effort)
        jobs.append(trainer.job(f"{name}, fold {fold}", learner, task, start, scored))
    return MemberPlan(name, tuple(jobs), parent.clip, parent.family, domain)


def without_start(plan: MemberPlan) -> MemberPlan:
    """The same tasks, learnt from the start."""
    return replace(plan, jobs=tuple(replace(job, start=None) for job in plan.jobs))


def focused_task(trainer: Trainer, rows: Ints, domain: int, focus: float, seed: int) -> Task:
    """A task in which `domain` has the share `focus` of the loss, or its own if that is larger."""
    own = trainer.partition.domains[rows] == domain
    if focus == 1 or own.all():
        return trainer.task(rows[own], seed)
    share = float(own.mean())
    focus = max(focus, share)
    return trainer.task(rows, seed, np.where(own, focus / share, (1 - focus) / (1 - share)))


def generalists(pool: Sequence[Member]) -> list[Member]:
    return [member for member in pool if member.domain is None]


def parents(pool: Sequence[Member]) -> list[Member]:
    """The all-domain members that have experts. With one domain, all of them."""
    adapted = {member.family for member in pool if member.domain is not None}
    return [member for member in generalists(pool) if not adapted or member.family in adapted]


def experts(pool: Sequence[Member], family: str | None) -> list[Member]:
    """One family's member for each domain, in order. With one domain, its all-domain member."""
    own = [member for member in pool if member.family == family]
    return [member for member in own if member.domain is not None] or own


def fit_losses(trainer: Trainer, logits: Floats) -> Floats:
    """(p,) each domain's cross-entropy, given logits on the fit rows."""
    losses = -log_softmax(logits, axis=1)[np.arange(len(logits)), trainer.fit_labels]
    domains = trainer.fit_domains
    means: Floats = np.bincount(domains, losses) / np.bincount(domains)
    return means


def fit_errors(trainer: Trainer, logits: Floats) -> Floats:
    """(p,) each domain's error, given logits on the fit rows."""
    wrong = logits.argmax(axis=1) != trainer.fit_labels
    return domain_errors(wrong, trainer.fit_domains, trainer.domain_count)


def merit(trainer: Trainer, logits: Floats) -> tuple[float, float]:
    """The rule that every choice among families follows: worst error, then worst loss."""
    return float(fit_errors(trainer, logits).max()), float(fit_losses(trainer, logits).max())
