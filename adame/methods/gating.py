"""Q, the calibrated domain classifier, and the gate that is distilled from it (Eq. 5)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import softmax

from adame.core.arrays import Floats, Ints
from adame.core.decision import fit_temperature
from adame.core.gate import GateHead
from adame.core.losses import cross_entropy
from adame.learners.base import GateLoss, Labels, Learner, Task
from adame.learners.tabular.mlp import Mlp
from adame.methods.clock import Clock, Size, is_stoppable, row_counts
from adame.methods.ensemble import Gate
from adame.methods.members import DomainScores, Member, MemberPlan
from adame.methods.params import DistillParams
from adame.methods.pool import each_domain, fit_losses, is_trunk, parents, trunk_plan
from adame.methods.trainer import Trainer

_NETWORK_ROWS = 5000  # up to these, the number of rows hardly changes the time of `Mlp`


def q_plan(trainer: Trainer, learner: Learner) -> MemberPlan:
    if is_trunk(learner):
        return trunk_plan(trainer, learner, MemberPlan("(Q)", (), view=DomainScores()))
    domains = trainer.partition.domains

    def task(rows: Ints, fold: int) -> Task:
        base = trainer.task(rows := rows[domains[rows] >= 0], trainer.seed("(Q)", fold))
        objective, count = Labels(domains[rows]), trainer.domain_count
        return replace(base, objective=objective, outputs=count, weights=None, class_names=())

    return MemberPlan("(Q)", trainer.fold_jobs("Q", learner, task))


def train_q(trainer: Trainer, learner: Learner, clock: Clock | None = None) -> Gate | None:
    """Q(k | x), calibrated on out-of-fold scores. There is none for a single domain."""
    return train_best_q(trainer, [learner], clock or Clock())


def train_best_q(trainer: Trainer, learners: Sequence[Learner], clock: Clock) -> Gate | None:
    """The Q with the least out-of-fold loss, among the learners that there is time for."""
    if trainer.domain_count == 1:
        return None
    options: list[Gate] = []
    for number, learner in enumerate(learners, 1):
        name = f"Q number {number}" if options else "Q"
        sizes = _sizes(trainer, learner, name)
        if q := clock.largest("q", name, trainer, sizes, not options, is_stoppable(learner)):
            options.append(q)
    return min(options, key=lambda q: cross_entropy(q.fit_logits, trainer.fit_domains)[0].mean())


def _sizes(trainer: Trainer, learner: Learner, name: str) -> list[Size[Gate]]:
    """Q on more and more rows. A table's network starts with fewer steps too."""
    counts = row_counts(trainer, learner, trainer.domain_count)
    train = partial(_calibrated_q, learner=learner)
    if not isinstance(learner, Mlp):
        return [Size(f"{name}, to {n:,} rows", n, partial(train, most=n)) for n in counts]

    def size(count: int, steps: int) -> Size[Gate]:
        work = steps * max(1.0, count / _NETWORK_ROWS) ** 0.5
        smaller = partial(train, learner=replace(learner, steps=steps), most=count)
        return Size(f"{name}, to {count:,} rows and {steps:,} steps", work, smaller)

    short = [size(counts[0], 1 + learner.steps // 16)]
    short += [size(min(counts[-1], _NETWORK_ROWS), 1 + learner.steps // part) for part in (6, 2)]
    return [
        *short,
        *(size(n, learner.steps) for n in counts if n >= min(counts[-1], _NETWORK_ROWS)),
    ]


def _calibrated_q(trainer: Trainer, learner: Learner, most: int) -> Gate:
    trainer, count = replace(trainer, most=most), trainer.domain_count
    [member] = trainer.train([q_plan(trainer, learner)])
    temperature = 1.0
    if trainer.partition.scheme != "train":  # it has no held-out examples to calibrate on
        temperature = fit_temperature(member.held_out, trainer.fit_domains)
    return Gate(member, GateHead(np.eye(count) / temperature, np.zeros(count)))


@dataclass(frozen=True)
class Distilled:
    gate: Gate
    """The gate, or Q if that was kept."""
    q_losses: Floats
    """(p,) the task loss on held-out examples, with Q as the gate."""
    gate_losses: Floats


def distill(
    trainer: Trainer,
    pool: Sequence[Member],
    q: Gate,
    learner: Learner,
    params: DistillParams,
    clock: Clock | None = None,
) -> Distilled:
    """Train a gate per fold from that fold's Q, and judge it out of fold."""
    under_gates = _q_ensemble(trainer, pool, q)

    def losses(gate: Gate) -> Floats:
        weights = softmax(gate.fit_logits, axis=1)
        return fit_losses(trainer, np.einsum("np,npc->nc", weights, under_gates))

    q_losses = losses(q)
    # Eq. 5 is for classes, and a domain that is given needs no gate.
    known = trainer.objective_params.domain_known
    wanted = params.gamma and not (trainer.partition.task.is_regression or known)
    if not (wanted and params.train and getattr(learner, "follows_gradients", True)):
        return Distilled(q, q_losses, q_losses)

    def train(timed: Trainer) -> Gate:
        [member] = timed.train([_gate_plan(timed, q, under_gates, learner, params)])
        return Gate(member, GateHead.identity(trainer.domain_count))

    if (gate := (clock or Clock()).attempt("gate", "the gate", trainer, train)) is None:
        return Distilled(q, q_losses, q_losses)
    gate_losses = losses(gate)
    kept = params.keep == "gate" or gate_losses.max() < q_losses.max()
    return Distilled(gate if kept else q, q_losses, gate_losses)


def _q_ensemble(trainer: Trainer, pool: Sequence[Member], q: Gate) -> Floats:
    """(fit rows, p, classes) each domain's experts, averaged over families and calibrated."""
    families = [each_domain(trainer, pool, member.family) for member in parents(pool)]
    by_domain = zip(*families, strict=True)
    means = [np.mean([m.held_out for m in experts], axis=0) for experts in by_domain]
    scores: Floats = np.stack(means, axis=1)
    logits = np.einsum("np,npc->nc", softmax(q.fit_logits, axis=1), scores)
    if trainer.partition.scheme == "train" or trainer.partition.task.is_regression:
        return scores
    return scores / np.float32(fit_temperature(logits, trainer.fit_labels))


def _gate_plan(
    trainer: Trainer, q: Gate, under_gates: Floats, learner: Learner, params: DistillParams
) -> MemberPlan:
    partition = trainer.partition
    rows, q_logits = partition.fit_rows, q.fit_logits
    folds = partition.folds[rows]
    if partition.scheme == "train":  # as published: one gate, on all examples
        sides = [(folds >= 0, folds >= 0)]
    else:
        sides = [(folds != fold, folds == fold) for fold in np.unique(folds)]
    jobs = []
    for fold, (seen, scored) in enumerate(sides):
        labels = trainer.fit_labels[seen]
        loss = GateLoss(q_logits[seen], under_gates[seen], labels, params.gamma, params.tau)
        seed = trainer.seed("(gate)", fold)
        task = Task(trainer.inputs, rows[seen], loss, trainer.domain_count, seed)
        start = q.member.models[fold % len(q.member.models)]
        jobs.append(trainer.job(f"gate, fold {fold}", learner, task, start, rows[scored]))
    return MemberPlan("(gate)", tuple(jobs))
