"""What the four stages that train have in common: where jobs run, and who hears of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from adame.experiment import preflight
from adame.experiment.stage_run import StageRun
from adame.experiment.training_log import log_job, log_jobs
from adame.methods.jobs import Job, Result
from adame.methods.members import Replicate
from adame.methods.runners import open_runner
from adame.methods.trainer import Trainer, Watcher

from .progress import Bars, bars
from .terminal import note


@contextmanager
def training(stage: StageRun) -> Iterator[Replicate]:
    """The stage's replicate, ready to train. It holds no label of an evaluated row."""
    assert stage.replicate is not None
    inputs, partition = stage.outputs.inputs, stage.outputs.partition
    preflight.check_kind(stage.params, inputs.kind)
    preflight.check_domains(stage.params, partition.domain_names)
    with bars() as shown, open_runner() as runner:
        watcher = _Reporter(stage, shown)
        trainer = Trainer(stage.project.cache, runner, watcher)
        yield Replicate(stage.replicate, inputs, partition, trainer)
    log_jobs(stage.run, list(watcher.results.values()))


class _Reporter(Watcher):
    def __init__(self, stage: StageRun, shown: Bars) -> None:
        self._stage, self._bars = stage, shown
        self._title = f"{stage.record.step.name}: models"
        self._queued = self._done = 0
        self.results: dict[str, Result] = {}

    def queued(self, jobs: Sequence[Job]) -> None:
        self._queued += len(jobs)
        self._bars.update(self._title, self._done, self._queued)

    def stepped(self, job: Job, done: int, total: int) -> None:
        self._bars.update(job.name, done, total)

    def finished(self, job: Job, result: Result) -> None:
        self._done += 1
        self._bars.remove(job.name)
        self._bars.update(self._title, self._done, self._queued)
        if job.key in self.results:
            return
        self.results[job.key] = result
        if not result.reused:
            note(f"Trained {job.name} in {result.trained.seconds:.1f} s")
        log_job(self._stage.run, job.name, result)
        self._stage.tracker.flush()
