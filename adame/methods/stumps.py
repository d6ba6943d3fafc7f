"""The stump baselines of the paper's Table 2: `adaboost-*` and `multiboost`."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from adame.arrays import Floats
from adame.data.inputs import Kind
from adame.hashing import digest
from adame.learners.base import Fit, Model, Task, Workspace
from adame.learners.stumps import AdaBoost, MultiBoost
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble, training_flops
from adame.methods.members import Draft
from adame.methods.single import worst_domain_task


def adaboost(context: Context, domain: int | None = None) -> Ensemble:
    """AdaBoost on one domain's rows, or on all."""
    replicate, partition = context.replicate, context.replicate.partition
    rows, name = partition.train_rows, "adaboost"
    if domain is not None:
        rows = rows[partition.domains[rows] == domain]
        name = f"adaboost/{partition.domain_names[domain]}"
    task = replicate.task(rows, replicate.seed("(adaboost)"))
    job = replicate.job(name, AdaBoost(context.baselines.stumps), task)
    [member] = replicate.train([Draft(f"({name})", (job,))])
    return Ensemble.of(member)


def multiboost(context: Context) -> Ensemble:
    replicate, q = context.replicate, context.q
    task = worst_domain_task(context, replicate.seed("(multiboost)"))
    gate: Floats = np.ones((len(task.rows), 1))
    if q and replicate.partition.scheme == "holdout":
        gate = q.weights(replicate.score(q.member, task.rows))
    elif q:
        gate = q.weights(q.member.held_out)
    learner = MultiBoost(context.baselines.stumps)
    names = replicate.partition.domain_names
    jobs = [
        replicate.job(f"multiboost/{name}", GatedStumps(learner, gate, index), task)
        for index, name in enumerate(names)
    ]
    members = replicate.train([Draft(f"({job.name})", (job,)) for job in jobs])
    flops = training_flops([*members, *([q.member] if q else [])])
    return Ensemble(tuple(members), np.eye(len(members)), q, flops)


@dataclass(frozen=True, eq=False)
class GatedStumps:
    """The stumps under one gate, as a job. The jobs of all gates share one run of MultiBoost."""

    reads: ClassVar[tuple[Kind, ...]] = ("image", "text", "table")
    learner: MultiBoost
    gate: Floats
    """(task rows, p)"""
    index: int

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        learnt = task.inputs.digests[task.rows]
        key = "multiboost:" + digest(self.learner, self.gate, learnt, task.objective)
        if key not in workspace.memo:
            workspace.memo[key] = self.learner.fit_gated(task, self.gate, workspace)
        fit: Fit = workspace.memo[key][self.index]
        return fit

    def smoke(self) -> Self:
        return self
