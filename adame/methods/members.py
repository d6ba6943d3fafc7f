"""A member is the mean of one model per fold, with its scores computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adame.arrays import Floats
from adame.core.ensemble import centre
from adame.jobs.job import Job, Trained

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
        return mean_scores([viewed(one, self.view, self.outputs) for one in logits], self.clip)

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


def viewed(logits: Floats, view: int | None, outputs: int) -> Floats:
    return logits if view is None else logits[:, view * outputs :][:, :outputs]


def mean_scores(logits: Sequence[Floats], clip: float) -> Floats:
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
