"""Times copies of a job at growing sizes, and extends the last two by a straight line."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import numpy as np
import psutil

from adame.data.examples import Examples
from adame.data.selection import take
from adame.experiment.planning.rehearsal import Planned, cut
from adame.learners.base import Workspace
from adame.learners.model_folders import save_model
from adame.learners.neural.networks import Timm
from adame.learners.sharing import forgetful

Clock = Callable[[], float]
_STEPS = 4  # of each of a network's two phases


class Cost(NamedTuple):
    """In seconds and bytes. A network's `fit` leaves out its steps."""

    fit: float
    stored: float
    memory: float
    gpu_memory: float = 0
    head_step: float = 0
    full_step: float = 0

    @property
    def share(self) -> float:
        """Of the memory of the device that holds the job."""
        total = gpu().mem_get_info()[1] if self.gpu_memory else psutil.virtual_memory().total
        return float((self.gpu_memory or self.memory) / total)


@dataclass(eq=False)
class Probe:
    """What jobs like `planned` cost, by the rows that they hold at once."""

    planned: Planned
    parent: Self | None
    workspace: Workspace
    clock: Clock
    costs: dict[int, Cost] = field(default_factory=lambda: {0: Cost(0, 0, 0)})
    model: Any = None

    def at(self, size: int) -> Cost:
        """Through the last point and towards the one before, with neither term below zero."""
        (before, low), (reached, high) = list(self.costs.items())[-2:]
        slope = np.clip(np.subtract(high, low) / (reached - before), 0, np.divide(high, reached))
        return Cost(*(high + slope * (size - reached)).tolist())

    def measure(self, sample: Examples, cache: Path, patience: float) -> None:
        """A fit or a step that takes `patience` seconds is not tried at a larger size."""
        planned, table = self.planned, sample.inputs.kind == "table"
        self.inputs, self.resident = sample.inputs, psutil.Process().memory_info().rss
        if planned.training or hasattr(
            planned.job.learner, "pretrained"
        ):  # Inputs are slow to prepare.
            self.inputs = take(sample, np.arange(min(64, len(sample)))).inputs
        most, least = min(planned.size, len(planned.job.task.rows)), 2 if planned.training else 128
        sizes = sorted({min(most, least * 4**power) for power in range(8)})
        cold = self._fit(sizes[0], seed=0).fit  # The first fit also imports and loads.
        for size in sizes:
            slow = any((cost.full_step or cost.fit) > patience for cost in self.costs.values())
            if len(self.costs) > 2 and (slow or self.at(size).share > 0.5):
                break
            self.costs[size] = self._fit(size, seed=size)
        self.startup = max(cold - self.costs[sizes[0]].fit, 0)

        # New inputs are scored twice. What the first time adds to the cache is done once in a run.
        new, before = take(sample, np.arange(len(sample))[-1024 if table else -16 :]), _bytes(cache)
        stamps, again = [self.clock()], self.workspace if self.parent else forgetful(self.workspace)
        for workspace in self.workspace, again:
            self.model.scores(new.inputs, np.arange(len(new)), workspace)
            stamps.append(self.clock())
        first, self.score = (np.diff(stamps) / len(new)).tolist()
        self.input_bytes = (_bytes(cache) - before) / len(new)
        self.input_seconds = max(first - self.score, 0) if self.input_bytes else 0

    def _fit(self, size: int, seed: int) -> Cost:
        planned, count, stamps = self.planned, len(self.planned.job.task.rows), []
        picks = np.sort(np.random.default_rng(0).permutation(count)[: max(size, 128)])
        task, learner = cut(planned.job.task, picks, count), cut(planned.job.learner, picks, count)
        rows, objective = task.rows % len(self.inputs), cut(task.objective, picks, count)
        task = replace(task, inputs=self.inputs, rows=rows, objective=objective, seed=seed)
        if planned.training:
            short = replace(planned.training, head_steps=_STEPS, steps=_STEPS, batch_size=size)
            task, learner = replace(task, effort=1.0), replace(learner, train=short)
        if isinstance(learner, Timm):  # Random weights take as long, and need no download.
            learner = replace(learner, pretrained=False)
        if start := self.parent and self.parent.model:  # In a run it has seen these rows.
            start.scores(self.inputs, rows, self.workspace)
        if cuda := planned.training and gpu():
            cuda.empty_cache()
            cuda.reset_peak_memory_stats()

        def stepped(done: int, total: int) -> None:
            if cuda:
                cuda.synchronize()
            stamps.append(self.clock())

        began, memory = self.clock(), psutil.Process().memory_info().rss
        with ThreadPoolExecutor(1) as thread, TemporaryDirectory() as folder:
            fit = thread.submit(learner.fit, task, replace(self.workspace, progress=stepped), start)
            while wait([fit], 0.02).not_done:
                memory = max(memory, psutil.Process().memory_info().rss)
            self.model = fit.result().model
            save_model(self.model, Path(folder))
            took, stored = self.clock() - began, _bytes(Path(folder))
        if (
            not planned.training
        ):  # Too little memory to measure: the features in float32 and float64.
            width = self.model.features(self.inputs, rows[:1], self.workspace).size
            return Cost(took, stored, self.resident + size * (12 * width + 32 * task.outputs))
        # The first step of a phase also sets it up.
        head, full = np.median(np.diff(stamps).reshape(2, _STEPS)[:, 1:], axis=1)
        rest = max(took - _STEPS * (head + full), 0)
        return Cost(rest, stored, memory, cuda.max_memory_reserved() if cuda else 0, head, full)


def gpu() -> Any:
    """`torch.cuda` if there is a GPU, and else None."""
    import torch

    return torch.cuda if torch.cuda.is_available() else None


def _bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
