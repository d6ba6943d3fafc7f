from dataclasses import replace

import numpy as np
import pytest

from adame.errors import InputError
from adame.learners.base import WorstDomain
from adame.learners.neural.training.batches import Batches, micro_batches
from tests.learners.network_tasks import bars, first_rows

TASK = bars(48)


def drawn(batches, steps):
    return np.concatenate([batches.at(step) for step in range(steps)])


def test_each_pass_holds_every_row_once_in_a_new_order():
    first, second = drawn(Batches(TASK, 32), 3).reshape(2, 48)
    assert sorted(first) == sorted(second) == list(range(48))
    assert first.tolist() != second.tolist()


def test_rows_are_drawn_in_proportion_to_their_weights():
    weights = np.repeat([3.0, 1.0, 0.0, 0.0], 12)
    batches = Batches(replace(TASK, weights=weights), 8)
    assert np.bincount(drawn(batches, 6), minlength=48).tolist() == weights.tolist()
    assert batches.steps_per_epoch == pytest.approx(48**2 / 120 / 8)


@pytest.mark.parametrize("size", [2, 7, 12])
def test_group_dro_draws_equally_from_each_domain_that_has_rows(size):
    domains = np.repeat([0, 2, 5], [44, 3, 1])
    task = replace(TASK, objective=WorstDomain(TASK.objective.labels, domains, 0.1))
    counts = np.bincount(domains[drawn(Batches(task, size), 6)])
    assert counts[[0, 2, 5]].tolist() == [2 * size] * 3


def test_no_batch_or_part_of_one_is_a_single_row():
    assert Batches(first_rows(TASK, 1), 32).at(5).tolist() == [0, 0]
    for size in range(2, 40):
        for limit in (2, 3, 8, None):
            lengths = [part.stop - part.start for part in micro_batches(size, limit)]
            assert sum(lengths) == size
            assert 2 <= min(lengths) <= max(lengths) <= max(3, limit or size)


def test_a_task_without_rows_is_refused():
    with pytest.raises(InputError, match="no rows"):
        Batches(first_rows(TASK, 0), 8)
