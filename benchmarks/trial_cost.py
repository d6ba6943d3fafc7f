"""What a trial of the stage `tune` costs, beside its own training.

    python benchmarks/trial_cost.py heart.csv --set data.label=disease --set data.domain=hospital

Each method gets a new project of the recipe `tabular`. The stage first runs with one trial, which
pays for the imports and the untuned pool. It then runs with `--trials` more, and all of that run's
CPU time counts: its checks, the cache, scoring, Optuna and MLflow. Training is the CPU time, in
the same run, inside the learners' `fit` and in AdaME's boosting. The exit code is 1 if a trial's
time over its training is above the target.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from adame_stages.cli import invoke

from adame.experiment.params.yaml_file import with_values
from adame.jobs.job import Job
from adame.methods import boosting

TARGET = 1.5


def run(*words: object) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        if code := invoke([str(word) for word in words]):
            sys.exit(code)


@contextlib.contextmanager
def timed(owner: Any, name: str, clock: Callable[[], float]) -> Iterator[list[float]]:
    """The seconds of each call of a function."""
    function, seconds = getattr(owner, name), []

    def called(*arguments: Any) -> Any:
        began = clock()
        result = function(*arguments)
        seconds.append(clock() - began)
        return result

    with patch.object(owner, name, called):
        yield seconds


def tune(trials: int) -> tuple[float, float, float]:
    """The CPU seconds of the stage, and within it of training models and of fitting weights."""
    params = Path("params.yaml")
    params.write_text(with_values(params.read_text(), [("tune.trials", trials)]))
    began = time.process_time()
    with (
        timed(Job, "fit", time.process_time) as models,
        timed(boosting, "_boosted", time.thread_time) as weights,  # its jobs run in another thread
    ):
        run("tune")
    return time.process_time() - began, sum(models), sum(weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", action="append", default=[], dest="settings")
    parser.add_argument("--methods", nargs="+", default=["erm", "group-dro", "coral", "adame"])
    parser.add_argument("--trials", type=int, default=4)
    options = parser.parse_args()
    ratios = []
    print("| method | a trial | models | boosting | over both | over models |\n" + "|---" * 6 + "|")
    for method in options.methods:
        with tempfile.TemporaryDirectory() as folder:
            settings = [*options.settings, f"methods=[{method}]"]
            run("init", folder, "--data", options.data, *(f"--set={each}" for each in settings))
            with contextlib.chdir(folder):
                run("download")
                run("split")
                tune(1)
                whole, models, weights = (s / options.trials for s in tune(1 + options.trials))
        ratios.append(whole / (models + weights))
        figures = whole, models, weights, ratios[-1], whole / models
        print(f"| `{method}` |", *(f"{figure:.2f} |" for figure in figures), flush=True)
    sys.exit(max(ratios) > TARGET)


if __name__ == "__main__":
    main()
