"""The coordinator's side of jobs that run in other processes. `worker.py` is the other side.

`Processes` runs them on the GPUs of this machine: one loky process each, which sees its GPU alone.
"""

import os
import pickle
import shutil
import signal
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from queue import LifoQueue
from typing import Any

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from adame.errors import AdameError
from adame.jobs.job import Job, Result, explain_full_disk
from adame.jobs.queue import Watcher
from adame.jobs.worker import LIBRARY, Ticket, progress_file, run_ticket
from adame.provenance import plugins
from adame.provenance.hashing import digest_bytes
from adame.provenance.imports import follow

_POLL_SECONDS = 0.25
_STORAGE_LAG_SECONDS = 90  # NFS may remember for a minute that a file was missing

_ATTEMPTS = 3


class WorkersDiedError(Exception):
    """Every worker that took one job died."""


class RemoteRunner(ExitStack):
    """A runner. Closing it makes the workers give up the jobs that are left."""

    def __init__(self) -> None:
        super().__init__()
        self._name = uuid.uuid4().hex
        self._inputs: dict[Path, str] = {}

    def submit(self, ticket: Ticket) -> Future[bytes]:
        """Have some worker call `run_ticket`, and another if that one dies."""
        raise NotImplementedError

    def run(
        self, jobs: Sequence[Job], cache: Path, watcher: Watcher
    ) -> Iterator[tuple[int, Result]]:
        pending: dict[Future[bytes], tuple[int, Path]] = {}
        lengths = [len(job.task.rows) * job.task.effort for job in jobs]
        try:
            # Long jobs go first, so that the last to end is a short one.
            for index in sorted(range(len(jobs)), key=lambda index: -lengths[index]):
                with explain_full_disk(f"handing out {jobs[index].name}"):
                    path, checksum = self._write(jobs[index], cache.absolute())
                pending[self.submit((LIBRARY, str(path), checksum))] = index, path
            while pending:
                done, _ = wait(pending, _POLL_SECONDS, FIRST_COMPLETED)
                for index, path in pending.values():
                    if steps := _steps(path):
                        watcher.stepped(jobs[index], *steps)
                for future in done:
                    index, path = pending.pop(future)
                    path.unlink(missing_ok=True)
                    yield index, _result(jobs[index], future)
        finally:
            for future, (_, path) in pending.items():
                future.cancel()
                path.unlink(missing_ok=True)

    def _write(self, job: Job, cache: Path) -> tuple[Path, str]:
        folder = cache / "tickets" / self._name
        folder.mkdir(parents=True, exist_ok=True)
        inputs_file = folder / f"{job.task.inputs.digest}.inputs"
        if inputs_file not in self._inputs:
            self.callback(shutil.rmtree, folder, ignore_errors=True)
            self._inputs[inputs_file] = _pickle(job.task.inputs, inputs_file)
        nothing: Any = None
        start = job.start and replace(job.start, folder=job.start.folder.absolute())
        bare = replace(job, task=replace(job.task, inputs=nothing), start=start)
        path = folder / f"{uuid.uuid4().hex}.job"
        code = plugins.folder, follow(job.code).outside
        return path, _pickle((bare, cache, inputs_file, self._inputs[inputs_file], code), path)


def _pickle(value: object, path: Path) -> str:
    content = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    path.write_bytes(content)
    return digest_bytes(content)


def _steps(job_file: Path) -> tuple[int, int] | None:
    """None before the job starts, and while the worker is writing."""
    with suppress(OSError, ValueError):
        text = progress_file(job_file).read_text()
        done, total = map(int, text.split())
        if text.endswith("\n"):
            return done, total
    return None


def _result(job: Job, future: Future[bytes]) -> Result:
    try:
        outcome: Result | Exception = pickle.loads(future.result())
    except WorkersDiedError:
        raise AdameError(
            f"Every worker that took {job.name} died. The usual cause is too little "
            "memory: give the workers more, or set the learner's micro_batch_size. Run again to "
            "resume from the last checkpoint."
        ) from None
    if isinstance(outcome, Exception):
        raise outcome
    deadline = time.monotonic() + _STORAGE_LAG_SECONDS
    # Listing a folder makes a network file system look again.
    while outcome.scores_file not in outcome.scores_file.parent.glob("*"):
        if time.monotonic() > deadline:
            raise AdameError(
                f"A worker wrote {outcome.scores_file}, but it does not show here. "
                "Check the shared storage, and run again."
            )
        time.sleep(_POLL_SECONDS)
    return outcome


class Processes(RemoteRunner):
    """An executor for each GPU, since a worker's death breaks every job of its executor."""

    def __init__(self, gpus: Sequence[str]) -> None:
        """`gpus` are values of CUDA_VISIBLE_DEVICES. A process starts with its first job."""
        super().__init__()
        # loky replaces a worker that has grown, and warns of it. Ours grow by what they cache.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        self.callback(self._stop)
        self._gpus = gpus
        self._executors = [self._executor(gpu) for gpu in gpus]
        self._threads = ThreadPoolExecutor(len(gpus), "adame-gpu")
        self._idle: LifoQueue[int] = LifoQueue()
        for place in reversed(range(len(gpus))):
            self._idle.put(place)

    def submit(self, ticket: Ticket) -> Future[bytes]:
        return self._threads.submit(self._run, ticket)

    def _stop(self) -> None:
        for executor in self._executors:
            executor.shutdown(kill_workers=True)
        self._threads.shutdown(cancel_futures=True)

    def _executor(self, gpu: str) -> ProcessPoolExecutor:
        # joblib's count heeds the affinity and a container's quota.
        threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, cpu_count() // len(self._gpus)))
        # A safe path keeps the project's files from hiding the modules that start a worker.
        env = {"CUDA_VISIBLE_DEVICES": gpu, "OMP_NUM_THREADS": threads, "PYTHONSAFEPATH": "1"}
        return ProcessPoolExecutor(1, initializer=_prepare, initargs=(os.getpid(),), env=env)

    def _run(self, ticket: Ticket) -> bytes:
        place = self._idle.get()
        try:
            for _ in range(_ATTEMPTS):
                try:
                    return bytes(self._executors[place].submit(run_ticket, *ticket).result())
                except BrokenExecutor:
                    self._executors[place] = self._executor(self._gpus[place])
            raise WorkersDiedError
        finally:
            self._idle.put(place)


def _prepare(coordinator: int) -> None:
    def watch() -> None:  # A coordinator that is killed cannot free the GPU itself.
        while os.getppid() == coordinator:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The coordinator alone answers Ctrl-C.
    os.dup2(2, 1)  # What libraries print is no result.
    threading.Thread(target=watch, daemon=True).start()
