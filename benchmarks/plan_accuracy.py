"""Runs `dvc repro` in a new project, and sets what it took beside what `adame plan` estimates.

    python benchmarks/plan_accuracy.py --recipe digits --set boost.weak_learner.calls=0

The arguments are those of `adame init`. Times are CPU seconds on one thread, so that other work
on the machine moves them little.
"""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


def run_and_plan(folder: Path, arguments: list[str]) -> dict[str, dict[str, float]]:
    """Leaves the finished project in `folder`."""
    os.environ |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    python = [sys.executable, "-P", "-m"]
    subprocess.run([*python, "adame_stages", "init", folder, *arguments], stdout=2, check=True)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*python, "dvc", "repro"], cwd=folder, stdout=2, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    files = {(s := path.stat()).st_ino: s.st_size for path in folder.rglob("*") if path.is_file()}
    models = len(list(folder.glob(".adame/cache/jobs/*/job.json")))

    # Only now, since a child process starts with its parent's peak memory as its own.
    from adame.data.sources.registry import load_source
    from adame.experiment.params.sections import read_params
    from adame.experiment.planning.forecast import Forecast

    params = read_params(folder / "params.yaml")
    examples = load_source(params.data, folder, params.smoke, lambda *_: None)
    forecast = Forecast(examples, params, lambda: sum(os.times()[:4]))
    needs = forecast.needs(folder, lambda *_: None)
    spent = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    peak = after.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    pairs = {
        "models": (len(params.replicates) * len(forecast.jobs), models),
        "cpu_seconds": (needs["seconds"], spent),
        "memory_mb": (needs["memory"] / 1e6, peak / 1e6),
        "disk_mb": (needs["disk"] / 1e6, sum(files.values()) / 1e6),
    }
    return {name: {"planned": round(a), "actual": round(b)} for name, (a, b) in pairs.items()}


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        print(json.dumps(run_and_plan(Path(scratch, "project"), sys.argv[1:]), indent=2))
