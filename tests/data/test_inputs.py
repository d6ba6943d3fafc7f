"""A text or an image learner finds its part of a table."""

from dataclasses import replace

import numpy as np
import pytest

from adame.learners.base import Labels, Task, Workspace
from adame.learners.frozen.learner import Frozen
from adame.learners.kernels.learners import Hog
from adame.learners.neural.networks import Attention, Cnn
from adame.learners.tfidf import Tfidf
from adame.methods.params import FinetuneParams
from adame.methods.pool import with_parts
from tests.learners.toy_tasks import CLASSES, as_texts, toy

ROWS = np.arange(30)


def scores(learner, inputs, labels):
    workspace = Workspace(device="cpu")
    model = learner.fit(Task(inputs, ROWS, Labels(labels), CLASSES, seed=0), workspace).model
    return model.scores(inputs, ROWS, workspace)


@pytest.mark.parametrize(
    ("name", "learner"),
    [
        ("remark", Tfidf()),
        ("remark", Attention().smoke()),
        ("remark", Frozen().smoke()),
        ("photo", Frozen(part="image").smoke()),
        ("photo", Hog(size=16, cells=2, landmarks=4)),
        ("photo", Cnn(size=16, width=2, depth=1).smoke()),
    ],
)
def test_the_scores_are_those_on_the_part_alone(name, learner):
    row, labels, _ = toy("row", len(ROWS))
    alone = scores(learner, row.parts[name], labels)
    np.testing.assert_allclose(scores(learner, row, labels), alone, atol=1e-5)


def test_the_whole_row_learns_from_columns_what_its_texts_do_not_say():
    row, labels, _ = toy("row", len(ROWS))
    row = replace(row, parts={name: as_texts(["the same"] * len(ROWS)) for name in "ab"})
    assert (scores(Tfidf(columns=True), row, labels).argmax(axis=1) == labels).mean() > 0.7
    assert (scores(Tfidf(), row, labels).argmax(axis=1) == labels).mean() < 0.4


def test_only_a_part_that_no_family_reads_gets_its_own():
    params = with_parts(FinetuneParams({"e5": Frozen()}), toy("row")[0])
    assert list(params.families) == ["e5", "pixels"]
