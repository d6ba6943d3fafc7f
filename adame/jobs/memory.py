"""Jobs whose models stay in memory, for fits that have no project and no cache."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from sklearn.utils.parallel import Parallel, delayed

from adame.arrays import Floats
from adame.jobs.job import Job, Kept, Trained, checked_scores
from adame.learners.base import Workspace


@dataclass(frozen=True)
class Scored:
    trained: Trained
    scores: Floats


@dataclass(frozen=True)
class MemoryQueue:
    n_jobs: int | None = None
    """Models trained at once, as joblib counts them."""
    workspace: Workspace = field(default_factory=Workspace)

    def run(self, jobs: Sequence[Job]) -> list[Scored]:
        return list(Parallel(self.n_jobs)(delayed(_run)(job, self.workspace) for job in jobs))


def _run(job: Job, workspace: Workspace) -> Scored:
    began = time.perf_counter()
    fit = job.fit(workspace)
    kept = Kept.of(fit.model, fit.capacity, fit.flops, time.perf_counter() - began)
    return Scored(kept, checked_scores(fit.model, job, workspace))
