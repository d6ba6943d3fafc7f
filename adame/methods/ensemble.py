"""Every method's answer has one shape: members, weights and perhaps a gate (Eq. 1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from adame.arrays import Floats
from adame.core.ensemble import combine
from adame.core.gate import GateHead
from adame.jobs.job import Trained
from adame.methods.members import Member


@dataclass(frozen=True, eq=False)
class Gate:
    """Q or the distilled gate: a member that scores domains, and a head on its logits."""

    member: Member
    head: GateHead

    @property
    def fit_logits(self) -> Floats:
        return self.head.apply(self.member.held_out)

    def weights(self, scores: Floats) -> Floats:
        """(n, p) probabilities, from the member's scores."""
        weights: Floats = softmax(self.head.apply(scores), axis=1)
        return weights

    def then(self, head: GateHead) -> "Gate":
        """This gate with `head` applied to its logits."""
        origin = np.zeros((1, len(head.bias)))
        bias = head.apply(self.head.apply(origin))[0]
        return Gate(self.member, GateHead(head.weight @ self.head.weight, bias))


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: tuple[Member, ...]
    """All that it was chosen from, those with no weight too."""
    alpha: Floats
    """(gates, members), with one row when there is no gate."""
    gate: Gate | None = None
    flops: float = 0.0
    """The cost of all training that the method needed, for members that it dropped too."""

    @classmethod
    def of(cls, member: Member, *needed: Member) -> "Ensemble":
        """One member alone, which was made from the members `needed`."""
        return cls((member,), np.ones((1, 1)), None, training_flops([member, *needed]))

    @property
    def active(self) -> list[int]:
        return [int(index) for index in np.flatnonzero(self.alpha.any(axis=0))]

    @property
    def used(self) -> list[Member]:
        """The members that a prediction can need, with the gate's last."""
        members = [self.members[index] for index in self.active]
        return [*members, self.gate.member] if self.gate else members

    @property
    def networks(self) -> int:
        return sum(len(member.models) for member in self.used)

    def logits(self, score: Callable[[Member], Floats]) -> Floats:
        """(n, classes), given each member's scores on the same n rows."""
        active = self.active or [0]  # an empty ensemble still has a shape
        scores = np.stack([score(self.members[index]) for index in active])
        gate = self.gate.weights(score(self.gate.member)) if self.gate else None
        weights = np.ones((scores.shape[1], 1)) if gate is None else gate
        return combine(scores, weights, self.alpha[:, active])

    def eval_logits(self) -> Floats:
        return self.logits(lambda member: member.eval_scores)

    def fit_logits(self) -> Floats | None:
        """None if a member was trained on every row."""
        if any(member.fit_scores is None for member in self.members):
            return None
        return self.logits(lambda member: member.held_out)


def training_flops(members: Sequence[Member]) -> float:
    """The cost of training these members, counting a model that two share once."""
    models: dict[str, Trained] = {m.key: m for member in members for m in member.models}
    return sum(model.flops for model in models.values())
