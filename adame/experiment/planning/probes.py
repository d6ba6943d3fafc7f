"""Times small copies of a job, at growing sizes, and extends the last two by a straight line."""

import dataclasses
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import psutil

from adame.arrays import Ints
from adame.data.inputs import Inputs
from adame.data.selection import take
from adame.experiment.planning.rehearsal import Clock, Network, Planned
from adame.experiment.planning.sample import Sample
from adame.jobs.job import Job, Trained, run_job
from adame.learners.base import Labels, Workspace
from adame.learners.frozen.learner import Frozen
from adame.learners.kernels.row_memo import forgetful
from adame.learners.neural.networks import Timm
from adame.learners.registry import load_model

T = TypeVar("T")

_PATIENCE = 1.0  # seconds: a step or a fit that takes this long is not tried at a larger size
_GROWTH = 4
_ENCODED_ROWS = 64
_SCORED_ROWS = 4096


@dataclass(frozen=True)
class Line:
    fixed: float = 0.0
    slope: float = 0.0

    @classmethod
    def through(cls, sizes: Sequence[int], values: Sequence[float]) -> Self:
        """Through the last point and towards the one before it, with neither term below zero."""
        slope = values[-1] / sizes[-1]
        if len(sizes) > 1:
            slope = min(max((values[-1] - values[-2]) / (sizes[-1] - sizes[-2]), 0.0), slope)
        return cls(values[-1] - slope * sizes[-1], slope)

    def at(self, size: float) -> float:
        return self.fixed + self.slope * size


@dataclass(frozen=True)
class Rates:
    """What one kind of job costs. Times are in seconds, and sizes in bytes."""

    model: Trained
    """The probe's own, for the probes that adapt it."""
    inputs: Inputs
    """Those that it has seen, and so has cached."""
    startup: float
    """Imports and loading, paid once by each process."""
    fit: Line
    """By rows. For a network, all but its steps."""
    score: float
    """Per row."""
    stored: Line
    """By rows."""
    memory: Line
    """By rows, or by the rows that a network holds at once."""
    gpu_memory: Line = Line()
    head_step: Line = Line()
    full_step: Line = Line()
    """Both by the rows of a batch."""
    encode: float = 0.0
    """Per input, for a frozen encoder."""
    feature_bytes: float = 0.0


