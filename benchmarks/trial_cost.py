"""What a trial of the stage `tune` costs, beside the training of its own models.

    python benchmarks/trial_cost.py heart.csv --set data.label=disease --set data.domain=hospital

Each method gets a new project of the recipe `tabular`. The stage first runs with one trial, which
pays for the imports and the untuned pool. It then runs with `--trials` more, and all of that run's
CPU time counts: its checks, the cache, scoring, boosting, Optuna and MLflow. Training is the CPU
time inside the learners' `fit`, in the same run. The exit code is 1 if a ratio is above the target.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from adame_stages.cli import invoke

from adame.experiment.params.yaml_file import with_values
from adame.jobs.job import Job

TARGET = 1.5


def run(*words: object) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        if code := invoke([str(word) for word in words]):
            sys.exit(code)


def tune(trials: int) -> tuple[float, float]:
    """The CPU seconds of the stage, and of the training within it."""
    params, fit, training = Path("params.yaml"), Job.fit, []
    params.write_text(with_values(params.read_text(), [("tune.trials", trials)]))

    def timed(*arguments: Any) -> Any:
        began = time.process_time()
        fitted = fit(*arguments)
        training.append(time.process_time() - began)
        return fitted

    began = time.process_time()
    with patch.object(Job, "fit", timed):
        run("tune")
    return time.process_time() - began, sum(training)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", action="append", default=[], dest="settings")
    parser.add_argument("--methods", nargs="+", default=["erm", "group-dro", "coral", "adame"])
    parser.add_argument("--trials", type=int, default=4)
    options = parser.parse_args()
    ratios = []
    print("| method | CPU seconds a trial | of them training | ratio |\n|---|---|---|---|")
    for method in options.methods:
        with tempfile.TemporaryDirectory() as folder:
            settings = [*options.settings, f"methods=[{method}]"]
            run("init", folder, "--data", options.data, *(f"--set={each}" for each in settings))
            with contextlib.chdir(folder):
                run("download")
                run("split")
                tune(1)
                whole, training = (part / options.trials for part in tune(1 + options.trials))
        ratios.append(whole / training)
        print(f"| `{method}` | {whole:.1f} | {training:.1f} | {ratios[-1]:.2f} |", flush=True)
    sys.exit(max(ratios) > TARGET)


if __name__ == "__main__":
    main()
