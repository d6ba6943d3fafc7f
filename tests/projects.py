"""Tiny real projects, and ways to run commands in them."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from adame_stages.cli import invoke

from adame.experiment.project.layout import Project
from adame.experiment.project.records import read_record
from adame.experiment.tracking.store import Store

STAGES = ("download", "split", "finetune", "train-q", "distill", "boost", "evaluate", "report")
DOMAINS = ("north", "south", "São Paulo & Co.")

SMALL = (
    "finetune.families={linear: {kind: linear}}",
    "train_q.learner={kind: linear}",
    "split.folds=2",
    "methods=[erm, q-ensemble, adame]",
    "boost.rounds=2",
    "boost.refit=false",
    "boost.cost_penalty=0",
    "boost.weak_learner.calls=0",
)


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str

    def ok(self):
        assert self.code == 0, self.out + self.err
        return self


def write_table(path, sizes=(240, 160, 100), seed=0):
    """Three domains that lie apart, each with its own boundary between the classes."""
    rng = np.random.default_rng(seed)
    parts = []
    for index, (domain, size) in enumerate(zip(DOMAINS, sizes, strict=False)):
        x = rng.normal(size=(size, 2))
        lead = x @ [np.cos(2 * index), np.sin(2 * index)] + rng.normal(0, 0.3, size)
        columns = {"a": x[:, 0], "b": x[:, 1], "place": rng.normal(4 * index, 1, size)}
        labels = np.where(lead > 0, "yes", "no")
        parts.append(pd.DataFrame({**columns, "label": labels, "domain": domain}).round(4))
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.concat(parts).to_csv(path, index=False)
    return path


def make_project(folder, *settings):
    """A project on `data.csv` in its own folder, with linear members. Nothing has run yet."""
    data = write_table(folder / "data.csv")
    options = [word for setting in (*SMALL, *settings) for word in ("--set", setting)]
    adame(folder.parent, "init", folder, "--data", data, *options).ok()
    return folder


def adame(project, *arguments):
    """Run a command in this process, which saves seconds of imports."""
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.chdir(project),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        code = invoke([str(argument) for argument in arguments])
    return Ran(code, out.getvalue(), err.getvalue())


def run_stages(project, first="download"):
    for stage in STAGES[STAGES.index(first) :]:
        adame(project, stage).ok()
    return project


def shell(project, *command, env=None):
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=project, capture_output=True, text=True, env={**os.environ, **(env or {})}
    )
    return Ran(done.returncode, done.stdout, done.stderr)


def dvc(project, *arguments, env=None):
    return shell(project, sys.executable, "-m", "dvc", *arguments, env=env)


def adame_process(project, *arguments, env=None):
    return shell(project, sys.executable, "-P", "-m", "adame_stages", *arguments, env=env)


def copy_project(source, target):
    shutil.copytree(source, target, symlinks=True)
    return target


def set_params(project, *settings):
    from adame.experiment.params.yaml_file import parse_settings, with_values

    path = project / "params.yaml"
    path.write_text(with_values(path.read_text(), parse_settings(settings)))


def table(project):
    return json.loads((project / "results" / "table.json").read_text())


def figures(project):
    """The table, less the run ids."""
    found = table(project)
    return {**found, "rows": [{**row, "runs": None} for row in found["rows"]]}


def record(project, stage, replicate=0):
    single = stage in ("download", "report")
    return read_record(Project.at(Path(project)).output(stage, None if single else replicate))


def store(project):
    return Store(Project.at(Path(project)))


def all_runs(project):
    client = store(project).client
    return client.search_runs([item.experiment_id for item in client.search_experiments()])
