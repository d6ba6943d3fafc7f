from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from adame.learners.base import Labels, Task, Workspace
from adame.learners.tabular.boosting import BoostedTrees
from adame.learners.tabular.conditioned import DomainColumn
from adame.learners.tabular.forest import ExtraTrees
from adame.learners.tabular.mlp import Mlp
from tests.learners.toy_tasks import as_table

LEARNERS = [BoostedTrees(extra_rounds=0), ExtraTrees(trees=9), Mlp(width=8, steps=60)]


@pytest.mark.parametrize("hidden", [True, False])
@pytest.mark.parametrize("learner", LEARNERS, ids=lambda learner: learner.kind)
def test_sharing_work_among_domains_changes_no_score(learner, hidden):
    """The last of the four domains has no example, and so no feature."""
    random, rows = np.random.default_rng(0), np.arange(600)
    x, domains = random.normal(size=600), random.integers(-hidden, 3, 600)
    inputs = as_table({"x": np.where(rows % 9, x, np.nan), "shade": np.resize(["a", "b"], 600)})
    task = Task(inputs, rows, Labels(((x > 0) ^ (domains == 1)).astype(int)), 2, 0)
    model = DomainColumn(domains, 4).fit(learner, task, Workspace()).model
    unshared = replace(model, model=SimpleNamespace(scores=model.model.scores))
    wanted = random.random((600, 5)) < 0.4
    scores = model.scores(inputs, rows, Workspace(), wanted)
    assert scores[wanted.repeat(2, axis=1)].std() > 0.01
    np.testing.assert_allclose(
        scores, unshared.scores(inputs, rows, Workspace(), wanted), atol=1e-6
    )
    assert model.scores(inputs, rows[:0], Workspace()).shape == (0, 10)
