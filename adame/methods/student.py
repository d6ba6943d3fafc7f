"""`adame-student`: the ensemble distilled into one model of `erm`'s family."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from adame.learners.base import Teacher
from adame.methods.boosted import adame
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble
from adame.methods.members import balanced_weights
from adame.methods.single import one_model


def student(context: Context) -> Ensemble:
    replicate, teacher = context.replicate, context.fit(adame)
    rows = replicate.partition.train_rows
    rows = rows[replicate.partition.domains[rows] >= 0]
    probabilities = softmax(teacher.logits(lambda member: replicate.score(member, rows)), axis=1)
    weights = balanced_weights(replicate.partition.domains[rows])
    task = replace(
        replicate.task(rows, replicate.seed("(student)"), weights),
        objective=Teacher(probabilities.astype(np.float32)),
        effort=context.baselines.student_effort,
    )
    [member] = replicate.train([one_model(context, "adame-student", context.best_learner, task)])
    return replace(Ensemble.of(member), flops=teacher.flops + member.flops)
