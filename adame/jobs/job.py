"""One job trains one model and scores some rows. Its result is cached by what it depends on."""

import dataclasses
import errno
import io
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from filelock import FileLock

from adame.core.arrays import Floats, Ints
from adame.errors import AdameError, InputError, TimeUpError, TrainingError
from adame.jobs.origin import gpu_in_use, learner_targets, learner_weights, named_files
from adame.learners.base import BatchLoss, Curves, Fit, Learner, Model, Task, Workspace
from adame.learners.costs import Costs, prediction_costs
from adame.learners.model_folders import load_model, save_model
from adame.provenance.hashing import digest, digest_bytes, digest_file, digest_files
from adame.provenance.imports import follow
from adame.provenance.storage import atomic, link_folder, read_json, write_json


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
    costs: Costs = field(default_factory=dict, kw_only=True)
    """Of one prediction."""
    curves: Curves = field(default_factory=dict, kw_only=True)

    def load(self) -> Model:
        return load_model(self.folder)


@dataclass(frozen=True)
class Kept(Trained):
    """A model in memory, which has no folder."""

    model: Model

    @classmethod
    def of(cls, model: Model, capacity: float = 0, flops: float = 0, seconds: float = 0) -> "Kept":
        return cls(uuid.uuid4().hex, Path(), capacity, flops, seconds, (), {}, model)

    def load(self) -> Model:
        return self.model