@dataclass
class Prober:
    sample: Sample
    scratch: Path
    clock: Clock
    workspace: Workspace = field(default_factory=Workspace)
    _runs: int = 0

    def network(self, planned: Planned) -> Rates:
        """A few steps of each phase, on batches that grow towards the job's own."""
        assert planned.training is not None
        most = min(planned.training.micro_batch_size or planned.batch, planned.batch)
        most = max(2, min(most, len(self.sample.partition.train_rows)))
        sizes, timings = [2], [self._steps(planned, 2, 3)]
        while (size := sizes[-1]) < most and (len(sizes) < 2 or timings[-1].full < _PATIENCE):
            slow = timings[-1].full > _PATIENCE
            size = min(most, size * (_GROWTH - slow))
            if len(sizes) > 1 and not _has_room(sizes, timings, size):
                break
            shutil.rmtree(timings[-1].model.folder)
            steps = int(np.clip(_PATIENCE / (_GROWTH * timings[-1].full + 1e-9), 3, 20))
            sizes.append(size)
            timings.append(self._steps(planned, size, steps))
        last = timings[-1]
        rows = np.arange(len(last.inputs))
        return Rates(
            last.model,
            last.inputs,
            startup=max(timings[0].rest - last.rest, 0.0),
            fit=Line(last.rest),
            score=self._scoring(last.model, last.inputs, rows, unseen=False),
            stored=Line(folder_bytes(last.model.folder)),
            memory=Line.through(sizes, [one.memory for one in timings]),
            gpu_memory=Line.through(sizes, [one.gpu_memory for one in timings]),
            head_step=Line.through(sizes, [one.head for one in timings]),
            full_step=Line.through(sizes, [one.full for one in timings]),
        )

    def solver(self, planned: Planned, parent: Rates | None) -> Rates:
        """Whole fits of a learner that takes no steps, on growing shares of the job's rows."""
        job, inputs, encode = planned.job, self.sample.examples.inputs, 0.0
        began = self.clock()
        if parent is not None:
            inputs = parent.inputs
        elif isinstance(job.learner, Frozen):
            inputs = self._inputs(np.arange(min(_ENCODED_ROWS, len(inputs))))
            encode = self._encoding(job.learner, inputs)
        order = np.random.default_rng(0).permutation(len(job.task.rows))

        def cut(size: int) -> Job:
            picks, count = np.sort(order[:size]), len(order)
            objective = _rows_of(job.task.objective, picks, count)
            task = replace(_rows_of(job.task, picks, count), objective=objective, inputs=inputs)
            # Where only a few inputs could be encoded in time, each stands for many rows.
            task = replace(task, rows=task.rows % len(inputs))
            learner, start = _rows_of(job.learner, picks, count), parent.model if parent else None
            return Job(job.name, learner, task, task.rows[:2], start)

        size = min(len(order), 8 if parent and parent.score > 0.01 else 128)
        # The fit that is timed must not find its rows remembered, unless its parent's would be.
        warm_up, _ = self._run(cut(size), self.workspace if parent else forgetful(self.workspace))
        startup = self.clock() - began - encode * len(inputs)
        sizes: list[int] = []
        seconds: list[float] = []
        stored: list[float] = []
        while len(sizes) < 2 or seconds[-1] < _PATIENCE:
            model, took = self._run(cut(size), self.workspace)
            sizes, seconds = [*sizes, size], [*seconds, took]
            stored.append(folder_bytes(model.folder))
            if size == len(order):
                break
            size = min(len(order), size * _GROWTH)
        shutil.rmtree(warm_up.folder)
        rows = cut(sizes[-1]).task.rows
        features = load_model(model.folder).features(inputs, rows[:32], self.workspace)
        width = _bytes(features) / len(rows[:32])
        return Rates(
            model,
            inputs,
            startup=max(startup - seconds[0], 0.0),
            fit=Line.through(sizes, seconds),
            score=self._scoring(model, inputs, rows, unseen=parent is None),
            stored=Line.through(sizes, stored),
            # The features, their copy in float64, and a few arrays of scores.
            memory=Line(resident_bytes(), 3 * width + 32 * job.task.outputs),
            encode=encode,
            feature_bytes=width,
        )

    def _steps(self, planned: Planned, size: int, steps: int) -> "_Steps":
        import torch

        from adame.learners.neural.device import pick_device

        learner, device = planned.job.learner, pick_device(self.workspace.device)
        assert isinstance(learner, Network) and planned.training is not None
        training = replace(
            planned.training, head_steps=steps, steps=steps, batch_size=size, micro_batch_size=None
        )
        learner = replace(learner, train=training)
        if isinstance(learner, Timm):  # Random weights take as long, and need no download.
            learner = replace(learner, pretrained=False)
        # Texts differ in length, so each step gets its own. Images all cost the same.
        count = size * (steps if self.sample.examples.inputs.kind == "text" else 1)
        rows = np.random.default_rng(0).permutation(self.sample.partition.train_rows)[:count]
        inputs, own = self._inputs(np.sort(rows)), np.arange(len(rows))
        labels = Labels(own % planned.job.task.outputs)
        task = replace(
            planned.job.task, inputs=inputs, rows=own, objective=labels, weights=None, effort=1.0
        )
        stamps, memory = [], []

        def stepped(done: int, total: int) -> None:
            if device.type == "cuda":
                torch.cuda.synchronize(device)
            stamps.append(self.clock())
            memory.append(resident_bytes())  # The loop keeps what it frees, so this is its peak.

        if device.type == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(device)
        job = Job(planned.job.name, learner, task, own[:1])
        model, took = self._run(job, replace(self.workspace, progress=stepped))
        on_gpu = torch.cuda.max_memory_reserved(device) if device.type == "cuda" else 0
        # The first step of a phase also sets it up.
        head, full = np.median(np.diff(stamps).reshape(2, steps)[:, 1:], axis=1).tolist()
        rest = max(took - steps * (head + full), 0.0)
        return _Steps(model, inputs, head, full, rest, max(memory), on_gpu)

    def _run(self, job: Job, workspace: Workspace) -> tuple[Trained, float]:
        self._runs += 1
        began = self.clock()
        result = run_job(job, self.scratch / f"probe-{self._runs}", workspace)
        return result.trained, self.clock() - began

    def _scoring(self, trained: Trained, inputs: Inputs, rows: Ints, *, unseen: bool) -> float:
        """Seconds per row, from the difference between many rows and one.

        With `unseen`, no row's features are remembered, as when a model first meets the row.
        """
        model, most = load_model(trained.folder), _SCORED_ROWS
        if unseen:
            rows = np.unique(rows)
            most = max(2, min(len(rows), most))

        def seconds(count: int) -> float:
            workspace = forgetful(self.workspace) if unseen else self.workspace
            began = self.clock()
            model.scores(inputs, np.resize(rows, count), workspace)
            return self.clock() - began

        seconds(1)
        sizes, took = [1], [seconds(1)]
        while len(sizes) < 2 or (took[-1] < _PATIENCE / 8 and sizes[-1] < most):
            sizes.append(min(sizes[-1] * _GROWTH, most))
            took.append(seconds(sizes[-1]))
        return Line.through([1, sizes[-1]], [took[0], took[-1]]).slope

    def _encoding(self, learner: Frozen, inputs: Inputs) -> float:
        from adame.learners.frozen.cache import encoder, pinned, raw_features

        spec = pinned(learner.encoder(inputs.kind), self.workspace)
        encoder(spec, None, self.workspace)
        began = self.clock()
        raw_features(spec, None, inputs, np.arange(len(inputs)), self.workspace)
        return (self.clock() - began) / len(inputs)

    def _inputs(self, rows: Ints) -> Inputs:
        return take(self.sample.examples, rows).inputs


@dataclass(frozen=True)
class _Steps:
    model: Trained
    inputs: Inputs
    head: float
    full: float
    rest: float
    memory: int
    gpu_memory: int


def resident_bytes() -> int:
    return int(psutil.Process(os.getpid()).memory_info().rss)


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _has_room(sizes: list[int], timings: list[_Steps], size: int) -> bool:
    """A batch that does not fit is for the plan to report, and not to die of."""
    if timings[-1].gpu_memory:
        import torch

        needed = Line.through(sizes, [one.gpu_memory for one in timings]).at(size)
        return bool(needed < 0.8 * (torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()))
    needed = Line.through(sizes, [one.memory for one in timings]).at(size)
    return bool(needed < psutil.virtual_memory().available / 2)


def _rows_of(holder: T, picks: Ints, count: int) -> T:
    """A dataclass with each of its arrays of `count` rows cut to `picks`."""
    whole: Any = holder
    values = {one.name: getattr(whole, one.name) for one in dataclasses.fields(whole)}
    arrays = {k: v for k, v in values.items() if isinstance(v, np.ndarray) and len(v) == count}
    cut: T = replace(whole, **{name: array[picks] for name, array in arrays.items()})
    return cut


def _bytes(features: Any) -> int:
    dense = isinstance(features, np.ndarray)
    return int(features.nbytes if dense else features.data.nbytes + features.indices.nbytes)
