"""A member is the mean of one model per fold, with its scores computed once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from adame.arrays import Floats, Ints
from adame.core.ensemble import centre
from adame.core.mixtures import Mixtures
from adame.core.objective import GroupRisk
from adame.data.inputs import Inputs
from adame.data.splits.partition import Partition
from adame.data.splits.strata import codes
from adame.hashing import digest
from adame.jobs.job import Job, Trained
from adame.jobs.queue import JobQueue, MemoryQueue
from adame.learners.base import Labels, Learner, Task, Values
from adame.learners.tabular.told import Told
from adame.methods.aim import Aim
from adame.methods.params import AimParams
from adame.methods.scoring import BatchScores

NO_CLIP = 1e4  # for models whose scores are not weighed against others'
_UNTOLD, _UNTOLD_IF_KNOWN = 0.25, 0.05


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    models: tuple[Trained, ...]
    clip: float
    fit_scores: Floats | None
    """(fit rows, outputs) from the models that the scheme lets score each row, if it has any."""
    eval_scores: Floats
    """(evaluated rows, outputs)"""
    family: str | None = None
    domain: int | None = None
    """The domain that it was adapted to, or is asked as."""
    view: int | None = None
    """Of models that are told the domain: 0 asks them with none, k + 1 as domain k, -1 for Q."""
    views: tuple["Member", ...] = ()
    """With `view` 0, the same models asked as each domain."""

    def __repr__(self) -> str:
        return f"<Member {self.name} of {len(self.models)} models>"

    @classmethod
    def unscored(cls, name: str, models: Sequence[Trained], clip: float, outputs: int) -> "Member":
        """A member that is only there to predict."""
        return cls(name, tuple(models), clip, None, np.empty((0, outputs), np.float32))

    def without_scores(self) -> "Member":
        return replace(self, fit_scores=None, eval_scores=self.eval_scores[:0].copy(), views=())

    def scores(self, logits: Sequence[Floats]) -> Floats:
        """From the logits of each of its models on the same rows."""
        return _mean_scores([_viewed(one, self.view, self.outputs) for one in logits], self.clip)

    @property
    def outputs(self) -> int:
        return int(self.eval_scores.shape[1])

    @property
    def capacity(self) -> float:
        return float(np.mean([model.capacity for model in self.models]))

    @property
    def flops(self) -> float:
        return sum(model.flops for model in self.models)

    @property
    def held_out(self) -> Floats:
        """`fit_scores`, of a member that has them."""
        if self.fit_scores is None:
            raise ValueError(f"{self.name} was trained on every row, and has no held-out scores")
        return self.fit_scores


def _viewed(logits: Floats, view: int | None, outputs: int) -> Floats:
    return logits if view is None else logits[:, view * outputs :][:, :outputs]


def _mean_scores(logits: Sequence[Floats], clip: float) -> Floats:
    total = np.zeros(logits[0].shape, np.float32)
    for one in logits:
        total += centre(np.asarray(one), clip)
    return total / np.float32(len(logits))


@dataclass(frozen=True)
class MemberPlan:
    """A member still to be trained. Each job scores its share of fit rows, then evaluated rows."""

    name: str
    jobs: tuple[Job, ...]
    clip: float = NO_CLIP
    family: str | None = None
    domain: int | None = None
    as_q: bool = False
    """The member is the last p scores of a trunk."""


@dataclass(frozen=True, eq=False)
class Trainer:
    """Trains members on the rows that one replicate may see."""

    number: int
    inputs: Inputs
    partition: Partition
    queue: "JobQueue | MemoryQueue"
    aim_params: AimParams = field(default_factory=AimParams)
    deadline: float | None = None
    most: int | None = None
    """The most rows that a model of a fold learns from."""
    prefix: str = ""
    """Tells its jobs' names from those of another fit in the same stage."""

    @cached_property
    def aim(self) -> Aim:
        return Aim(self.aim_params, self.partition, self.partition.fit_rows)

    def groups_of(self, rows: Ints) -> GroupRisk:
        """The objective's groups and row weights on `rows`. Costs are left to the decision."""
        return Aim(replace(self.aim_params, costs=None), self.partition, rows).risk(Mixtures())

    def rows_trained(self, fold: int) -> Ints:
        rows = self.partition.rows_trained(fold)
        if self.most is None:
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
        absolute = self.aim.loss == "absolute"
        objective = Labels(targets) if names else Values(targets, absolute, partition.scaling)
        task = Task(self.inputs, rows, objective, len(names) or 1, seed, weights, class_names=names)
        return task if groups is None else replace(task, groups=codes(groups[rows]))

    def told(self, job: Job) -> Job:
        """`job` with the domain as an input, but for some rows, which teach it to do without."""
        domains = self.partition.domains[job.task.rows]
        share = _UNTOLD_IF_KNOWN if self.aim_params.domain_known else _UNTOLD
        untold = np.random.default_rng(job.task.seed).random(len(domains)) < share
        return replace(job, told=Told(np.where(untold, -1, domains), self.domain_count))

    def job(
        self,
        name: str,
        learner: Learner,
        task: Task,
        start: Trained | None = None,
        scored: Ints | None = None,
    ) -> Job:
        """A job that scores the fit rows `scored`, and all evaluated rows."""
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
        """One for each fold, which learns `task(its rows, fold)` and scores those it left out."""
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
        results = iter(self.queue.run([job for plan in plans for job in plan.jobs]))
        return [self._member(plan, [next(results) for _ in plan.jobs]) for plan in plans]

    def score(self, member: Member, rows: Ints) -> Floats:
        """(len(rows), outputs) from all of the member's models, as at prediction time."""
        return BatchScores(self.inputs, self.queue.workspace).of(member, rows)

    def _member(self, plan: MemberPlan, results: Sequence[Any]) -> Member:
        scores, models = [one.scores for one in results], tuple(one.trained for one in results)
        counts = [len(one) - len(self.partition.eval_rows) for one in scores]

        def asked(name: str, domain: int | None, view: int | None) -> Member:
            outputs = self.domain_count if plan.as_q else plan.jobs[0].task.outputs
            own = [_viewed(one, view, outputs) for one in scores]
            evaluated = _mean_scores(
                [one[n:] for one, n in zip(own, counts, strict=True)], plan.clip
            )
            fitted = self._gather(plan, own, counts)
            return Member(name, models, plan.clip, fitted, evaluated, plan.family, domain, view)

        if plan.as_q or not plan.jobs[0].told:
            return asked(plan.name, plan.domain, -1 if plan.as_q else None)
        names = enumerate(self.partition.domain_names)
        views = tuple(asked(f"{plan.name}/{name}", index, index + 1) for index, name in names)
        return replace(asked(plan.name, None, 0), views=views)

    def _gather(self, plan: MemberPlan, scores: list[Floats], counts: list[int]) -> Floats | None:
        fit_rows = self.partition.fit_rows
        total = np.zeros((len(fit_rows), scores[0].shape[1]), np.float32)
        votes = np.zeros((len(fit_rows), 1), np.float32)
        for job, one, count in zip(plan.jobs, scores, counts, strict=True):
            places = np.searchsorted(fit_rows, job.score_rows[:count])
            total[places] += centre(np.asarray(one[:count]), plan.clip)
            votes[places] += 1
        return total / votes if votes.all() else None
