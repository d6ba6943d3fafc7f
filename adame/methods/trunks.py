"""The families that are fine-tuned once, on the rows that lie in no fold."""

from dataclasses import replace

from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.learners.base import Learner
from adame.learners.trunk.learner import Trunk
from adame.methods.members import MemberPlan, Trainer
from adame.methods.params import FinetuneParams


def has_trunk_rows(partition: Partition) -> bool:
    return partition.scheme == "train" or bool((partition.folds[partition.train_rows] < 0).any())


def without_trunks(params: FinetuneParams) -> FinetuneParams:
    others = {name: one for name, one in params.families.items() if not isinstance(one, Trunk)}
    return replace(params, families={**others})


def trunk_plan(trainer: Trainer, learner: Learner, plan: MemberPlan) -> MemberPlan:
    """`plan` with the job that scores all fit rows. The trunk that it branches is trained here.

    No name decides these jobs, so a family and a Q with equal params are one model.
    """
    from adame.learners.trunk.branches import Branches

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
        branches = Branches(partition.domains[rows], trainer.domain_count, trunk.trained.flops)
        job = replace(job, name=f"{job.name}'s branches", start=trunk.trained, told=branches)
    return replace(plan, jobs=(job,))
