"""Turns plans into trained members, on the examples that one replicate may see."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.core.ensemble import centre
from adame.core.mixtures import Mixtures
from adame.core.objective import GroupRisk
from adame.data.inputs import Inputs
from adame.data.splits.partition import Partition
from adame.data.splits.strata import codes
from adame.errors import TimeUpError
from adame.jobs.job import Job, Result, Trained
from adame.jobs.queue import JobQueue, KeptResult, MemoryQueue
from adame.learners.base import Labels, Learner, Task, Values
from adame.learners.tabular.conditioned import DomainColumn
from adame.methods.members import (
    AsDomain,
    Member,
    MemberPlan,
    View,
    WithoutDomain,
    mean_scores,
    viewed,
)
from adame.methods.objective import Objective
from adame.methods.params import ObjectiveParams
from adame.methods.scoring import BatchScores
from adame.provenance.hashing import digest

_HIDDEN, _HIDDEN_IF_KNOWN = 0.25, 0.05
"""The share of a domain-conditioned model's training examples whose domain is hidden."""
_LENIENCE = 0.3  # of a job: the first also pays for imports


@dataclass(frozen=True, eq=False)
class Trainer:
    """Trains members on the examples that one replicate may see."""

    number: int
    inputs: Inputs
    partition: Partition
    queue: JobQueue | MemoryQueue
    objective_params: ObjectiveParams = field(default_factory=ObjectiveParams)
    deadline: float | None = None
    most: int | None = None
    """The most examples that a model of a fold learns from."""
    prefix: str = ""
    """Tells its jobs' names from those of another fit in the same stage."""

    @cached_property
    def objective(self) -> Objective:
        rows = self.partition.fit_rows
        return Objective(self.objective_params, self.partition, rows, watch=self.check_time)

    def check_time(self) -> None:
        if self.deadline is not None and time.time() > self.deadline:
            raise TimeUpError("Time ran out.")

    def groups_of(self, rows: Ints) -> GroupRisk:
        """The objective's groups and example weights on `rows`. Costs are left to the decision."""
        params = replace(self.objective_params, costs=None)
        return Objective(params, self.partition, rows).risk(Mixtures())

    def rows_trained(self, fold: int) -> Ints:
        rows = self.partition.rows_trained(fold)
        if self.most is None or len(rows) <= self.most:
            return rows
        return np.sort(np.random.default_rng(fold).permutation(rows)[: self.most])

    @cached_property
    def fit_labels(self) -> Ints:
        return self.partition.labels[self.partition.fit_rows]

    @cached_property
    def fit_domains(self) -> Ints:
        return self.partition.domains[self.partition.fit_rows]

    @property
    def domain_count(self) -> int:
        return len(self.partition.domain_names)

    def seed(self, *purpose: object) -> int:
        return int(digest(self.number, purpose)[:7], 16)

    def task(self, rows: Ints, seed: int, weights: Floats | None = None) -> Task:
        """Learn the classes or values of `rows`, each counting by `weights` times its own."""
        partition, names = self.partition, tuple(self.partition.class_names)
        if partition.weights is not None:
            weights = partition.weights_of(rows) * (1 if weights is None else weights)
            weights /= weights.mean()
        targets, groups = partition.targets[rows], partition.groups
        absolute = self.objective_params.loss == "absolute"
        objective = Labels(targets) if names else Values(targets, absolute, partition.scaling)
        outputs = partition.task.outputs
        task = Task(self.inputs, rows, objective, outputs, seed, weights, class_names=names)
        return task if groups is None else replace(task, groups=codes(groups[rows]))

    def conditioned(self, job: Job) -> Job:
        """`job` with the domain as an input, but for some examples, so that it can do without."""
        domains = self.partition.domains[job.task.rows]
        share = _HIDDEN_IF_KNOWN if self.objective_params.domain_known else _HIDDEN
        hidden = np.random.default_rng(job.task.seed).random(len(domains)) < share
        column = DomainColumn(np.where(hidden, -1, domains), self.domain_count)
        return replace(job, conditioning=column)

    def job(
        self,
        name: str,
        learner: Learner,
        task: Task,
        start: Trained | None = None,
        scored: Ints | None = None,
    ) -> Job:
        """A job that scores the fit examples `scored`, and all evaluated examples."""
        self.check_time()
        rows = self.partition.eval_rows
        rows = rows if scored is None else np.concatenate([scored, rows])
        return Job(self.prefix + name, learner, task, rows, start, deadline=self.deadline)

    def fold_jobs(
        self,
        name: str,
        learner: Learner,
        task: Callable[[Ints, int], Task],
        starts: Sequence[Trained] = (),
    ) -> tuple[Job, ...]:
        """One for each fold, which learns `task(rows, fold)` and scores what it left out."""
        return tuple(
            self.job(
                f"{name}, fold {fold}",
                learner,
                task(self.rows_trained(fold), fold),
                starts[fold] if starts else None,
                self.partition.rows_scored(fold),
            )
            for fold in range(len(starts) or self.partition.seeds)
        )

    def train(self, plans: Sequence[MemberPlan]) -> list[Member]:
        """Run the jobs of all plans as one list, so that a runner can spread them out."""
        jobs = [job for plan in plans for job in plan.jobs]
        results: Iterator[Result | KeptResult] = iter(self.queue.run(self._paced(jobs)))
        return [self._member(plan, [next(results) for _ in plan.jobs]) for plan in plans]

    def score(self, member: Member, rows: Ints) -> Floats:
        """(len(rows), outputs) from all of the member's models, as at prediction time."""
        return BatchScores(self.inputs, self.queue.workspace).of(member, rows)

    def _paced(self, jobs: list[Job]) -> list[Job]:
        """Jobs that run in turn each get a deadline, so that too slow a list fails early."""
        if self.deadline is None or not isinstance(self.queue, MemoryQueue):
            return jobs
        from joblib import effective_n_jobs

        turns = np.arange(len(jobs)) // effective_n_jobs(self.queue.n_jobs)
        shares = (turns + 1 + _LENIENCE) / (turns.max(initial=0) + 1 + _LENIENCE)
        now = time.time()
        deadlines = now + shares * (self.deadline - now)
        return [replace(job, deadline=end) for job, end in zip(jobs, deadlines, strict=True)]

    def _member(self, plan: MemberPlan, results: Sequence[Result | KeptResult]) -> Member:
        models, eval_count = tuple(r.trained for r in results), len(self.partition.eval_rows)
        outputs = self.domain_count if plan.view else plan.jobs[0].task.outputs
        logits = [result.scores for result in results]

        def member(name: str, domain: int | None, view: View | None) -> Member:
            blocks = [viewed(scores, view, outputs) for scores in logits]
            parts = [np.split(block, [len(block) - eval_count]) for block in blocks]
            fit_scores = self._out_of_fold(plan, [fit for fit, _ in parts])
            evaluated = mean_scores([evaluated for _, evaluated in parts], plan.clip)
            return Member(name, models, plan.clip, fit_scores, evaluated, plan.family, domain, view)

        if plan.view or not plan.jobs[0].conditioning:
            return member(plan.name, plan.domain, plan.view)
        names = enumerate(self.partition.domain_names)
        views = tuple(member(f"{plan.name}/{name}", k, AsDomain(k)) for k, name in names)
        return replace(member(plan.name, None, WithoutDomain()), views=views)

    def _out_of_fold(self, plan: MemberPlan, logits: Sequence[Floats]) -> Floats | None:
        """Each fit example's mean score over the jobs that scored it. None if any has none."""
        fit_rows = self.partition.fit_rows
        total = np.zeros((len(fit_rows), logits[0].shape[1]), np.float32)
        votes = np.zeros((len(fit_rows), 1), np.float32)
        for job, scores in zip(plan.jobs, logits, strict=True):
            places = np.searchsorted(fit_rows, job.score_rows[: len(scores)])
            total[places] += centre(np.asarray(scores), plan.clip)
            votes[places] += 1
        return total / votes if votes.all() else None
