"""One run of networks is stopped again and again, in every way, and then finished by DVC."""

import json
import multiprocessing
import os
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import pandas as pd
import pytest

from adame.provenance.hashing import digest_files
from tests.data.wilds_layouts import write_waterbirds
from tests.pipeline.wilds_projects import init
from tests.projects import STAGES, adame, all_runs, dvc, figures, run_stages

pytestmark = pytest.mark.slow

interruptions = pytest.importorskip("tests.pipeline.interruptions", reason="needs POSIX signals")

PRELOADED = [
    "mlflow.store.tracking.sqlalchemy_store",
    "torch._dynamo",
    "adame.learners.neural.training.loop",
]
NETWORK = (
    "{kind: cnn, size: 16, width: 4, augment: {cutmix: 1, mixup: 0.2, quarter_turns: true}, "
    "train: {head_steps: 2, steps: 6, batch_size: 8, micro_batch_size: 4, stochastic_depth: 0.2}, "
    "adapt: {steps: 4, batch_size: 8}}"
)
SETTINGS = (
    f"finetune.families={{cnn: {NETWORK}}}",
    f"train_q.learner={NETWORK}",
    "split.folds=2",
    "split.min_domain_rows=1",
    "distill.train=true",
    "distill.keep=gate",
    "methods=[erm, group-dro, adame]",
    "boost.weak_learner.calls=0",
)
STOPS = [
    ("finetune", "kill", "cnn, fold 1", 1),  # while only the head trains
    ("finetune", "ctrl-c", "cnn, fold 1", 5),
    ("finetune", "full disk", "cnn/land, fold 0", 2),
    ("finetune", "kill", "cnn/water, fold 0", 4),  # trained, but not yet saved
    ("train-q", "kill", "Q, fold 0", 2),  # between the two phases
    ("distill", "ctrl-c", "gate, fold 1", 3),
]
LAST_STOP = ("boost", "kill with dvc", "group-dro", 6)  # `erm` is finished by then


@dataclass
class Story:
    whole: Path
    broken: Path
    stops: dict = field(default_factory=dict)
    """The exit code and the last words of each stop."""


@pytest.fixture(scope="module")
def story(tmp_path_factory, finished):
    folder = tmp_path_factory.mktemp("resume")
    settings = (f"data.path={write_table_of_images(folder)}", *SETTINGS)
    whole, broken = (
        init(folder / name, "tabular", *settings, store_from=finished)
        for name in ("whole", "broken")
    )
    with interruptions.watching(whole / "steps"):
        run_stages(whole)

    story, log = Story(whole, broken), str(broken / "steps")
    # A server that has imported torch and MLflow forks each victim, which saves many seconds.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(PRELOADED)
    ahead = ["fingerprint", *STAGES]

    def run_until(stage):
        with interruptions.watching(log):
            while ahead[0] != stage:
                adame(broken, ahead.pop(0)).ok()

    for stop in STOPS:
        run_until(stop[0])
        hear, tell = processes.Pipe()
        arguments = (broken, stop[0], (log, *stop[1:]), tell)
        victim = processes.Process(target=interruptions.run_stage, args=arguments)
        victim.start()
        victim.join()
        story.stops[stop] = victim.exitcode, hear.recv() if hear.poll() else ""
    run_until(LAST_STOP[0])
    dvc(broken, "commit", "--force", "--with-deps", "distill@0").ok()  # as if it had run them
    assert repro(broken, log, *LAST_STOP[1:]).returncode == -signal.SIGKILL
    last = repro(broken, log)
    assert last.returncode == 0, last.stderr
    return story


def write_table_of_images(folder):
    data = write_waterbirds(folder, size=16)
    table = pd.read_csv(data / "metadata.csv")
    domains = table["place"].map({0: "land", 1: "water"})
    columns = {"image": table["img_filename"], "label": table["y"], "domain": domains}
    pd.DataFrame(columns).to_csv(data / "table.csv", index=False)
    return data / "table.csv"


def repro(project, *watch):
    python = project.parent / "python"
    python.write_text(
        f'#!/bin/sh\nexec {shlex.join([sys.executable, interruptions.__file__])} "$@"'
    )
    python.chmod(0o755)
    changes = {"ADAME_PYTHON": python, "WATCH": json.dumps(watch), "ADAME_CHECKPOINT_SECONDS": "0"}
    return subprocess.run(
        [sys.executable, "-m", "dvc", "repro"],
        cwd=project,
        env={**os.environ, **changes},
        capture_output=True,
        text=True,
        start_new_session=True,  # so that the group which is killed holds nothing else
    )


def test_the_table_and_every_weight_are_those_of_a_run_never_stopped(story):
    assert figures(story.broken) == figures(story.whole)
    for stage in ("finetune", "train_q", "distill", "boost"):
        whole, broken = (
            digest_files(project / "outputs" / stage / "0" / "models")
            for project in (story.whole, story.broken)
        )
        assert whole and whole == broken


def test_no_finished_member_and_no_saved_step_is_trained_again(story):
    whole, broken = ((p / "steps").read_text().splitlines() for p in (story.whole, story.broken))
    # A job that resumes first reports the step that it had reached.
    assert len(broken) == len(whole) + len(STOPS) + 1
    assert [line for line, _ in groupby(broken)] == whole


def test_each_stop_ends_as_its_cause_calls_for(story):
    codes = {"kill": -signal.SIGKILL, "ctrl-c": 130, "full disk": 1}
    for (_, fault, _, _), (code, said) in story.stops.items():
        assert code == codes[fault], said
        assert "Traceback" not in said
        if fault == "full disk":
            assert "Free some disk space" in said.splitlines()[-1]


def test_every_orphaned_run_is_closed(story):
    def unfinished(project):
        runs = (run for run in all_runs(project) if run.info.status != "FINISHED")
        return sorted((run.data.tags["adame.stage"], run.info.status) for run in runs)

    stages = [stage.replace("-", "_") for stage, *_ in (*STOPS, LAST_STOP)]
    assert unfinished(story.whole) == []
    assert [stage for stage, _ in unfinished(story.broken)] == sorted(stages)
    assert {status for _, status in unfinished(story.broken)} <= {"KILLED", "FAILED"}


def test_no_checkpoint_or_half_written_file_is_left(story):
    left = [*story.broken.rglob("*checkpoint*"), *story.broken.rglob(".partial-*")]
    assert left == []
