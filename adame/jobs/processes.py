"""Runs jobs on the GPUs of this machine: one process each, which sees its GPU alone."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from queue import LifoQueue

from adame.jobs.queue import Runner
from adame.jobs.remote import Remote, WorkersDiedError
from adame.jobs.worker import Ticket

_ATTEMPTS = 3
_SERVE = "from adame.jobs.worker import serve; serve()"


@contextmanager
def open_processes(gpus: Sequence[str]) -> Iterator[Runner]:
    """`gpus` are values of CUDA_VISIBLE_DEVICES. A process starts with its first job."""
    with closing(_Processes(gpus)) as processes, closing(Remote(processes)) as runner:
        yield runner


class _Processes:
    def __init__(self, gpus: Sequence[str]) -> None:
        threads = max(1, (os.cpu_count() or 1) // len(gpus))
        self._all = [_Process(gpu, threads) for gpu in gpus]
        self._idle: LifoQueue[_Process] = LifoQueue()
        for process in reversed(self._all):
            self._idle.put(process)
        self._threads = ThreadPoolExecutor(len(gpus), "adame-gpu")

    def submit(self, ticket: Ticket) -> Future[bytes]:
        return self._threads.submit(self._run, ticket)

    def close(self) -> None:
        for process in self._all:
            process.close()
        self._threads.shutdown(cancel_futures=True)

    def _run(self, ticket: Ticket) -> bytes:
        process = self._idle.get()
        try:
            for _ in range(_ATTEMPTS):
                with suppress(EOFError, OSError, pickle.UnpicklingError):
                    return process.run(ticket)
                process.end()
            raise WorkersDiedError
        finally:
            self._idle.put(process)


class _Process:
    def __init__(self, gpu: str, threads: int) -> None:
        self._environment = {
            "OMP_NUM_THREADS": str(threads),
            **os.environ,
            "CUDA_VISIBLE_DEVICES": gpu,
        }
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._closed = False

    def run(self, ticket: Ticket) -> bytes:
        with self._lock:
            if self._closed:
                raise EOFError
            # -P keeps the project's folder off the path. In a session of its own the child does
            # not get Ctrl-C, so the coordinator alone answers it.
            child = self._child = self._child or subprocess.Popen(
                [sys.executable, "-P", "-c", _SERVE],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self._environment,
                start_new_session=True,
            )
        assert child.stdin and child.stdout
        pickle.dump(ticket, child.stdin)
        child.stdin.flush()
        answer: bytes = pickle.load(child.stdout)
        return answer

    def end(self) -> None:
        with self._lock:
            child, self._child = self._child, None
        if child is not None:
            with suppress(OSError), child:
                child.kill()

    def close(self) -> None:
        self._closed = True
        self.end()
