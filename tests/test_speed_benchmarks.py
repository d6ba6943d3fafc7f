"""The benchmarks still run, and their figures are judged rightly. No time is asserted."""

from dataclasses import replace

import numpy as np

from adame.data.examples import Examples
from adame.learners.neural.networks import Timm
from benchmarks import fit_cost, speed, throughput
from tests.learners.network_tasks import bars


def test_the_three_loops_are_timed():
    found = throughput.measure(
        "cpu", model="test_resnet", size=32, batch_size=4, turns=2, cpu_time=True
    )
    assert list(found["images_per_second"]) == ["adame", "bare", "plain"]
    for precision, target in (("fp32", 1), ("bf16", 1.5)):
        figures = speed.throughput({**found, "precision": precision})
        assert [figure.target for figure in figures] == [0.9, target]
    assert all(0 < figure.value < np.inf for figure in speed.throughput(found))


def test_a_fit_is_compared_with_erm_on_the_same_rows():
    task, rows = bars(count=80), np.arange(80)
    splits = np.where(rows < 16, "test", "train")
    examples = Examples(
        task.inputs, task.objective.labels, rows // 2 % 2, rows, splits, ("a", "b"), ("x", "y")
    )
    taken = fit_cost.sample(examples, train=24, test=4)
    assert taken.splits.tolist() == ["train"] * 48 + ["test"] * 8
    plans = fit_cost.plans(Timm(model="test_resnet").smoke())
    chosen = {"erm": plans["erm"], "shared": replace(plans["shared"], folds=2)}
    found = fit_cost.measure(taken, chosen, clock=iter([0, 10, 20, 25]).__next__)
    assert found["shared"]["times_erm"] == 0.5
    assert found["shared"]["gain"] == found["erm"]["worst"] - found["shared"]["worst"]


def test_the_stage_that_grows_most_is_the_one_judged():
    found = {
        "help": {"ratio": 1.5},
        "idle_repro": {"ratio": 3.5},
        "data_megabytes": [10, 110],
        "stages": {
            "download": {"seconds": [1, 2], "megabytes": [100, 105]},
            "boost": {"seconds": [1, 12], "megabytes": [400, 401]},
        },
    }
    time, memory, shown, idle = speed.commands(found)
    assert (time.value, time.met, "boost" in time.what) == (12, False, True)
    assert (memory.value, memory.met, "download" in memory.what) == (0.05, True, True)
    assert (shown.met, idle.met) == (True, False)
