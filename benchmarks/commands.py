"""How quickly the commands start, and how each stage grows with ten times the rows.

    python benchmarks/commands.py [--rows 1000] [--cpu-time]
    python benchmarks/commands.py --against PYTHON --data TABLE [--set KEY=VALUE ...]

Every command is a process of its own, timed from outside. The data is one Parquet file of
generated images that do not compress, so a stage that held their bytes would show it.

The second form compares `adame run` on a table with that of the release that PYTHON has installed:
from scratch, and again after a change to `boost.floor`. It counts the CPU time of all processes.
"""

import argparse
import io
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

ADAME = (sys.executable, "-P", "-m", "adame_stages")
DVC = (sys.executable, "-P", "-m", "dvc")
TYPER_WITH_RICH = (sys.executable, "-c", "import typer, typer.rich_utils")
STAGES = (
    *("fingerprint", "download", "split", "finetune", "train-q"),
    *("distill", "boost", "evaluate", "report"),
)
# With no least number of steps, training grows in proportion to the rows.
CNN = "{kind: cnn, train: {epochs: 2, min_steps: 0}, adapt: {epochs: 1, min_steps: 0}}"
SETTINGS = (
    f"finetune.families={{cnn: {CNN}}}",
    f"train_q.learner={CNN}",
    "split.folds=2",
    "methods=[erm, adame]",
    "boost.weak_learner.calls=0",
)
SIDE, GROUP_ROWS = 96, 250


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float
    output: str


def run(command: Sequence[str | Path], folder: Path, cpu_time: bool) -> Usage:
    """The time and the peak memory of a command and its children."""
    # An installed package has its bytecode.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "ADAME_PYTHON": sys.executable}
    began = time.perf_counter()
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        output = process.stdout.read().decode(errors="replace")
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{output}")
    seconds = usage.ru_utime + usage.ru_stime if cpu_time else time.perf_counter() - began
    return Usage(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output)


def side_by_side(
    ours: Sequence[str], theirs: Sequence[str], folder: Path, cpu_time: bool, turns: int
) -> dict[str, float]:
    """Medians over turns that alternate, after one that warms the caches."""
    times = [
        [run(side, folder, cpu_time).seconds for side in (ours, theirs)] for _ in range(turns + 1)
    ]
    return {
        "seconds": statistics.median(mine for mine, _ in times[1:]),
        "ratio": statistics.median(mine / other for mine, other in times[1:]),
    }


def write_images(path: Path, rows: int) -> None:
    """Noise, with a faint band whose place is the class and whose colour is the domain."""
    random = np.random.default_rng(0)
    schema = pa.schema({"image": pa.binary(), "label": pa.string(), "domain": pa.string()})

    def example(row: int) -> dict[str, Any]:
        label, domain = row % 4, row % 3
        pixels = random.integers(0, 250, (SIDE, SIDE, 3), np.uint8)
        pixels[label * SIDE // 4 : (label + 1) * SIDE // 4, :, domain] += 6
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "PNG", compress_level=0)
        return {"image": file.getvalue(), "label": f"class-{label}", "domain": f"site-{domain}"}

    with pq.ParquetWriter(path, schema) as writer:
        for first in range(0, rows, GROUP_ROWS):
            group = [example(row) for row in range(first, min(first + GROUP_ROWS, rows))]
            writer.write_table(pa.Table.from_pylist(group, schema))


def measure(rows: int, cpu_time: bool) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        small, large = folder / "small", folder / "large"
        options = [word for setting in SETTINGS for word in ("--set", setting)]
        options += ["--recipe", "tabular"]  # The settings replace all that is tabular in it.
        megabytes = []
        for project, count in ((small, rows), (large, 10 * rows)):
            data = project.with_suffix(".parquet")
            write_images(data, count)
            megabytes.append(data.stat().st_size / 1e6)
            run([*ADAME, "init", project, "--data", data, *options], folder, cpu_time)
        stages = {}
        for stage in STAGES:
            few, many = (run([*ADAME, stage], project, cpu_time) for project in (small, large))
            stages[stage] = {
                "seconds": [few.seconds, many.seconds],
                "megabytes": [few.megabytes, many.megabytes],
            }
        run([*ADAME, "sync", "--stage"], small, cpu_time)
        run([*DVC, "commit", "--force"], small, cpu_time)
        idle = side_by_side([*DVC, "repro"], [*DVC, "status"], small, cpu_time, turns=3)
        ran = re.findall(r"Running stage '(\w+)", run([*DVC, "repro"], small, cpu_time).output)
        if not set(ran) <= {"fingerprint", "sync"}:
            sys.exit(f"dvc repro was not idle: it ran {ran}.")
        shown = side_by_side([*ADAME, "--help"], TYPER_WITH_RICH, small, cpu_time, turns=9)
    return {"help": shown, "idle_repro": idle, "data_megabytes": megabytes, "stages": stages}


def whole_runs(python: str, data: Path, settings: Sequence[str]) -> dict[str, float]:
    """The CPU seconds of `adame run` in a new project, and of a second run that changes `boost`."""
    adame = [python, *ADAME[1:]]
    options = [word for setting in settings for word in ("--set", setting)]
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch)
        run([*adame, "init", ".", "--data", data.resolve(), *options], project, cpu_time=True)
        first = run([*adame, "run"], project, cpu_time=True)
        again = run([*adame, "run", "--set", "boost.floor=0.1"], project, cpu_time=True)
    return {"first": first.seconds, "again": again.seconds}


def against_release(python: str, data: Path, settings: Sequence[str]) -> dict[str, Any]:
    """Both sides run at once, so that they meet the same load."""
    with ThreadPoolExecutor(2) as threads:
        sides = [threads.submit(whole_runs, side, data, settings) for side in (ADAME[0], python)]
    ours, theirs = (side.result() for side in sides)
    return {
        name: {"seconds": ours[name], "against": theirs[name], "ratio": ours[name] / theirs[name]}
        for name in ours
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is shared")
    parser.add_argument("--against", metavar="PYTHON", help="a Python with another release")
    parser.add_argument("--data", type=Path, metavar="TABLE")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    if bool(options.against) != bool(options.data):
        parser.error("--against and --data go together")
    if options.against:
        found = against_release(options.against, options.data, options.set)
    else:
        found = measure(options.rows, options.cpu_time)
    print(json.dumps(found, indent=2))


if __name__ == "__main__":
    main()
