"""Finds a replicate's jobs by running the real methods on a sample, with made-up scores.

So a new method needs nothing added here, and the list cannot drift from what a run trains.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from adame.arrays import Floats, Ints
from adame.experiment.params.sections import Params
from adame.experiment.planning.sample import Sample
from adame.jobs.job import Job, Result, Trained
from adame.jobs.queue import JobQueue, Watcher
from adame.learners.neural.networks import Attention, Cnn, Encoder, Timm
from adame.learners.neural.training.params import Training
from adame.learners.neural.training.schedule import plan_phases
from adame.methods.context import Context
from adame.methods.members import Member, MemberPlan, Trainer
from adame.methods.registry import resolve
from adame.methods.weak_learner import WeakLearner

Clock: TypeAlias = Callable[[], float]
Network: TypeAlias = Cnn | Timm | Attention | Encoder


@dataclass(frozen=True, eq=False)
class Planned:
    """A job on the sample, with the sizes that it will have on the whole data."""

    stage: str
    job: Job
    rows: int
    scored: int
    optional: bool
    """Whether it runs depends on results that do not exist yet."""
    training: Training | None = None
    """None, and no steps, unless the learner is a network."""
    batch: int = 0
    head_steps: int = 0
    full_steps: int = 0


@dataclass
class Rehearsal:
    jobs: dict[str, Planned] = field(default_factory=dict)
    """By key, in the order in which they run."""
    members: list[tuple[str, Member]] = field(default_factory=list)
    """Each with the stage that stores it."""
    rescored: list[tuple[str, str, int]] = field(default_factory=list)
    """Scoring outside any job: the stage, the model's key and the rows."""
    seconds: dict[str, float] = field(default_factory=dict)
    """By stage, the arithmetic on the sample's scores."""


def rehearse(params: Params, sample: Sample, scratch: Path, clock: Clock) -> Rehearsal:
    runner = _Pretender(sample, Rehearsal())
    queue = JobQueue(scratch, runner)
    trainer = _Trainer(params.replicates[0], sample.examples.inputs, sample.partition, queue)

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        runner.stage, began = name, clock()
        yield
        runner.found.seconds[name] = clock() - began

    # Made-up scores cannot tell how often boosting will call the weak learner, so it is called
    # afterwards, as often as it may be, and for the largest domain.
    boost = replace(params.boost, weak_learner=replace(params.boost.weak_learner, calls=0))
    finetune = replace(params.finetune, contend=None)
    context = Context(trainer, replace(params.fit, finetune=finetune, boost=boost))
    contest = params.finetune.contend is not None and len(params.finetune.families) > 1
    runner.optional = lambda job: contest and job.start is not None
    for name, part in {"finetune": "pool", "train_q": "q", "distill": "gate"}.items():
        with stage(name):
            getattr(context, part)
        runner.optional = _never
    with stage("boost"):
        for name, method in resolve(params.methods, sample.partition.domain_names).items():
            runner.optional = _always if name == "erm-ensemble" else _never
            context.fit(method)
        if resolve(["adame"], ())["adame"] in context.fitted and params.boost.rounds:
            runner.optional = _always
            rows = sample.partition.fit_rows
            largest = int(np.bincount(trainer.fit_domains, sample.stands_for[rows]).argmax())
            context.params = params.fit
            weak_learner = WeakLearner(context)
            for attempt in range(params.boost.weak_learner.calls):
                weak_learner.propose(largest, attempt)
    return runner.found


def _always(job: Job) -> bool:
    return True


def _never(job: Job) -> bool:
    return False


@dataclass
class _Pretender:
    """A runner that notes each job, and answers it with scores that are often right."""

    sample: Sample
    found: Rehearsal
    stage: str = ""
    optional: Callable[[Job], bool] = field(default_factory=lambda: _never)

    def run(
        self, jobs: Sequence[Job], cache: Path, watcher: Watcher
    ) -> Iterator[tuple[int, Result]]:
        for index, job in enumerate(jobs):
            known = self.found.jobs.get(job.key)
            if known is None or (known.optional and not self.optional(job)):
                self.found.jobs[job.key] = self._plan(job)
            file = cache / f"{job.key}-{len(job.score_rows)}.npy"
            if not file.exists():
                np.save(file, self.scores(job.key, job.score_rows, job.task.outputs))
            # A costly pool and cheap baselines make `erm-ensemble` add all the models that it may.
            flops = 1.0 if self.stage == "boost" else 1e9
            yield index, Result(Trained(job.key, cache, 1.0, flops, 0.0, (), {}), file, False)

    def scores(self, key: str, rows: Ints, outputs: int) -> Floats:
        partition = self.sample.partition
        truth = partition.domains if self.stage in ("train_q", "distill") else partition.labels
        noise = np.random.default_rng(int(key[:8], 16)).normal(size=(len(rows), outputs))
        shared = np.random.default_rng(outputs).normal(size=(len(truth), outputs))[rows]
        right = truth[rows, None] == np.arange(outputs)
        # Baselines and candidates come from the best family. Let that be a costly one.
        lead = 3 + np.log(outputs) + (self.found.jobs[key].training is not None)
        scores: Floats = (noise + 2 * shared + lead * right).astype(np.float32)
        return scores

    def _plan(self, job: Job) -> Planned:
        task, count = job.task, self.sample.count
        sizes = count(task.rows), count(job.score_rows)
        planned = Planned(self.stage, job, *sizes, self.optional(job))
        if not isinstance(job.learner, Network):
            return planned
        training = job.learner.adapt if job.start else job.learner.train
        batch = max(2, min(training.batch_size or 2, planned.rows))
        phases = plan_phases(training, self.sample.effective_count(task) / batch, task.effort)
        head = sum(phase.steps for phase in phases if phase.last_blocks == 0)
        full = sum(phase.steps for phase in phases) - head
        return replace(planned, training=training, batch=batch, head_steps=head, full_steps=full)


class _Trainer(Trainer):
    @property
    def _pretender(self) -> _Pretender:
        assert isinstance(self.queue.runner, _Pretender)
        return self.queue.runner

    def train(self, plans: Sequence[MemberPlan]) -> list[Member]:
        members, runner = super().train(plans), self._pretender
        runner.found.members += [(runner.stage, member) for member in members]
        return members

    def score(self, member: Member, rows: Ints) -> Floats:
        runner = self._pretender
        count = runner.sample.count(rows)
        runner.found.rescored += [(runner.stage, model.key, count) for model in member.models]
        return runner.scores(member.models[0].key, rows, member.eval_scores.shape[1])
