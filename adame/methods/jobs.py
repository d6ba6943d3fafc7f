"""One job trains one model and scores some rows. Its result is cached by what it depends on."""

import dataclasses
import errno
import shutil
import time
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from filelock import FileLock

from adame.arrays import Floats, Ints
from adame.errors import AdameError, InputError, TrainingError
from adame.hashing import digest, digest_files
from adame.learners.base import Fit, Learner, Task, Workspace
from adame.learners.registry import load_model, save_model
from adame.source import TRAINING_CODE, source_hash
from adame.storage import atomic, read_json, write_json


@dataclass(frozen=True)
class Trained:
    """A model on disk, and what `Fit` said of it."""

    key: str
    folder: Path
    capacity: float
    flops: float
    seconds: float
    losses: tuple[tuple[int, float], ...]
    notes: dict[str, str]


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    learner: Learner
    task: Task
    score_rows: Ints
    start: Trained | None = None

    @cached_property
    def key(self) -> str:
        """Covers the rows that are learnt from, and no others."""
        task = self.task
        return digest(
            _training_code(),
            type(self.learner).__name__,
            self.learner,
            task.inputs.digests[task.rows],
            type(task.objective).__name__,
            task.objective,
            [task.outputs, task.seed, task.weights, task.effort],
            self.start and self.start.key,
        )


@dataclass(frozen=True)
class Result:
    trained: Trained
    scores_file: Path
    reused: bool
    """The model came from the cache, and nothing was trained."""

    @property
    def scores(self) -> Floats:
        """(len(job.score_rows), outputs)"""
        scores: Floats = np.load(self.scores_file, mmap_mode="r")
        return scores


def run_job(job: Job, cache: Path, workspace: Workspace) -> Result:
    """Train unless `cache` holds the model, resuming from its checkpoint if there is one."""
    entry = cache / "jobs" / job.key
    try:
        entry.mkdir(parents=True, exist_ok=True)
        with FileLock(entry / "lock"):
            trained = _cached(entry)
            reused = trained is not None
            if trained is None:
                trained = _train(job, entry, workspace)
            return Result(trained, _score(job, trained, entry, workspace), reused)
    except TrainingError as error:
        raise TrainingError(f"Training {job.name} stopped: {error}") from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise AdameError(
            f"The disk filled up while training {job.name}. Free some space and run again: "
            "finished members are kept, and this one resumes."
        ) from error


def _store(fit: Fit, entry: Path, seconds: float) -> Trained:
    folder = entry / "model"
    shutil.rmtree(folder, ignore_errors=True)
    with atomic(folder) as scratch:
        scratch.mkdir()
        save_model(fit.model, scratch)
    trained = Trained(entry.name, folder, fit.capacity, fit.flops, seconds, fit.losses, fit.notes)
    remember(trained, entry)
    return trained


def remember(trained: Trained, entry: Path) -> None:
    """Mark `entry` as finished. Its `model` folder must be in place."""
    facts = {**dataclasses.asdict(trained), "files": digest_files(entry / "model")}
    del facts["folder"]
    write_json(entry / "job.json", facts)


def _cached(entry: Path) -> Trained | None:
    try:
        facts = read_json(entry / "job.json")
    except InputError:
        return None
    # Stage outputs are hard links to these files, so an edit there shows up here.
    if facts.pop("files") != digest_files(entry / "model"):
        return None
    facts["losses"] = tuple(map(tuple, facts["losses"]))
    return Trained(folder=entry / "model", **facts)


def _train(job: Job, entry: Path, workspace: Workspace) -> Trained:
    for stale in entry.glob("scores-*"):
        stale.unlink()
    checkpoint = entry / "checkpoint"
    began = time.perf_counter()
    start = load_model(job.start.folder) if job.start else None
    fit = job.learner.fit(job.task, dataclasses.replace(workspace, checkpoint=checkpoint), start)
    trained = _store(fit, entry, time.perf_counter() - began)
    for leftover in [checkpoint, *entry.glob(".partial-*checkpoint*")]:
        leftover.unlink(missing_ok=True)
    return trained


def _score(job: Job, trained: Trained, entry: Path, workspace: Workspace) -> Path:
    inputs = job.task.inputs
    path = entry / f"scores-{digest(inputs.digests[job.score_rows])}.npy"
    if not path.exists():
        # The saved model is the one that users get, so it is the one that is scored.
        scores = load_model(trained.folder).scores(inputs, job.score_rows, workspace)
        if not np.isfinite(scores).all():
            (entry / "job.json").unlink()
            raise TrainingError("its scores are not finite. Lower its learning rate.")
        with atomic(path) as scratch:
            np.save(scratch, scores.astype(np.float32))
    return path


@cache
def _training_code() -> str:
    return source_hash(TRAINING_CODE)
