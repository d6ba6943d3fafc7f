"""The row that every model must beat: one answer for all inputs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from adame.learners.constant import Constant
from adame.methods.context import Context, Method
from adame.methods.ensemble import Ensemble, training_flops
from adame.methods.members import MemberPlan
from adame.methods.pool import focused_task

_NO_DOMAIN = -2  # no row has it, so a task that focuses on it takes all


def majority(context: Context) -> Ensemble:
    """Told the domain, it has one answer for each."""
    trainer, partition = context.trainer, context.trainer.partition

    def plan(name: str, domain: int) -> MemberPlan:
        jobs = []
        for fold in range(partition.seeds):
            task = focused_task(trainer, partition.rows_trained(fold), domain, 1, 0)
            scored = partition.rows_scored(fold)
            jobs.append(trainer.job(f"{name}, fold {fold}", Constant(), task, scored=scored))
        return MemberPlan(f"({name})", tuple(jobs))

    if not (trainer.aim_params.domain_known and context.q):
        return Ensemble.of(*trainer.train([plan("majority", _NO_DOMAIN)]))
    members = trainer.train(
        [plan(f"majority/{n}", k) for k, n in enumerate(partition.domain_names)]
    )
    return Ensemble(tuple(members), np.eye(len(members)), context.q, training_flops(members))


def beside_majority(context: Context, methods: Mapping[str, Method]) -> dict[str, Ensemble]:
    """Without costs, `majority` keeps to the commonest class: balancing makes all constants tie."""
    fitted = {name: context.fit(one) for name, one in {"majority": majority, **methods}.items()}
    if (rule := fitted["majority"].rule).costs is None:
        fitted["majority"] = replace(fitted["majority"], rule=replace(rule, offsets=None))
    return fitted
