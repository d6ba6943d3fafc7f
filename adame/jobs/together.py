"""Runs several fits side by side, so that a runner gets the jobs of all of them as one list.

A fit is ordinary code that asks for jobs and waits. So each gets a thread, but only one runs at a
time, and in a fixed order. The jobs themselves run from the caller's thread.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from adame.errors import TrainingError
from adame.jobs.job import Job, Result
from adame.jobs.queue import JobQueue, Watcher

T = TypeVar("T")


class _Fit:
    """To the fit it is a runner, and to the caller a coroutine."""

    def __init__(self, work: Callable[[JobQueue], Any], cache: Path) -> None:
        self.waits_for: Sequence[Job] | None = None
        self.outcome: Any = None
        self._error: BaseException | None = None
        self._answers: SimpleQueue[list[Result] | BaseException] = SimpleQueue()
        self._pauses: SimpleQueue[Sequence[Job] | None] = SimpleQueue()
        self._thread = Thread(target=self._work, args=(work, JobQueue(cache, self)), daemon=True)

    def start(self) -> None:
        self._thread.start()
        self._wait()

    def resume(self, answer: list[Result] | BaseException) -> None:
        self._answers.put(answer)
        self._wait()

    def abandon(self) -> None:
        self._answers.put(GeneratorExit())

    def run(
        self, jobs: Sequence[Job], cache: Path, watcher: Watcher
    ) -> Iterator[tuple[int, Result]]:
        self._pauses.put(jobs)
        if isinstance(answer := self._answers.get(), BaseException):
            raise answer
        return enumerate(answer)

    def _work(self, work: Callable[[JobQueue], Any], queue: JobQueue) -> None:
        try:
            self.outcome = work(queue)
        except BaseException as error:
            self._error = error
        self._pauses.put(None)

    def _wait(self) -> None:
        self.waits_for = self._pauses.get()
        if self._error:
            raise self._error


def together(queue: JobQueue, works: Sequence[Callable[[JobQueue], T]]) -> list[T]:
    """What each of `works` returns. A `TrainingError` is raised in those that asked for its job."""
    fits = [_Fit(work, queue.cache) for work in works]
    try:
        for fit in fits:
            fit.start()
        while waiting := {fit: fit.waits_for for fit in fits if fit.waits_for is not None}:
            for fit, answer in zip(waiting, _answers(queue, [*waiting.values()]), strict=True):
                fit.resume(answer)
    finally:
        for fit in fits:
            fit.abandon()
    return [fit.outcome for fit in fits]


def _answers(queue: JobQueue, lists: Sequence[Sequence[Job]]) -> list[list[Result] | TrainingError]:
    """If a job fails, the lists run again in halves until it is found. Finished jobs are cached."""
    jobs = {_identity(job): job for asked in lists for job in asked}
    try:
        results = dict(zip(jobs, queue.run([*jobs.values()]), strict=True))
    except TrainingError as error:
        if not (half := len(lists) // 2):
            return [error]
        return _answers(queue, lists[:half]) + _answers(queue, lists[half:])
    return [[results[_identity(job)] for job in asked] for asked in lists]


def _identity(job: Job) -> tuple[str, bytes]:
    return job.key, job.score_rows.tobytes()
