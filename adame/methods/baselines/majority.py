"""The row that every model must beat: one answer for all inputs."""

from collections.abc import Mapping
from dataclasses import replace

from adame.learners.constant import Constant
from adame.methods.context import Context, Method
from adame.methods.ensemble import Ensemble
from adame.methods.members import MemberPlan


def majority(context: Context) -> Ensemble:
    trainer, partition = context.trainer, context.trainer.partition
    tasks = {k: trainer.task(partition.rows_trained(k), 0) for k in range(partition.seeds)}
    jobs = tuple(
        trainer.job(f"majority, fold {k}", Constant(), task, scored=partition.rows_scored(k))
        for k, task in tasks.items()
    )
    return Ensemble.of(*trainer.train([MemberPlan("(majority)", jobs)]))


def beside_majority(context: Context, methods: Mapping[str, Method]) -> dict[str, Ensemble]:
    """Without costs, `majority` keeps to the commonest class: balancing makes all constants tie."""
    fitted = {name: context.fit(one) for name, one in {"majority": majority, **methods}.items()}
    if (rule := fitted["majority"].rule).costs is None:
        fitted["majority"] = replace(fitted["majority"], rule=replace(rule, offsets=None))
    return fitted
