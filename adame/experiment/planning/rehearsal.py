"""Finds a replicate's jobs by running the real methods on a sample, with made-up scores.

So a new method needs nothing added here, and the list cannot drift from what a run trains.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.data.examples import Examples
from adame.data.selection import take
from adame.data.splits.splitting import make_partition
from adame.data.splits.strata import codes, ranks
from adame.evaluation import tuning
from adame.evaluation.curve import learning_curve
from adame.evaluation.judging import judged
from adame.experiment.params import preflight
from adame.experiment.params.sections import Params
from adame.experiment.project.layout import TUNE
from adame.jobs.job import Job, Kept
from adame.learners.neural.training.params import Phase, Training, plan_phases
from adame.methods.boosting import WeakLearner, adame, adanet
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble
from adame.methods.gating import distill, train_q
from adame.methods.params import FitParams
from adame.methods.pool import train_pool, with_usable_families
from adame.methods.refit import needs_refit, refit
from adame.methods.trainer import Trainer
from adame.methods.variants import Variant, variants_of
from adame.provenance.hashing import digest

_ROWS, _LEAST_ROWS = 4000, 20  # of the sample: in all, and in each split, domain and fold


@dataclass(eq=False)
class Planned:
    """A job on the sample, with the sizes that it will have on the whole data."""

    stage: str
    job: Job
    kind: tuple[str, ...]
    """Its learner, then all else that decides what a row costs."""
    rows: int
    optional: bool
    scored: int = 0
    training: Training | None = None
    """A network's, which takes the steps of `phases` on `batch` rows each."""
    phases: Sequence[Phase] = ()
    batch: int = 0

    @property
    def size(self) -> int:
        """The rows that it holds at once."""
        limit = self.training and self.training.micro_batch_size
        return min(limit or self.rows, self.batch or self.rows)


