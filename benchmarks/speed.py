"""Every speed ratio beside its target. docs/speed.md gives the method and the last figures.

    python benchmarks/speed.py [--cpu-time] [--only throughput ...]

Each benchmark is a script in this folder, which runs in a process of its own and prints JSON.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    target: float
    at_least: bool

    @property
    def met(self) -> bool:
        return self.value >= self.target if self.at_least else self.value <= self.target

    def __str__(self) -> str:
        target = f"{'>=' if self.at_least else '<='} {self.target:g}"
        return f"{self.what:<58}{self.value:8.2f}  {target:<8}{'met' if self.met else 'MISSED'}"


def at_least(target: float, value: float, what: str) -> Figure:
    return Figure(what, value, target, at_least=True)


def at_most(target: float, value: float, what: str) -> Figure:
    return Figure(what, value, target, at_least=False)


def throughput(found: Any) -> Iterator[Figure]:
    where = f"{found['device']}, {found['precision']}"
    yield at_least(0.9, found["share_of_bare"], f"images/s over a bare step ({where})")
    # In fp32 both loops run the same kernels.
    target = 1 if found["precision"] == "fp32" else 1.5 if found["device"] == "cpu" else 2
    yield at_least(target, found["times_plain"], f"images/s over a plain loop ({where})")


def predict(found: Any) -> Iterator[Figure]:
    yield at_least(3, found["times_every_member"], "predict --fast over running every member")
    yield at_most(0.2, 100 * found["worst_error_change"], "  worst-domain error added, in points")


def commands(found: Any) -> Iterator[Figure]:
    times, memory = {}, {}
    few, many = found["data_megabytes"]
    for stage, usage in found["stages"].items():
        times[stage] = usage["seconds"][1] / usage["seconds"][0]
        memory[stage] = (usage["megabytes"][1] - usage["megabytes"][0]) / (many - few)
    slowest, largest = max(times, key=times.__getitem__), max(memory, key=memory.__getitem__)
    yield at_most(11, times[slowest], f"time for ten times the rows (worst: {slowest})")
    yield at_most(0.1, memory[largest], f"  memory added per image byte (worst: {largest})")
    yield at_most(2, found["help"]["ratio"], "adame --help over importing Typer with Rich")
    yield at_most(3, found["idle_repro"]["ratio"], "idle dvc repro over dvc status")


def boost_scale(found: Any) -> Iterator[Figure]:
    yield at_most(120, found["seconds"], "boost at FMoW's size, in seconds")
    yield at_most(4, found["gigabytes"], "  its peak memory, in GB")


BENCHMARKS: dict[str, Callable[[Any], Iterator[Figure]]] = {
    read.__name__: read for read in (throughput, predict, commands, boost_scale)
}


def hardware() -> str:
    file = Path("/proc/cpuinfo")
    about = file.read_text() if file.exists() else ""
    name = re.search(r"model name\s*: (.*)", about)
    bf16 = ("with" if "bf16" in about else "without") + " bf16" if about else "bf16 unknown"
    threads = os.environ.get("OMP_NUM_THREADS", "unset")
    cpu = name[1] if name else platform.machine()
    return f"{cpu}, {os.cpu_count()} cores, {bf16}; OMP_NUM_THREADS {threads}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--project", help="a project that has run, for predict")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is shared")
    options = parser.parse_args()

    print(f"{hardware()}; {'CPU' if options.cpu_time else 'wall'} time", flush=True)
    missed = False
    for name in options.only:
        project = name == "predict" and options.project
        arguments = filter(None, [project, options.cpu_time and "--cpu-time"])
        command = [sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments]
        done = subprocess.run(command, stdout=subprocess.PIPE)
        if done.returncode:
            print(f"{name} failed", flush=True)
            missed = True
            continue
        found = json.loads(done.stdout)
        print(json.dumps({name: found}), file=sys.stderr)
        for figure in BENCHMARKS[name](found):
            print(figure, flush=True)
            missed |= not figure.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
