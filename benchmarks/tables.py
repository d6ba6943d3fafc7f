"""Rebuild the tables of docs/benchmarks.md, each from a project that runs its recipe.

    python benchmarks/tables.py --data FOLDER [--fashion FOLDER] [--one-process] [NAME ...]

FOLDER holds digits.parquet, sentiment.parquet and pacs.parquet. A NAME is a task, such as 4v9,
or a task and an ablation, such as 4v9+floor-0, and may hold `*`. Projects stay in --work and
share one cache, so an ablation trains only what it changes. Each run leaves table.json,
params.yaml and measured.json in benchmarks/results/NAME, and the page is rewritten from those.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from fnmatch import fnmatch
from pathlib import Path

from adame_stages.cli import invoke
from tables_page import RESULTS, write_page

from adame.evaluation.report.measured import difference
from adame.experiment.params.sections import read_params
from adame.experiment.project.layout import STAGES, Project
from adame.experiment.reporting.replicates import Evaluated, load_replicates
from adame.provenance.storage import write_json

RIVALS = "erm, erm-ensemble, group-dro, dfr, adanet, q-ensemble, dmsa, adame-figure2"
FULL = (
    *("replicates=[0, 1, 2]", "baselines.extra_models=20", f"methods=[{RIVALS}, adame]"),
    *("baselines.cross_fit=false", "boost.learning_curve=false"),  # they change no test figure
)
NO_TRUNK = "finetune.families.tuned=null"  # trunk.py measures it
ENGLISH = (
    NO_TRUNK,
    "finetune.families.multilingual=null",
    "finetune.contend=null",
    "train_q.learner.model=intfloat/e5-small-v2",
)


@dataclass(frozen=True)
class Task:
    recipe: str
    data: str
    settings: tuple[str, ...] = ()


TASKS = {
    "4v9": Task("paper-4v9", "digits.parquet"),
    "1v7": Task("paper-1v7", "digits.parquet"),
    "attention": Task("paper-sentiment", "sentiment.parquet"),
    "sentiment": Task(
        "text", "sentiment.parquet", (*FULL, *ENGLISH, "data.domains=[books, dvd, electronics]")
    ),
    "fashion": Task("paper-fashion", "fashion"),
    "pacs": Task("images", "pacs.parquet", (*FULL, NO_TRUNK)),
}
ABLATIONS = {
    "q-as-gate": ("distill.gamma=0",),
    "no-weak-learner": ("boost.weak_learner.calls=0",),
    "floor-0": ("boost.floor=0",),
    "holdout": ("split.scheme=holdout",),
    "train": ("split.scheme=train",),
}
ABLATED = ("4v9", "1v7", "sentiment", "fashion", "pacs")
NAMES = [*TASKS, *(f"{task}+{ablation}" for ablation in ABLATIONS for task in ABLATED)]


def settings_of(name: str) -> tuple[str, ...]:
    """What a run changes in its recipe."""
    base, _, ablation = name.partition("+")
    changes = ("methods=[adame]", *ABLATIONS[ablation]) if ablation else ()
    return (*TASKS[base].settings, *changes)


def build(name: str, options: argparse.Namespace) -> None:
    base, _, ablation = name.partition("+")
    task, folder = TASKS[base], options.work / name
    if ablation and not (options.work / base / "results" / "table.json").exists():
        build(base, options)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    words = ["init", str(folder), "--recipe", task.recipe, *_data(task, folder, options)]
    _succeed(invoke([*words, *(word for one in settings_of(name) for word in ("--set", one))]))

    began = _cpu_seconds()
    if options.one_process:
        with contextlib.chdir(folder):
            for stage in STAGES:
                _succeed(invoke([stage.replace("_", "-")]))
    else:
        _succeed(subprocess.call([sys.executable, "-P", "-m", "adame_stages", "run"], cwd=folder))
    measured: dict[str, object] = {"cpu_seconds": round(_cpu_seconds() - began)}
    if ablation:
        change = difference(_evaluated(folder), _evaluated(options.work / base), "adame", "test")
        measured["less_recipe"] = {"worst": asdict(change.worst), "average": asdict(change.average)}

    kept = options.results / name
    kept.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(folder / "params.yaml", kept / "params.yaml")
    shutil.copyfile(folder / "results" / "table.json", kept / "table.json")
    write_json(kept / "measured.json", measured)


def _data(task: Task, folder: Path, options: argparse.Namespace) -> list[str]:
    if task.data == "fashion":
        return ["--data", str(options.fashion)] if options.fashion else []
    if options.data is None or not (options.data / task.data).is_file():
        sys.exit(f"The recipe {task.recipe} needs {task.data}. Name its folder with --data.")
    # Through a link, params.yaml holds no path of this machine.
    (folder / task.data).symlink_to((options.data / task.data).resolve())
    return ["--data", str(folder / task.data)]


def _evaluated(folder: Path) -> list[Evaluated]:
    project = Project.at(folder)
    return load_replicates(project, read_params(project.params_file).replicates)


def _cpu_seconds() -> float:
    return sum(os.times()[:4])


def _succeed(code: int) -> None:
    if code:
        sys.exit(code)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", default=["*"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--fashion", type=Path, help="its idx files; without this, a download")
    parser.add_argument("--work", type=Path, default=Path(__file__).with_name("work"))
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument(
        "--one-process", action="store_true", help="run the stages without DVC, importing once"
    )
    options = parser.parse_args()
    options.work = options.work.resolve()
    os.environ.setdefault("ADAME_CACHE", str(options.work / "cache"))
    chosen = []
    for pattern in options.names:
        found = [name for name in NAMES if fnmatch(name, pattern)]
        chosen += found or parser.error(f"{pattern} is none of: {', '.join(NAMES)}")
    for name in dict.fromkeys(chosen):
        build(name, options)
    if options.results == RESULTS:
        write_page()


if __name__ == "__main__":
    main()
