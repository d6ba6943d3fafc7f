"""Runs jobs on the GPUs of this machine: one loky process each, which sees its GPU alone."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from queue import LifoQueue

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from adame.jobs.remote import RemoteRunner, WorkersDiedError
from adame.jobs.worker import Ticket, run_ticket

_ATTEMPTS = 3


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