class Conditioning(Protocol):
    """How one model learns to score a row without a domain, and then as each domain in turn.

    A table's learner gets the domain as a column, and a trunk grows a branch for each domain.
    """

    @property
    def count(self) -> int:
        """The number of domains."""

    def fit(self, learner: Learner, task: Task, workspace: Workspace, start: Any = None) -> Fit: ...


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    learner: Learner
    task: Task
    score_rows: Ints
    start: Trained | None = None
    conditioning: Conditioning | None = None
    deadline: float | None = None
    """By `time.time`. Like all else about where and when it runs, this is no part of the key."""

    def watched(self, workspace: Workspace) -> Workspace:
        """`workspace`, in which a step after the deadline raises `TimeUpError`."""

        def progress(done: int, total: int) -> None:
            if self.deadline is not None and time.time() > self.deadline:
                raise TimeUpError(f"Time ran out for {self.name}.")
            if total:
                workspace.progress(done, total)

        progress(0, 0)
        return dataclasses.replace(workspace, progress=progress)

    def fit(self, workspace: Workspace) -> Fit:
        watched, start = self.watched(workspace), self.start and self.start.load()
        if self.conditioning:
            return self.conditioning.fit(self.learner, self.task, watched, start)
        return self.learner.fit(self.task, watched, start)

    @property
    def code(self) -> list[str]:
        """For `imports.follow`: its learner's code, and that of its loss."""
        loss = self.task.objective
        return [
            *learner_targets(self.learner),
            *([loss.code] if isinstance(loss, BatchLoss) else []),
        ]

    @cached_property
    def key(self) -> str:
        """Covers the rows that are learnt from, and no others."""
        task, learner, conditioning = self.task, self.learner, self.conditioning
        if self.start is None and "adapt" in vars(learner):
            # So that a change to the experts or the gate costs no all-domain network and no Q.
            learner = dataclasses.replace(learner, adapt=type(learner).adapt)  # type: ignore
        loss_params = task.objective.params if isinstance(task.objective, BatchLoss) else {}
        return digest(
            follow(self.code).meaning,
            learner_weights(learner, task.inputs.kind) | named_files(loss_params),
            type(learner).__name__,
            learner,
            task.inputs.digests[task.rows],
            type(task.objective).__name__,
            task.objective,
            [task.outputs, task.seed, task.weights, task.effort, task.class_names, task.groups],
            task.steps,
            self.start and self.start.key,
            conditioning and (conditioning, follow([type(conditioning).__module__]).meaning),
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


def finished(job: Job, cache: Path) -> Result | None:
    """The job's result, if the cache holds all of it undamaged."""
    entry = cache / "jobs" / job.key
    scores = _cached_scores(job, entry)
    trained = _cached(entry) if scores else None
    return Result(trained, scores, reused=True) if trained and scores else None


def run_job(job: Job, cache: Path, workspace: Workspace) -> Result:
    """Train unless `cache` holds the model, resuming from its checkpoint if there is one."""
    entry = cache / "jobs" / job.key
    try:
        with explain_full_disk(f"training {job.name}"), _locked(entry):
            cached = _cached(entry)
            trained = cached or _train(job, entry, workspace)
            scores = _cached_scores(job, entry) or _score(job, trained, entry, workspace)
    except TrainingError as error:
        raise TrainingError(f"Training {job.name} stopped: {error}") from error
    return Result(trained, scores, reused=cached is not None)


def adopt(trained: Trained, cache: Path) -> None:
    """Put a model from a stage's output in the cache, unless it is there undamaged."""
    entry = cache / "jobs" / trained.key
    with explain_full_disk(f"copying {trained.folder}"), _locked(entry):
        if _cached(entry) is None:
            _empty(entry)
            link_folder(trained.folder, entry / "model")
            _remember(trained, entry)


@contextmanager
def explain_full_disk(doing: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise AdameError(
            f"The disk filled up while {doing}. Free some space and run again: "
            "finished members are kept, and unfinished ones resume."
        ) from error


def _locked(entry: Path) -> FileLock:
    entry.mkdir(parents=True, exist_ok=True)
    return FileLock(entry / "lock")


def _empty(entry: Path) -> None:
    """Remove what a damaged or half-written model left. The checkpoint stays."""
    for file in [entry / "job.json", *entry.glob("*scores-*")]:
        file.unlink(missing_ok=True)
    for folder in entry.glob("*model"):
        shutil.rmtree(folder)


def _remember(trained: Trained, entry: Path) -> None:
    """Mark `entry` as finished. Its `model` folder must be in place."""
    facts = {**dataclasses.asdict(trained), "files": digest_files(entry / "model")}
    del facts["folder"]
    write_json(entry / "job.json", {**facts, "digest": digest(facts)})


def _cached(entry: Path) -> Trained | None:
    try:
        facts = read_json(entry / "job.json")
    except InputError:
        return None
    if facts.pop("digest", None) != digest(facts):
        return None
    # Stage outputs are hard links to these files, so an edit there shows up here.
    if facts.pop("files") != digest_files(entry / "model"):
        return None
    facts["losses"] = tuple(map(tuple, facts["losses"]))
    facts["curves"] = {name: tuple(map(tuple, points)) for name, points in facts["curves"].items()}
    return Trained(folder=entry / "model", **facts)


def _train(job: Job, entry: Path, workspace: Workspace) -> Trained:
    _empty(entry)
    checkpoint, folder = entry / "checkpoint", entry / "model"
    began = time.perf_counter()
    fit = job.fit(dataclasses.replace(workspace, checkpoint=checkpoint))
    seconds = time.perf_counter() - began
    with atomic(folder) as scratch:
        save_model(fit.model, scratch)
    notes = fit.notes | ({"gpu": gpu} if (gpu := gpu_in_use()) else {})
    facts = fit.capacity, fit.flops, seconds, fit.losses, notes
    trained = Trained(job.key, folder, *facts, costs=prediction_costs(fit.model), curves=fit.curves)
    _remember(trained, entry)
    for leftover in entry.glob("*checkpoint*"):
        leftover.unlink()
    return trained


def _scores_prefix(job: Job) -> str:
    return f"scores-{digest(job.task.inputs.digests[job.score_rows])}-"


def _cached_scores(job: Job, entry: Path) -> Path | None:
    """A file of scores ends in its own hash, so damage shows."""
    files = entry.glob(f"{_scores_prefix(job)}*.npy")
    return next((file for file in files if file.stem.endswith(digest_file(file))), None)


def checked_scores(model: Model, job: Job, workspace: Workspace) -> Floats:
    scores = model.scores(job.task.inputs, job.score_rows, job.watched(workspace))
    if not np.isfinite(scores).all():
        raise TrainingError("its scores are not finite. Lower its learning rate.")
    return scores.astype(np.float32)


def _score(job: Job, trained: Trained, entry: Path, workspace: Workspace) -> Path:
    # The saved model is the one that users get, so it is the one that is scored.
    scores = checked_scores(trained.load(), job, workspace)
    content = io.BytesIO()  # NumPy's own writer reports a full disk without an error number.
    np.save(content, scores)
    path = entry / f"{_scores_prefix(job)}{digest_bytes(content.getvalue())}.npy"
    with atomic(path) as scratch:
        scratch.write_bytes(content.getvalue())
    return path
