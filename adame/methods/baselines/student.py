"""`adame-student`: the ensemble distilled into one model of `erm`'s family."""

from dataclasses import replace
from functools import partial

import numpy as np

from adame.learners.base import Teacher
from adame.methods.baselines.single import one_model
from adame.methods.boosting.boosted import adame
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble
from adame.methods.members import balanced_weights
from adame.methods.scoring import BatchScores


def student(context: Context) -> Ensemble:
    trainer, teacher = context.trainer, context.fit(adame)
    rows = np.flatnonzero(trainer.partition.domains >= 0)
    domains = trainer.partition.domains[rows]
    scores = BatchScores(trainer.inputs, trainer.queue.workspace)
    probabilities = teacher.answer(partial(scores.of, rows=rows), domains).probabilities
    task = replace(
        trainer.task(rows, trainer.seed("(student)"), balanced_weights(domains)),
        objective=Teacher(probabilities.astype(np.float32)),
        effort=context.params.baselines.student_effort,
    )
    [member] = trainer.train([one_model(context, "adame-student", context.best_learner, task)])
    return replace(Ensemble.of(member), flops=teacher.flops + member.flops)
