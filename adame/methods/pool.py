"""The pool: for each family, a member trained on all domains and an expert adapted to each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from adame.arrays import Floats, Ints
from adame.core.metrics import domain_errors
from adame.learners.base import Learner, Task
from adame.methods.members import Draft, Member, Replicate
from adame.methods.params import FinetuneParams


def train_pool(replicate: Replicate, params: FinetuneParams) -> list[Member]:
    generalists = replicate.train(
        [generalist_draft(replicate, family, params) for family in params.families]
    )
    if replicate.domain_count == 1:  # an expert would see the very same rows
        return generalists
    drafts = [
        adapted_draft(replicate, params.families[parent.name], parent, domain, params.focus)
        for parent in _contenders(replicate, generalists, params.contend)
        for domain in range(replicate.domain_count)
    ]
    return [*generalists, *replicate.train(drafts)]


def _contenders(replicate: Replicate, members: list[Member], factor: float | None) -> list[Member]:
    """The all-domain members that are worth the cost of experts. The best one always is."""
    if factor is None or replicate.partition.scheme == "train":  # it has no honest errors
        return members
    best = min(members, key=lambda member: merit(replicate, member.held_out))
    errors = np.array([fit_errors(replicate, member.held_out) for member in members])
    near = (errors <= factor * errors.min(axis=0)).any(axis=1)
    return [member for member, kept in zip(members, near, strict=True) if kept or member is best]


def generalist_draft(replicate: Replicate, family: str, params: FinetuneParams) -> Draft:
    partition = replicate.partition
    jobs = tuple(
        replicate.job(
            f"{family}, fold {fold}",
            params.families[family],
            replicate.task(partition.rows_trained(fold), replicate.seed(family, fold)),
            scored=partition.rows_scored(fold),
        )
        for fold in range(partition.seeds)
    )
    return Draft(family, jobs, params.clip, family)


def adapted_draft(
    replicate: Replicate,
    learner: Learner,
    parent: Member,
    domain: int,
    focus: float,
    effort: float = 1.0,
    suffix: str = "",
) -> Draft:
    """Adapt each fold's all-domain model to `domain`, on the rows that the fold may see."""
    partition = replicate.partition
    name = f"{parent.name}/{partition.domain_names[domain]}{suffix}"
    jobs = []
    for fold, start in enumerate(parent.models):
        seed = replicate.seed(parent.name, fold, domain, suffix)
        task = focused_task(replicate, partition.rows_trained(fold), domain, focus, seed)
        scored = partition.rows_scored(fold)
        task = replace(task, effort=effort)
        jobs.append(replicate.job(f"{name}, fold {fold}", learner, task, start, scored))
    return Draft(name, tuple(jobs), parent.clip, parent.family, domain)


def without_start(draft: Draft) -> Draft:
    """The same tasks, learnt from the start."""
    return replace(draft, jobs=tuple(replace(job, start=None) for job in draft.jobs))


def focused_task(replicate: Replicate, rows: Ints, domain: int, focus: float, seed: int) -> Task:
    """A task in which `domain` has the share `focus` of the loss, or its own if that is larger."""
    own = replicate.partition.domains[rows] == domain
    if focus == 1 or own.all():
        return replicate.task(rows[own], seed)
    share = float(own.mean())
    focus = max(focus, share)
    return replicate.task(rows, seed, np.where(own, focus / share, (1 - focus) / (1 - share)))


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


def fit_losses(replicate: Replicate, logits: Floats) -> Floats:
    """(p,) each domain's cross-entropy, given logits on the fit rows."""
    losses = -log_softmax(logits, axis=1)[np.arange(len(logits)), replicate.fit_labels]
    domains = replicate.fit_domains
    means: Floats = np.bincount(domains, losses) / np.bincount(domains)
    return means


def fit_errors(replicate: Replicate, logits: Floats) -> Floats:
    """(p,) each domain's error, given logits on the fit rows."""
    wrong = logits.argmax(axis=1) != replicate.fit_labels
    return domain_errors(wrong, replicate.fit_domains, replicate.domain_count)


def merit(replicate: Replicate, logits: Floats) -> tuple[float, float]:
    """The rule that every choice among families follows: worst error, then worst loss."""
    return float(fit_errors(replicate, logits).max()), float(fit_losses(replicate, logits).max())
