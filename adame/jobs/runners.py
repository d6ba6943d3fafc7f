"""Chooses where jobs run. That is no param, so changing it makes no stage run again."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from adame.jobs.job import Job, Result, finished
from adame.jobs.queue import InProcess, Runner, Watcher


def open_runner() -> AbstractContextManager[Runner]:
    """The cluster that ADAME_CLUSTER names, or else all local GPUs, or else this process.

    Nothing is imported, started or connected to until a job is missing from the cache.
    """
    return _OnDemand()


class _OnDemand(ExitStack):
    _runner: Runner | None = None

    def run(
        self, jobs: Sequence[Job], cache: Path, watcher: Watcher
    ) -> Iterator[tuple[int, Result]]:
        missing = []
        for index, job in enumerate(jobs):
            if result := finished(job, cache):
                yield index, result
            else:
                missing.append(index)
        if missing:
            self._runner = self._runner or self._choose(jobs[missing[0]])
            for place, result in self._runner.run([jobs[i] for i in missing], cache, watcher):
                yield missing[place], result

    def _choose(self, job: Job) -> Runner:
        if cluster := os.environ.get("ADAME_CLUSTER", "").strip():
            from adame.jobs.cluster import Cluster

            return self.enter_context(Cluster(cluster))
        # No learner of tables uses a GPU.
        if job.task.inputs.kind != "table" and len(gpus := _gpus()) > 1:
            from adame.jobs.processes import Processes

            return self.enter_context(Processes(gpus))
        return InProcess()


def _gpus() -> list[str]:
    """Each usable GPU, as CUDA_VISIBLE_DEVICES would name it."""
    if not (shutil.which("nvidia-smi") or shutil.which("rocm-smi")):
        return []  # Importing torch takes seconds, and some learners never need it.
    import torch

    count = torch.cuda.device_count()
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return [name.strip() for name in visible.split(",")[:count]]
    return [str(index) for index in range(count)]
