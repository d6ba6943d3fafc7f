"""Hands lists of independent jobs to a runner, and tells a watcher how they go."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from adame.core.arrays import Floats
from adame.jobs.job import Job, Kept, Result, Trained, adopt, checked_scores, run_job
from adame.learners.base import Workspace
from adame.learners.costs import prediction_costs


class Watcher:
    """Hears about jobs in the process that asked for them. This one does nothing."""

    def queued(self, jobs: Sequence[Job]) -> None: ...

    def stepped(self, job: Job, done: int, total: int) -> None: ...

    def finished(self, job: Job, result: Result) -> None: ...


class Runner(Protocol):
    def run(
        self, jobs: Sequence[Job], cache: Path, watcher: Watcher
    ) -> Iterator[tuple[int, Result]]:
        """Call `run_job` on each job, and yield its index and result in any order."""


@dataclass(frozen=True)
class InProcess:
    workspace: Workspace = field(default_factory=Workspace)

    def run(
        self, jobs: Sequence[Job], cache: Path, watcher: Watcher
    ) -> Iterator[tuple[int, Result]]:
        for index, job in enumerate(jobs):
            progress = partial(watcher.stepped, job)
            workspace = replace(self.workspace, cache=cache / "inputs", progress=progress)
            yield index, run_job(job, cache, workspace)


@dataclass(frozen=True)
class JobQueue:
    cache: Path
    runner: Runner = field(default_factory=InProcess)
    watcher: Watcher = field(default_factory=Watcher)

    @property
    def workspace(self) -> Workspace:
        """For work outside a job that should share the jobs' caches."""
        return Workspace(cache=self.cache / "inputs")

    def run(self, jobs: Sequence[Job]) -> list[Result]:
        self.watcher.queued(jobs)
        results = {}
        for index, result in self.runner.run(jobs, self.cache, self.watcher):
            self.watcher.finished(jobs[index], result)
            results[index] = result
        return [results[index] for index in range(len(jobs))]

    def adopt(self, models: Iterable[Trained]) -> None:
        """Put models from a stage's output in the cache, so that no job trains them again."""
        for trained in models:
            adopt(trained, self.cache)


@dataclass(frozen=True)
class KeptResult:
    trained: Trained
    scores: Floats


@dataclass(frozen=True)
class MemoryQueue:
    """For fits that have no project and no cache: models stay in memory."""

    n_jobs: int | None = None
    """Models trained at once, as joblib counts them."""
    workspace: Workspace = field(default_factory=Workspace)

    def run(self, jobs: Sequence[Job]) -> list[KeptResult]:
        from sklearn.utils.parallel import Parallel, delayed

        return list(Parallel(self.n_jobs)(delayed(_run)(job, self.workspace) for job in jobs))


def _run(job: Job, workspace: Workspace) -> KeptResult:
    began = time.perf_counter()
    fit = job.fit(workspace)
    kept = Kept.of(fit.model, fit.capacity, fit.flops, time.perf_counter() - began)
    kept = replace(kept, notes=fit.notes, costs=prediction_costs(fit.model), curves=fit.curves)
    return KeptResult(kept, checked_scores(fit.model, job, workspace))
