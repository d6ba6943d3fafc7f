"""Dated rows are judged only by models of earlier ones."""

from itertools import pairwise

import numpy as np
import pytest

from adame.data.splits.splitting import SplitParams, make_partition
from adame.errors import InputError
from tests.data.made_examples import make_examples

N = 900


def dated(domains=None, groups=None, times=None, **fields):
    rng = np.random.default_rng(0)
    times = rng.permutation(N) // 3 if times is None else np.asarray(times)
    domains = rng.integers(0, 3, N) if domains is None else domains(times).astype(int)
    labels = rng.integers(0, 2, N)
    return make_examples(domains, labels, groups, times=times.astype(float), **fields)


@pytest.mark.parametrize("scheme", ["crossfit", "mixed", "holdout"])
@pytest.mark.parametrize("gap", [0, 10])
@pytest.mark.parametrize("grouped", [False, True])
def test_whatever_is_judged_is_later_than_all_that_its_model_learnt(scheme, gap, grouped):
    times = np.arange(N) // 3
    groups = (times + np.random.default_rng(1).integers(0, 15, N)) // 2 if grouped else None
    examples = dated(groups=groups, times=times)
    partition = make_partition(examples, SplitParams(scheme, gap=gap), 0)
    learnt = partition.rows_trained(partition.last_fold)
    for earlier, later in (
        (partition.train_rows, partition.eval_rows),
        (learnt, partition.judged_rows),
    ):
        assert times[earlier].max() + gap < times[later].min()
        assert not set(examples.groups[earlier]) & set(examples.groups[later])
    assert times[partition.eval_rows].max() == times.max()
    assert (gap or grouped) or len(partition.eval_rows) == 0.3 * N


def test_folds_are_blocks_of_time_whatever_the_order_of_the_rows():
    examples = dated()
    partition = make_partition(examples, SplitParams(folds=5), 0)
    spans = [examples.times[partition.folds == fold] for fold in range(5)]
    assert all(a.max() < b.min() for a, b in pairwise(spans))
    assert {len(span) for span in spans} == {126}


def test_development_is_on_the_latest_training_rows():
    examples = dated()
    whole = make_partition(examples, SplitParams(), 0)
    partition = make_partition(examples, SplitParams(develop=True), 0)
    assert set(partition.eval_rows) < set(whole.train_rows)
    assert examples.times[partition.train_rows].max() < examples.times[partition.eval_rows].min()


@pytest.mark.parametrize(("opens", "closes"), [(0, 40), (80, 120), (170, 300), (250, 300)])
def test_a_domain_may_be_absent_from_a_period(opens, closes):
    examples = dated(lambda times: (times >= opens) & (times < closes) & (np.arange(N) % 2 == 0))
    partition = make_partition(examples, SplitParams(), 0)
    assert partition.domain_names == (("d0",) if opens == 250 else ("d0", "d1"))
    learnt = partition.rows_trained(partition.last_fold)
    assert examples.times[learnt].max() < examples.times[partition.judged_rows].min()


@pytest.mark.parametrize(
    ("examples", "params", "cause"),
    [
        (dated(times=np.zeros(N)), {}, "same time"),
        (dated(times=np.arange(N) % 3), {}, "2 different times"),
        (dated(), {"gap": 500}, "split.gap"),
        (dated(groups=np.arange(N) % 20), {}, "Every group begins before"),
    ],
)
def test_rows_that_time_cannot_divide_are_refused(examples, params, cause):
    with pytest.raises(InputError, match=cause):
        make_partition(examples, SplitParams(**params), 0)
