"""The benchmarks still run, and their figures are judged rightly. No time is asserted."""

import numpy as np

from benchmarks import speed, throughput


def test_the_three_loops_are_timed():
    found = throughput.measure(
        "cpu", model="test_resnet", size=32, batch_size=4, turns=2, cpu_time=True
    )
    assert list(found["images_per_second"]) == ["adame", "bare", "plain"]
    for precision, target in (("fp32", 1), ("bf16", 1.5)):
        figures = speed.throughput({**found, "precision": precision})
        assert [figure.target for figure in figures] == [0.9, target]
    assert all(0 < figure.value < np.inf for figure in speed.throughput(found))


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
