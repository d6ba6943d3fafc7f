"""`time_limit`, on a clock that only the learners here move."""

import time
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

from adame.errors import TimeUpError
from adame.estimators.arguments import TABULAR
from adame.learners.base import Workspace
from adame.learners.tabular.boosting import BoostedTrees
from adame.learners.tabular.linear import Linear
from adame.methods.boosting import adame
from adame.methods.clock import Clock
from adame.methods.context import prepare_context
from adame.methods.params import FinetuneParams, QParams
from tests.methods.contexts import disagreeing
from tests.methods.test_objective import answers, cell_errors, trainer_for

pytestmark = pytest.mark.filterwarnings("ignore:The domain")  # one model cannot suit them all
FAKE = SimpleNamespace(now=0.0)


@pytest.fixture(autouse=True)
def fake_clock(monkeypatch):
    FAKE.now = 0.0
    monkeypatch.setattr(time, "time", lambda: FAKE.now)


@dataclass(frozen=True)
class Slow:
    """A linear model that takes a second for each `pace` rows."""

    pace: float
    reads = ("table",)

    def fit(self, task, workspace, start=None):
        for step in range(100):
            FAKE.now += len(task.rows) / self.pace / 100
            workspace.progress(step, 100)
        return Linear().fit(task, workspace, start)


@dataclass(frozen=True)
class Deaf:
    """It never looks at the clock, and its time grows with the square of its rows."""

    reads, stoppable = ("table",), False

    def fit(self, task, workspace, start=None):
        FAKE.now += (len(task.rows) / 1600) ** 2
        return Linear().fit(task, workspace, start)


def fitted(examples, families, clock, told=True, **boost):
    params = replace(
        TABULAR,
        finetune=FinetuneParams(families, told=tuple(families) * told),
        train_q=QParams(Linear()),
        boost=replace(TABULAR.boost, **boost),
    )
    context = prepare_context(trainer_for(examples), params, clock)
    context.fit(adame)
    return context


def test_a_family_that_is_too_slow_fails_early_and_leaves_its_time_to_the_next():
    families = {"endless": Slow(1), "linear": Linear(), "quick": Slow(20_000)}
    context = fitted(disagreeing(), families, Clock(10, began=0))
    assert context.clock.cut == ["endless"] and FAKE.now <= 10
    assert {member.family for member in context.pool} == {"linear", "quick"}


def test_a_family_learns_from_as_many_rows_as_there_is_time_for_and_the_record_repeats_it():
    examples, families = disagreeing((12_000, 12_000, 12_000)), {"slow": Slow(2400)}
    timed = fitted(examples, families, Clock(10, began=0), told=False)
    assert timed.clock.cut[0] == "slow, to 4,000 rows"
    assert 5 < FAKE.now <= 10

    repeated = fitted(examples, families, Clock(cut=timed.clock.cut), told=False)
    np.testing.assert_array_equal(repeated.fit(adame).eval_logits(), timed.fit(adame).eval_logits())


def test_a_family_that_cannot_be_stopped_begins_nothing_that_would_overrun():
    params = replace(TABULAR, finetune=FinetuneParams({"deaf": Deaf()}), train_q=QParams(Linear()))
    trainer, clock = trainer_for(disagreeing((12_000, 1000, 1000))), Clock(10, began=0)
    prepare_context(trainer, params, clock).fit(adame)
    assert clock.cut == ["deaf, to 2,000 rows", "deaf's experts", "the refit on all rows"]
    assert 3 < FAKE.now <= 10


def test_a_limit_that_is_long_enough_changes_nothing():
    examples = disagreeing((4000, 4000, 6000))
    families = {"slow": Slow(2000), "linear": Linear(loosen=True)}
    timed, free = (fitted(examples, families, clock) for clock in (Clock(1000), Clock()))
    assert not timed.clock.cut
    np.testing.assert_array_equal(timed.fit(adame).eval_logits(), free.fit(adame).eval_logits())


def test_with_no_time_left_the_linear_family_and_q_still_learn():
    examples = disagreeing()
    context = fitted(examples, {"trees": BoostedTrees(), "linear": Linear()}, Clock(5, began=-10))
    assert {"trees", "boosting"} <= set(context.clock.cut)
    assert cell_errors(*answers(context, examples))[0].mean() < 0.2  # the largest domain


def test_a_family_that_learnt_without_the_domain_is_refitted_without_it():
    examples, clock = disagreeing((4000, 4000, 6000)), Clock()
    clock.cut = ["linear, to 2,000 rows in its quick form"]
    context = fitted(examples, {"linear": Linear(loosen=True)}, clock, refit=True)
    assert all(member.refitted and member.view is None for member in context.fit(adame).used[:1])
    assert cell_errors(*answers(context, examples)).mean() < 0.3


@pytest.mark.parametrize("learner", [BoostedTrees(), Linear(loosen=True)])
def test_a_learner_can_be_stopped_before_its_first_step_is_done(learner):
    def progress(done, total):
        if not done:
            raise TimeUpError

    trainer = trainer_for(disagreeing())
    with pytest.raises(TimeUpError):
        learner.fit(trainer.task(trainer.rows_trained(0), 0), Workspace(progress=progress))
