"""The paper's own baselines: each domain's expert under Q, DMSA, and boosted stumps."""

from dataclasses import dataclass, replace

import numpy as np

from adame.core.arrays import Floats
from adame.core.dmsa import fit_dmsa
from adame.core.gate import GateHead
from adame.core.mixtures import Mixtures
from adame.learners.base import Fit, Model, Task, Workspace
from adame.learners.stumps import AdaBoost
from adame.learners.stumps import multiboost as multiboost_rounds
from adame.methods.baselines.single import worst_group_task
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble, training_flops
from adame.methods.members import MemberPlan
from adame.methods.pool import each_domain, merit, parents
from adame.provenance.hashing import digest


def q_ensemble(context: Context) -> Ensemble:
    """Σ_k Q(k | x) · h_k(x), with the family whose experts do best on held-out examples."""
    q = context.q
    options = []
    for parent in parents(context.pool):
        members = each_domain(context.trainer, context.pool, parent.family)
        flops = training_flops([parent, *members, *([q.member] if q else [])])
        options.append(Ensemble(tuple(members), np.eye(len(members)), q, flops))
    return min(options, key=lambda fit: merit(context.trainer, fit.logits(lambda m: m.held_out)))


def dmsa(context: Context) -> Ensemble:
    base, trainer = context.fit(q_ensemble), context.trainer
    if base.gate is None:
        return base
    scores = np.stack([member.held_out for member in base.members])
    q = base.gate.weights(base.gate.member.held_out)
    if (offsets := trainer.objective.offsets(len(scores))) is not None:
        scores = scores + offsets[:, None]
    z = fit_dmsa(scores, q, trainer.objective.risk(Mixtures()), trainer.fit_domains)
    head = GateHead(np.eye(len(z)), np.log(np.maximum(z, 1e-12)))
    return replace(base, gate=base.gate.then(head))


def adaboost(context: Context, domain: int | None = None) -> Ensemble:
    """AdaBoost on one domain's examples, or on all."""
    trainer, partition = context.trainer, context.trainer.partition
    rows, name = partition.train_rows, "adaboost"
    if domain is not None:
        rows = rows[partition.domains[rows] == domain]
        name = f"adaboost/{partition.domain_names[domain]}"
    task = trainer.task(rows, trainer.seed("(adaboost)"))
    job = trainer.job(name, AdaBoost(context.params.baselines.stumps), task)
    [member] = trainer.train([MemberPlan(f"({name})", (job,))])
    return Ensemble.of(member)


def multiboost(context: Context) -> Ensemble:
    trainer, q = context.trainer, context.q
    task = worst_group_task(context, trainer.seed("(multiboost)"))
    gate: Floats = np.ones((len(task.rows), 1))
    if q:  # under `holdout` or `split.fit_rows`, only some examples have held-out scores
        fitting = np.isin(task.rows, trainer.partition.fit_rows)
        scores = q.member.held_out.copy() if fitting.all() else trainer.score(q.member, task.rows)
        scores[fitting] = q.member.held_out
        gate = q.weights(scores)
    rounds = context.params.baselines.stumps
    names = trainer.partition.domain_names
    jobs = [
        trainer.job(f"multiboost/{name}", GatedStumps(rounds, gate, index), task)
        for index, name in enumerate(names)
    ]
    members = trainer.train([MemberPlan(f"({job.name})", (job,)) for job in jobs])
    flops = training_flops([*members, *([q.member] if q else [])])
    return Ensemble(tuple(members), np.eye(len(members)), q, flops, reweighted=True)


@dataclass(frozen=True, eq=False)
class GatedStumps:
    """The stumps under one gate, as a job. The jobs of all gates share one run of MultiBoost."""

    rounds: int
    gate: Floats
    """(task rows, p)"""
    index: int

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        learnt = task.inputs.digests[task.rows]
        key = "multiboost:" + digest(self.rounds, self.gate, learnt, task.objective)
        if key not in workspace.memo:
            workspace.memo[key] = multiboost_rounds(task, self.gate, self.rounds, workspace)
        fit: Fit = workspace.memo[key][self.index]
        return fit
