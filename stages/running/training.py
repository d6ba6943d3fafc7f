"""What the stages that train have in common: where jobs run, and who hears of them."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from adame.experiment.params import preflight
from adame.experiment.project.freshness import stage_weights
from adame.experiment.project.layout import CUT_TAG, CUT_VARIABLE, STAGES, TUNE
from adame.experiment.stage_run import StageRun
from adame.experiment.tracking.training_log import log_job, log_jobs
from adame.jobs.job import Job, Result
from adame.jobs.queue import JobQueue, Watcher
from adame.jobs.runners import open_runner
from adame.methods.clock import Clock
from adame.methods.params import FitParams
from adame.methods.pool import with_usable_families
from adame.methods.requirement import checked_requirement
from adame.methods.saving import scaled_by_median
from adame.methods.trainer import Trainer
from adame.provenance.storage import read_json

from .progress import Bars
from .terminal import detail, note, under_adame_run


@contextmanager
def training(stage: StageRun) -> Iterator[tuple[Trainer, FitParams, Clock]]:
    """What every step of the fit takes. The trainer holds no label of an evaluated row."""
    assert stage.replicate is not None
    outputs, needs = stage.outputs, STAGES[stage.record.stage].needs
    inputs, partition = outputs.inputs, outputs.partition
    by_median = stage.params.objective_params.by_median
    if "finetune" in needs:
        by_median &= scaled_by_median(outputs.folder("finetune"))
    partition = replace(partition, by_median=by_median)
    preflight.check_kind(stage.params, inputs)
    preflight.check_names(stage.params, partition.domain_names, partition.class_names)
    names = read_json(outputs.folder("download") / "examples.json")["domain_names"]
    objective = checked_requirement(stage.params.objective_params, partition, names)
    stage.record.weights = stage_weights(stage.params, stage.record.stage, inputs.kind)
    with Bars() as bars, open_runner() as runner:
        watcher = _Reporter(stage, bars)
        queue = JobQueue(stage.project.cache, runner, watcher)
        trainer = Trainer(stage.replicate, inputs, partition, queue, objective)
        if "distill" in needs:  # after `dvc pull` the cache is empty, and methods ask for the pool
            queue.adopt(model for member in outputs.pool for model in member.models)
        clock = _clock(stage)
        yield trainer, with_usable_families(trainer, stage.params.fit), clock
    log_jobs(stage.run, list(watcher.results.values()))
    if cut := clock.cut:
        stage.run.tags[CUT_TAG] = json.dumps(cut)
        note(f"time_limit cut short: {', '.join(cut)}. Raise it to train only what is missing.")


def _clock(stage: StageRun) -> Clock:
    """`verify --retrain` says what time ran out on before, and then time does not count."""
    if earlier := os.environ.get(CUT_VARIABLE):
        return Clock(None, json.loads(earlier).get(stage.record.step.name, []))
    return Clock(stage.params.time_limit)


class _Reporter(Watcher):
    def __init__(self, stage: StageRun, bars: Bars) -> None:
        self._stage, self._bars = stage, bars
        self._title = "models" if under_adame_run() else f"{stage.record.step.name}: models"
        self._queued = self._done = 0
        self.results: dict[str, Result] = {}

    def queued(self, jobs: Sequence[Job]) -> None:
        self._queued += len(jobs)
        self._bars.show(self._title, self._done, self._queued)

    def stepped(self, job: Job, done: int, total: int) -> None:
        self._bars.show(job.name, done, total)

    def finished(self, job: Job, result: Result) -> None:
        self._done += 1
        self._bars.remove(job.name)
        self._bars.show(self._title, self._done, self._queued)
        if job.key in self.results:
            return
        self.results[job.key] = result
        if not result.reused:
            detail(f"Trained {job.name} in {result.trained.seconds:.1f} s")
        if self._stage.record.stage != TUNE:  # its models are too many for a curve each
            log_job(self._stage.run, job.name, result)
        self._stage.tracker.flush()
