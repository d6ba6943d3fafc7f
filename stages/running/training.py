"""What the four stages that train have in common: where jobs run, and who hears of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from adame.experiment.params import preflight
from adame.experiment.project.pipeline import STAGES
from adame.experiment.project.stage_code import stage_weights
from adame.experiment.project.stage_run import StageRun
from adame.experiment.tracking.training_log import log_job, log_jobs
from adame.jobs.job import Job, Result
from adame.jobs.queue import JobQueue, Watcher
from adame.jobs.runners import open_runner
from adame.methods.context import Context
from adame.methods.members import Trainer

from .progress import Bars, bars
from .terminal import note


@contextmanager
def training(stage: StageRun) -> Iterator[Context]:
    """The fit, as far as earlier stages took it. It holds no label of an evaluated row."""
    assert stage.replicate is not None
    outputs, needs = stage.outputs, STAGES[stage.record.stage].needs
    inputs, partition = outputs.inputs, outputs.partition
    preflight.check_kind(stage.params, inputs)
    preflight.check_domains(stage.params, partition.domain_names)
    stage.record.weights = stage_weights(stage.params, stage.record.stage, inputs.kind)
    with bars() as shown, open_runner() as runner:
        watcher = _Reporter(stage, shown)
        queue = JobQueue(stage.project.cache, runner, watcher)
        context = Context(Trainer(stage.replicate, inputs, partition, queue), stage.params.fit)
        for earlier, part in {"finetune": "pool", "train_q": "q", "distill": "gate"}.items():
            if earlier in needs:
                setattr(context, part, getattr(outputs, part))
        yield context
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
