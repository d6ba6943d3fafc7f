"""`adame-student`: the ensemble distilled into one model, for when its members are networks."""

from dataclasses import replace
from functools import partial

import numpy as np

from adame.learners.base import Teacher
from adame.methods.baselines.single import one_model
from adame.methods.boosting import adame
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble
from adame.methods.scoring import BatchScores


def student(context: Context) -> Ensemble:
    """A model of `erm`'s family that learns the ensemble's answers in place of the labels."""
    trainer, teacher = context.trainer, context.fit(adame)
    domains = trainer.partition.domains
    rows = np.flatnonzero(domains >= 0)
    scores = BatchScores(trainer.inputs, trainer.queue.workspace)
    wanted = teacher.answer(partial(scores.of, rows=rows), domains[rows]).probabilities
    shares = trainer.groups_of(rows).shares
    task = replace(
        trainer.task(rows, trainer.seed("(student)")),
        weights=shares / shares.mean(),
        objective=Teacher(wanted.astype(np.float32)),
        effort=context.params.baselines.student_effort,
    )
    [member] = trainer.train([one_model(context, "adame-student", context.best_learner, task)])
    return replace(Ensemble.of(member), flops=teacher.flops + member.flops)
