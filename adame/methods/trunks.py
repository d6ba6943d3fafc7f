"""The families that are fine-tuned once, on the rows that lie in no fold."""

from dataclasses import replace
from typing import TYPE_CHECKING, TypeGuard

from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.methods.members import MemberPlan, Trainer
from adame.methods.params import FinetuneParams

if TYPE_CHECKING:
    from adame.learners.trunk.learner import Trunk


def is_trunk(learner: object) -> "TypeGuard[Trunk]":
    """By name, since importing the class would tie every stage to the code of the networks."""
    return getattr(learner, "kind", None) == "trunk"


def has_trunk_rows(partition: Partition) -> bool:
    return partition.scheme == "train" or bool((partition.folds[partition.train_rows] < 0).any())


def without_trunks(params: FinetuneParams) -> FinetuneParams:
    others = {name: one for name, one in params.families.items() if not is_trunk(one)}
    return replace(params, families={**others})


def trunk_plan(trainer: Trainer, learner: "Trunk", plan: MemberPlan) -> MemberPlan:
    """`plan` with the job that scores all fit rows. The trunk that it branches is trained here.

    No name decides these jobs, so a family and a Q with equal params are one model.
    """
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
        flops = trunk.trained.flops
        branches = learner.branches(partition.domains[rows], trainer.domain_count, flops)
        job = replace(job, name=f"{job.name}'s branches", start=trunk.trained, told=branches)
    return replace(plan, jobs=(job,))
