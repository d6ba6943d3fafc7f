"""How fast an exported model predicts, and what `--fast` and the student give up for speed.

    python benchmarks/predict.py [PROJECT] [--cpu-time]

PROJECT is a project that has run. Without one, the default recipe is trained first. Each way of
predicting reads the evaluated rows from memory, with its models loaded, and the fastest of three
turns counts. The reference runs every model of each member that has weight, and of the gate, on
every input; it too decodes an input only once. `--fast` is judged on each half of the rows with
exits that were placed on the other half. Few rows are repeated, up to `--rows`.
It prints one JSON object.
"""

import argparse
import contextlib
import json
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from adame_stages.cli import invoke

from adame import load
from adame.core.intervals import domain_errors
from adame.data.inputs import Features, Inputs
from adame.data.streams import stream_inputs
from adame.evaluation.figures import counted_domains
from adame.experiment.exporting import EXIT_ROWS, Chosen, choose, model_of
from adame.experiment.params.sections import read_params
from adame.experiment.project.layout import STAGES, Project
from adame.experiment.reporting.formats import load_table
from adame.learners.base import Workspace
from adame.learners.model_folders import load_model
from adame.learners.sharing import for_one_batch
from adame.methods.members import Member
from adame.methods.scoring import BatchScores
from adame.model.cascade import fit_exits
from adame.model.loading import BATCH, LoadedModel
from adame.model.writing import write_folder

TURNS = 3


def raw(inputs: Inputs, rows: np.ndarray) -> Any:
    if isinstance(inputs, Features):
        return inputs.frame.iloc[rows]
    return [inputs.items[row] for row in rows.tolist()]


def exported(chosen: Chosen, scratch: Path) -> LoadedModel:
    folder = scratch / chosen.method
    folder.mkdir()
    write_folder(folder, *model_of(chosen, partial(print, file=sys.stderr)))
    return load(folder)


def each_model(members: list[Member], model: LoadedModel, halves: list[Any]) -> Callable[[], None]:
    models = [load_model(item.folder) for member in members for item in member.models]
    kept = Workspace()

    def run() -> None:
        for half in halves:
            for batch in stream_inputs(half, model.schema, BATCH[model.schema.kind]):
                workspace = Workspace(memo=dict(kept.memo))
                for item in models:
                    item.scores(batch.inputs, np.arange(len(batch.inputs)), workspace)
                kept.memo.update((k, v) for k, v in workspace.memo.items() if "encoder:" in k)

    return run


def with_exits_from(model: LoadedModel, chosen: Chosen, rows: np.ndarray) -> LoadedModel:
    workspace = for_one_batch(Workspace(cache=chosen.outputs.project.cache / "inputs"))
    fast = load(model.folder)
    exits = fit_exits(fast.ensemble, BatchScores(chosen.outputs.inputs, workspace), rows)
    fast.predictor = replace(fast.predictor, exits=tuple(exits))
    return fast


def measure(
    project: Project, scratch: Path, most: int, clock: Callable[[], float]
) -> dict[str, Any]:
    chosen = choose(project, read_params(project.params_file), "adame", None)
    examples, partition = chosen.outputs.examples, chosen.outputs.partition
    rows = np.random.default_rng(0).permutation(np.flatnonzero(partition.splits == chosen.split))
    sides = [np.sort(side[: most // 2]) for side in (rows[::2], rows[1::2])]
    model, ensemble = exported(chosen, scratch), chosen.outputs.ensembles["adame"]
    fast = [with_exits_from(model, chosen, side[:EXIT_ROWS]) for side in reversed(sides)]

    sides = [np.tile(side, most // 2 // len(side)) for side in sides]
    halves = [raw(examples.inputs, side) for side in sides]

    def predicting(*models: LoadedModel) -> Callable[[], np.ndarray]:
        return lambda: np.hstack([item.predict(x) for item, x in zip(models, halves, strict=True)])

    ways = {
        "every member": each_model(ensemble.used, model, halves),
        "default": predicting(model, model),
        "fast": predicting(*fast),
    }
    has_student = {"erm", "adame-student"} <= set(chosen.outputs.ensembles)
    for method in ("erm", "adame-student") * has_student:
        single = exported(replace(chosen, method=method), scratch)
        ways[method] = predicting(single, single)
    seconds, answers = dict.fromkeys(ways, np.inf), {}
    for _ in range(TURNS):
        for name, way in ways.items():
            began = clock()
            answers[name] = way()
            seconds[name] = min(seconds[name], clock() - began)

    rows = np.hstack(sides)
    truth = np.array(model.labels)[examples.labels[rows]]
    domains, names = examples.domains[rows], examples.domain_names
    counted = counted_domains(domains, names, examples.minor_domains)
    whole, quick = (
        float(domain_errors(answers[way] != truth, domains, len(names))[counted].max())
        for way in ("default", "fast")
    )
    return {
        "recipe": chosen.params.recipe,
        "rows": len(rows),
        "models": ensemble.networks,
        "seconds": seconds,
        "default_times_every_member": seconds["every member"] / seconds["default"],
        "times_every_member": seconds["every member"] / seconds["fast"],
        "worst_error_change": quick - whole,
        "share_changed": float(np.mean(answers["fast"] != answers["default"])),
        "student": student(project, chosen.split, seconds) if has_student else None,
    }


def student(project: Project, split: str, seconds: dict[str, float]) -> dict[str, Any]:
    """From the project's table, so over all of its replicates."""
    rows = [row for row in load_table(project.results).rows if row.split == split]
    worst = {row.method: row.worst.mean for row in rows}
    gain = worst["erm"] - worst["adame"]
    return {
        "worst": {name: worst[name] for name in ("erm", "adame", "adame-student")},
        "gain_kept": (worst["erm"] - worst["adame-student"]) / gain if gain > 0 else None,
        "time_over_erm": seconds["adame-student"] / seconds["erm"],
    }


def trained(folder: Path) -> Path:
    commands = [["init", ".", "--set", "methods=[erm, adame, adame-student]"]]
    commands += [[stage.replace("_", "-")] for stage in STAGES]
    folder.mkdir()
    with contextlib.chdir(folder), contextlib.redirect_stdout(sys.stderr):
        for command in commands:
            if code := invoke(command):
                sys.exit(code)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("project", nargs="?", type=Path)
    parser.add_argument("--rows", type=int, default=4000, help="the most rows to predict")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is shared")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    with tempfile.TemporaryDirectory() as scratch:
        project = Project.at(options.project or trained(Path(scratch, "project")))
        print(json.dumps(measure(project, Path(scratch), options.rows, clock), indent=2))


if __name__ == "__main__":
    main()
