"""The row that every model must beat: one answer for all inputs."""

from adame.learners.constant import Constant
from adame.methods.context import Context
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
