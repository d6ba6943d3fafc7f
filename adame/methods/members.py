"""A member is the mean of one model per fold, with its scores computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from adame.arrays import Floats, Ints
from adame.core.ensemble import centre
from adame.data.inputs import Inputs
from adame.data.splits.partition import Partition
from adame.hashing import digest
from adame.jobs.job import Job, Trained
from adame.jobs.queue import JobQueue
from adame.learners.base import Labels, Learner, Task

if TYPE_CHECKING:
    from adame.jobs.memory import MemoryQueue

NO_CLIP = 1e4  # for models whose scores are not weighed against others'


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
    """The domain that it was adapted to."""

    @classmethod
    def unscored(cls, name: str, models: Sequence[Trained], clip: float, outputs: int) -> "Member":
        """A member that is only there to predict."""
        return cls(name, tuple(models), clip, None, np.empty((0, outputs), np.float32))

    def without_scores(self) -> "Member":
        return replace(self, fit_scores=None, eval_scores=self.eval_scores[:0].copy())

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


def mean_scores(logits: Sequence[Floats], clip: float) -> Floats:
    """A member's scores, from the logits of each of its models on the same rows."""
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


@dataclass(frozen=True, eq=False)
class Trainer:
    """Trains members on the rows that one replicate may see."""

    number: int
    inputs: Inputs
    partition: Partition
    queue: "JobQueue | MemoryQueue"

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
        """Learn the classes of `rows`."""
        labels, names = Labels(self.partition.labels[rows]), tuple(self.partition.class_names)
        return Task(self.inputs, rows, labels, len(names), seed, weights, class_names=names)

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
        return Job(name, learner, task, rows, start)

    def train(self, plans: Sequence[MemberPlan]) -> list[Member]:
        """Run the jobs of all plans as one list, so that a runner can spread them out."""
        results = iter(self.queue.run([job for plan in plans for job in plan.jobs]))
        members = []
        for plan in plans:
            own = [next(results) for _ in plan.jobs]
            scores = [result.scores for result in own]
            first_evaluated = [len(one) - len(self.partition.eval_rows) for one in scores]
            evaluated = [one[first:] for one, first in zip(scores, first_evaluated, strict=True)]
            members.append(
                Member(
                    plan.name,
                    tuple(result.trained for result in own),
                    plan.clip,
                    self._gather(plan, scores, first_evaluated),
                    mean_scores(evaluated, plan.clip),
                    plan.family,
                    plan.domain,
                )
            )
        return members

    def score(self, member: Member, rows: Ints) -> Floats:
        """(len(rows), outputs) from all of the member's models, as at prediction time."""
        models = (trained.load() for trained in member.models)
        logits = [model.scores(self.inputs, rows, self.queue.workspace) for model in models]
        return mean_scores(logits, member.clip)

    def _gather(self, plan: MemberPlan, scores: list[Floats], counts: list[int]) -> Floats | None:
        fit_rows = self.partition.fit_rows
        total = np.zeros((len(fit_rows), scores[0].shape[1]), np.float32)
        votes = np.zeros((len(fit_rows), 1), np.float32)
        for job, one, count in zip(plan.jobs, scores, counts, strict=True):
            places = np.searchsorted(fit_rows, job.score_rows[:count])
            total[places] += centre(np.asarray(one[:count]), plan.clip)
            votes[places] += 1
        return total / votes if votes.all() else None


def balanced_weights(domains: Ints) -> Floats:
    """(m,) row weights, with mean 1, that give each domain present an equal share."""
    _, index, counts = np.unique(domains, return_inverse=True, return_counts=True)
    weights: Floats = len(domains) / (len(counts) * counts[index])
    return weights
