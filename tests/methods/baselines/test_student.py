from dataclasses import replace

import numpy as np
import pytest

from adame.learners.tabular.boosting import BoostedTrees
from adame.methods.baselines.student import student
from adame.methods.boosting import adame
from adame.methods.params import BaselineParams, ObjectiveParams
from tests.methods.contexts import changed, context_of, disagreeing, errors, trained

EXAMPLES = disagreeing()


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    trees = BoostedTrees(rounds=30, extra_rounds=0, leaves=8, column_share=1)
    return context_of(EXAMPLES, tmp_path_factory.mktemp("cache"), families={"trees": trees})


def test_the_student_is_one_model_that_follows_the_ensemble(context):
    context = changed(context, baselines=BaselineParams(student_effort=8))
    found, teacher = student(context), context.fit(adame)
    assert (found.networks, found.gate) == (1, None) and found.flops > teacher.flops
    assert errors(found, context, EXAMPLES).max() < errors(teacher, context, EXAMPLES).max() + 0.1
    task = trained(context)[-1].task
    assert task.rows.tolist() == context.trainer.partition.train_rows.tolist() and task.effort == 8


def test_under_a_known_domain_the_student_reads_it(context):
    context = changed(context)
    known = replace(context.trainer, objective_params=ObjectiveParams(domain_known=True))
    context = replace(context, trainer=known)
    student(context)
    job = trained(context)[-1]
    given = job.conditioning.domains
    assert (given >= 0).mean() > 0.9
    np.testing.assert_array_equal(given[given >= 0], EXAMPLES.domains[job.task.rows][given >= 0])
