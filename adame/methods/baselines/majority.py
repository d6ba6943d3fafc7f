"""The row that every model must beat: one answer for all inputs."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from adame.core.arrays import Ints
from adame.learners.base import Task
from adame.learners.constant import Constant
from adame.methods.context import Context, Method
from adame.methods.ensemble import Ensemble, training_flops
from adame.methods.members import MemberPlan
from adame.methods.pool import focused_task


def majority(context: Context) -> Ensemble:
    """Told the domain, it has one answer for each."""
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