class Rehearsal:
    """A queue that notes each job by its key, and answers with scores that are often right."""

    def __init__(self, examples: Examples, params: Params) -> None:
        preflight.check_kind(params, examples.inputs)
        whole = make_partition(examples, params.split, params.replicates[0])
        preflight.check_names(params, whole.domain_names, whole.class_names)
        cells = codes(whole.splits, whole.domains, whole.folds)
        sizes = np.bincount(cells)
        quotas = np.minimum(sizes, np.maximum(sizes * _ROWS // len(cells), _LEAST_ROWS))
        shuffled = np.random.default_rng(0).permutation(len(cells))
        rows = np.flatnonzero(ranks(cells, shuffled) < quotas[cells])
        self.sample, self.partition = take(examples, rows), cut(whole, rows, len(cells))
        # A job takes cells whole, so its rows stand for an exact number of the whole data's.
        self.stands_for = (sizes / quotas)[cells[rows]]
        self.jobs: dict[str, Planned] = {}
        self.stage, self.optional, self.workspace, self.cache = "", False, None, Path()

    def play(self, params: Params) -> None:
        replicate, objective = params.replicates[0], params.objective_params
        trainer = Trainer(replicate, self.sample.inputs, self.partition, cast(Any, self), objective)
        # Made-up scores cannot tell how often boosting will call the weak learner, so it is called
        # afterwards, as often as it may be, and for the largest domain.
        boost = replace(params.fit.boost, weak_learner=replace(params.boost.weak_learner, calls=0))
        # Nor can they tell which members will pay for their time, so all may be refitted.
        boost = replace(boost, cost_penalty=0, refit=False)
        finetune = replace(params.finetune, contend=None)
        fit = with_usable_families(trainer, replace(params.fit, finetune=finetune, boost=boost))
        self.stage = "finetune"
        pool = train_pool(trainer, fit.finetune)
        self.stage = "train_q"
        q = train_q(trainer, fit.train_q.learner)
        self.stage = "distill"
        gate = q and distill(trainer, pool, q, fit.train_q.learner, fit.distill).gate
        context = Context(trainer, fit, pool, q, gate, warn=lambda _: None)
        domains, regression = self.partition.domain_names, self.partition.task.is_regression
        variants = variants_of(params.entries, domains, regression)
        if params.is_tuned:
            self._play_trials(params, trainer, fit, variants)
        contest = params.finetune.contend is not None and len(params.finetune.families) > 1
        for planned in self.jobs.values():
            is_expert = planned.stage in ("finetune", TUNE) and planned.job.start is not None
            planned.optional = contest and is_expert
        for name, variant in variants.items():
            self.stage, self.optional = "boost", variant.entry.method == "erm-ensemble"
            varied, method = variant.prepared(context)
            judged(varied if variant.entry.params else context, {name: method})
        self.optional = True  # the worst domain may be too small for a curve
        learning_curve(context, Ensemble.of(context.best))
        if needs_refit(trainer, params.boost) and {adame, adanet} & set(context.fitted):
            everything = Ensemble(pool, np.ones((trainer.domain_count, len(pool))), gate)
            refit(everything, trainer, fit, fit.train_q.learner)
        if adame in context.fitted and params.boost.rounds:
            context = replace(context, params=replace(fit, boost=params.boost))
            sizes = np.bincount(trainer.fit_domains, self.stands_for[self.partition.fit_rows])
            for attempt in range(params.boost.weak_learner.calls):
                WeakLearner(context).propose(int(sizes.argmax()), attempt)

    def _play_trials(
        self, params: Params, trainer: Trainer, fit: FitParams, variants: Mapping[str, Variant]
    ) -> None:
        self.stage, by = TUNE, params.tune.by
        examples = None if by == "held-out" else self.sample
        contexts = tuning.trial_contexts(trainer, fit, params.split, by, examples, self.partition)
        list(tuning.run_trials(contexts, variants, params.tune.trials, examples))

    def run(self, jobs: Sequence[Job]) -> Iterator[SimpleNamespace]:
        # A costly pool and cheap baselines make `erm-ensemble` add all the models that it may.
        flops = 1.0 if self.stage == "boost" else 1e9
        for job in jobs:
            planned = self.jobs.setdefault(job.key, self._plan(job))
            planned.optional &= self.optional
            model: Any = SimpleNamespace(scores=partial(self._scores, planned))
            trained = Kept(job.key, Path(), 1.0, flops, 0.0, (), {}, model)
            yield SimpleNamespace(
                trained=trained, scores=self._scores(planned, None, job.score_rows)
            )

    def _scores(
        self, planned: Planned, inputs: object, rows: Ints, workspace: object = None
    ) -> Floats:
        views = 1 + planned.job.conditioning.count if planned.job.conditioning else 1
        planned.scored += views * round(self.stands_for[rows].sum())
        partition, outputs = self.partition, planned.job.task.outputs
        truth = partition.domains if planned.stage in ("train_q", "distill") else partition.labels
        noise = np.random.default_rng(list(planned.job.name.encode())).normal(
            size=(len(rows), outputs)
        )
        shared = np.random.default_rng(outputs).normal(size=(len(truth), outputs))[rows]
        # Baselines and candidates come from the best family. Let that be a costly one.
        lead = 3 + np.log(outputs) + (planned.training is not None)
        right = lead * (truth[rows, None] == np.arange(outputs))
        return np.tile(np.float32(noise + 2 * shared + right), views)

    def _plan(self, job: Job) -> Planned:
        task, real = job.task, job.task.rows[job.task.rows < len(self.sample)]
        stands_for = np.resize(self.stands_for[real], len(task.rows))  # copies repeat them in order
        how = type(task.objective).__name__, task.outputs, task.effort, job.start is None
        learner: object = job.learner
        if self.stage == TUNE:  # Timing each trial's numbers would take as long as the trials.
            learner = [value for value in vars(learner).values() if isinstance(value, str)]
        kind = digest(type(job.learner).__name__, learner), digest(how)
        planned = Planned(self.stage, job, kind, round(stands_for.sum()), self.optional)
        training = getattr(job.learner, "adapt" if job.start else "train", None)
        if isinstance(training, Training):
            planned.training, planned.batch = (
                training,
                max(2, min(training.batch_size or 2, planned.rows)),
            )
            planned.kind = kind[0], str(training.last_blocks)
            # An epoch has 1 / Σ (a row's share)² rows. Rows of one weight split a fixed share.
            weights = np.ones(len(task.rows)) if task.weights is None else task.weights
            shares = np.bincount(alike := codes(weights), weights) / weights.sum()
            epoch = 1 / (shares**2 / np.bincount(alike, stands_for)).sum()
            planned.phases = plan_phases(training, round(epoch, 6) / planned.batch, task.effort)
        return planned


def cut(whole: Any, picks: Ints, count: int) -> Any:
    """A dataclass with each of its arrays of `count` rows cut to `picks`."""
    arrays = {k: v for k, v in vars(whole).items() if isinstance(v, np.ndarray) and len(v) == count}
    return replace(whole, **{name: array[picks] for name, array in arrays.items()})
