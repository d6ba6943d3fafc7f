"""A member is the mean of one model per fold, with its scores computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from adame.core.arrays import Floats
from adame.core.ensemble import centre
from adame.jobs.job import Job, Trained

NO_CLIP = 1e4  # for models whose scores are not weighed against others'
BUILT_IN_NETWORK = "built-in-network"
"""The family of a network that a method trained because no family of the pool is one."""


@dataclass(frozen=True)
class WithoutDomain:
    """The scores that a domain-conditioned model gives when it is given no domain."""

    block = 0


@dataclass(frozen=True)
class AsDomain:
    """The scores that a domain-conditioned model gives for this domain."""

    domain: int

    @property
    def block(self) -> int:
        return 1 + self.domain


@dataclass(frozen=True)
class DomainScores:
    """A trunk's scores of the domains themselves, which make it Q."""

    block = -1


View: TypeAlias = WithoutDomain | AsDomain | DomainScores
"""Which of a domain-conditioned model's blocks of scores a member takes."""


def view_of_block(block: int | None) -> View | None:
    """Files store a view as the index of its block."""
    if block is None:
        return None
    if block == DomainScores.block:
        return DomainScores()
    return WithoutDomain() if block == WithoutDomain.block else AsDomain(block - 1)


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    models: tuple[Trained, ...]
    clip: float
    fit_scores: Floats | None
    """(fit rows, outputs) from the models that may score each example, if it has any."""
    eval_scores: Floats
    """(evaluated rows, outputs)"""
    family: str | None = None
    domain: int | None = None
    """The domain that it was adapted to, or is asked as."""
    view: View | None = None
    """None for ordinary models, which give a single block of scores."""
    views: tuple["Member", ...] = ()
    """If the view is `WithoutDomain`, the same models as each domain."""
    refitted: bool = False
    """Its one model learnt all training examples, but its `fit_scores` are still out-of-fold."""
    owner: str = ""
    """The row that trained it, if that row has params of its own."""

    def __repr__(self) -> str:
        return f"<Member {self.name} of {len(self.models)} models>"

    @classmethod
    def unscored(cls, name: str, models: Sequence[Trained], clip: float, outputs: int) -> "Member":
        """A member that is only there to predict."""
        return cls(name, tuple(models), clip, None, np.empty((0, outputs), np.float32))

    def without_scores(self) -> "Member":
        return replace(self, fit_scores=None, eval_scores=self.eval_scores[:0].copy(), views=())

    def scores(self, logits: Sequence[Floats]) -> Floats:
        """From the logits of each of its models on the same examples."""
        return mean_scores([viewed(each, self.view, self.outputs) for each in logits], self.clip)

    @property
    def stored_name(self) -> str:
        """Tells a refitted member, or one row's, from the pool's member of the same name."""
        name = f"{self.name} (refitted)" if self.refitted else self.name
        return f"{name} (of {self.owner})" if self.owner else name

    @property
    def block(self) -> int:
        """Where its scores lie among those of its models, in units of `outputs` columns."""
        return self.view.block if self.view else 0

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


def viewed(logits: Floats, view: View | None, outputs: int) -> Floats:
    return logits if view is None else logits[:, view.block * outputs :][:, :outputs]


def mean_scores(logits: Sequence[Floats], clip: float) -> Floats:
    total = np.zeros(logits[0].shape, np.float32)
    for model_logits in logits:
        total += centre(np.asarray(model_logits), clip)
    return total / np.float32(len(logits))


@dataclass(frozen=True)
class MemberPlan:
    """A member still to be trained. Each job scores its fold, then the evaluated examples."""

    name: str
    jobs: tuple[Job, ...]
    clip: float = NO_CLIP
    family: str | None = None
    domain: int | None = None
    view: DomainScores | None = None
    """For Q, if its job trains a trunk."""
