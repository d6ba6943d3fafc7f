"""Every method's answer has one shape: members, weights and perhaps a gate (Eq. 1)."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.special import softmax

from adame.core.arrays import Floats, Ints
from adame.core.decision import Rule
from adame.core.ensemble import combine
from adame.core.gate import GateHead
from adame.core.tasks import Answers
from adame.data.splits.partition import Partition
from adame.jobs.job import Trained
from adame.learners.costs import FEATURES, PASS, WHOLE
from adame.methods.members import Member

Score: TypeAlias = Callable[[Member], Floats]
"""Gives any member's scores on the same n examples."""

_READING = 1e5  # an input, in the units of `adame.learners.costs`
_USUAL_ASKS = 2  # of a domain-conditioned model that has a stand-in
TINY = 1e-30  # so that no weight at all is no division by zero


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

    def unscored(self) -> "Gate":
        return Gate(self.member.without_scores(), self.head)

    def then(self, head: GateHead) -> "Gate":
        """This gate with `head` applied to its logits."""
        origin = np.zeros((1, len(head.bias)))
        bias = head.apply(self.head.apply(origin))[0]
        return Gate(self.member, GateHead(head.weight @ self.head.weight, bias))


@dataclass(frozen=True, eq=False)
class Fallback:
    """Overrules the gate for an input that is like no domain.

    No fit makes one. It is applied so that a model which was stored with one predicts as it did.
    """

    centres: Floats
    """(p, p) the mean of the gate's scores on each domain."""
    radii: Floats
    """(p,) the squared distance from its centre within which a domain's examples lie."""
    weights: dict[str, float]
    """Of the all-domain members that answer for a stranger, by name."""

    def strangeness(self, scores: Floats) -> Floats:
        """(n,) 0 within some domain's radius, rising to 1 at twice every radius."""
        distances = np.stack([((scores - centre) ** 2).sum(1) for centre in self.centres], 1)
        strange: Floats = ((distances / self.radii).min(axis=1) - 1).clip(0, 1)
        return strange


@dataclass(frozen=True, eq=False)
class StandIns:
    """Spares asking a domain-conditioned model as the domains that the gate finds unlikely.

    Their weight goes to the same model asked with no domain, which has learnt their average. If
    they are unlikely even together, it goes to the likely domains instead. So a model is asked
    once where the gate is sure, and a few times at most, however many domains there are.
    """

    names: dict[str, str]
    """For each member that may be spared, the member that answers in its place."""
    unlikely: float
    likely: float

    def ramp(self, shares: Floats) -> Floats:
        """0 for an unlikely share of the gate and 1 for a likely one, with no jump between."""
        return ((shares - self.unlikely) / (self.likely - self.unlikely)).clip(0, 1)


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: tuple[Member, ...]
    """All that it was chosen from, those with no weight too."""
    alpha: Floats
    """(gates, members), with one row when there is no gate."""
    gate: Gate | None = None
    flops: float = 0.0
    """The cost of all training that the method needed, for members that it dropped too."""
    rule: Rule = field(default_factory=Rule)
    domain_known: bool = False
    """An example's domain, where it is given, takes the gate's place."""
    halves: tuple["Ensemble", ...] = ()
    """The same method fitted again, the i-th without the folds that leave the remainder i."""
    fallback: Fallback | None = None
    reweighted: bool = False
    """Its members were trained with the objective's weights, so the rule needs no offsets."""
    stand_ins: StandIns | None = None

    @classmethod
    def of(cls, member: Member, *needed: Member) -> "Ensemble":
        """One member alone, which was made from the members `needed`."""
        return cls((member,), np.ones((1, 1)), None, training_flops([member, *needed]))

    @property
    def weights(self) -> Floats:
        """(gates + 1, members) `alpha`, and below it the fallback's weights."""
        last = self.fallback.weights if self.fallback else {}
        return np.vstack([self.alpha, [last.get(member.name, 0.0) for member in self.members]])

    @property
    def active(self) -> list[int]:
        """The members that have weight, and those that stand in for them."""
        weighted = np.flatnonzero(self.weights.any(axis=0)).tolist()
        return sorted({*weighted, *self.spared})

    @cached_property
    def spared(self) -> dict[int, list[int]]:
        """For each stand-in that is needed, the members with weight that it may answer for."""
        names = self.stand_ins.names if self.stand_ins else {}
        places = {member.name: index for index, member in enumerate(self.members)}
        spared: dict[int, list[int]] = {}
        for index in np.flatnonzero(self.alpha.any(axis=0)).tolist():
            if stand_in := names.get(self.members[index].name):
                spared.setdefault(places[stand_in], []).append(index)
        return spared

    @property
    def used(self) -> list[Member]:
        """The members that a prediction can need, with the gate's last."""
        members = [self.members[index] for index in self.active]
        return [*members, self.gate.member] if self.gate else members

    @property
    def networks(self) -> int:
        return len({model.key for member in self.used for model in member.models})

    @property
    def prediction_cost(self) -> float:
        """The counted arithmetic of answering one input. Work that models share counts once."""
        shared: dict[object, float] = {}
        asks = Counter(model.key for member in self.used for model in member.models)
        for member in self.used:
            parent = member.name if member.domain is None else member.family
            for fold, model in enumerate(member.models):
                most = _USUAL_ASKS if self.stand_ins or self.domain_known else asks[model.key]
                origin = parent, member.refitted, fold
                payers = {PASS: model.key, WHOLE: model.key, FEATURES: origin}
                for part, cost in model.costs.items():
                    times = min(asks[model.key], most) if part == PASS else 1
                    shared[part, payers.get(part)] = cost * times
        return _READING + sum(shared.values())

    @property
    def negligible(self) -> float:
        """Members with at most this weight on an example move no probability by more than 1e-6."""
        reach = sum(member.clip for member in self.members)
        return 2e-6 / reach if self.rule.scaling is None else 0.0

    @cached_property
    def conditioned_members(self) -> list[list[int]]:
        """For each set of models that read the domain as a column, its active members."""
        groups: dict[str, list[int]] = {}
        for index in self.active:
            member = self.members[index]
            if member.view is not None and member.models[0].load().format == "told":
                groups.setdefault(member.models[0].key, []).append(index)
        return list(groups.values())

    def pruned(self) -> "Ensemble":
        """With only the members that have weight. An empty one keeps its first, for its shape."""
        active = self.active or [0]
        members = tuple(self.members[index] for index in active)
        return replace(self, members=members, alpha=self.alpha[:, active])

    def unscored(self) -> "Ensemble":
        """With only what predicting needs. A member with no weight keeps its name alone."""
        active = self.active or [0]
        members = tuple(
            replace(member.without_scores(), models=member.models if index in active else ())
            for index, member in enumerate(self.members)
        )
        return replace(self, members=members, gate=self.gate and self.gate.unscored(), halves=())

    def of_members(self, change: Callable[[Member], Member]) -> "Ensemble":
        """The same weights on other members."""
        gate = self.gate and Gate(change(self.gate.member), self.gate.head)
        return replace(self, members=tuple(map(change, self.members)), gate=gate, halves=())

    def run(self, score: Score, domains: Ints | None = None) -> tuple[Floats, Floats]:
        """The logits (n, classes) and the gate (n, gates). `domains` (n,) has -1 for unknown."""
        gate, mixing = self.gated(score, domains)
        weights = self.member_weights(mixing)
        needed = np.flatnonzero(weights.any(axis=0)).tolist() or self.active[:1] or [0]
        scores = [score(self.members[index]) for index in needed]
        repeats = 1 if self.gate else len(scores[0])
        gate, weights = (np.repeat(array, repeats, 0) for array in (gate, weights[:, needed]))
        return combine(scores, weights, np.eye(len(needed))), gate

    def member_weights(self, mixing: Floats) -> Floats:
        """(n, members) each member's weight on each example, given `mixing` from `gated`."""
        weights: Floats = (self.weights.T @ mixing.T).T  # so that each member's lie side by side
        for stand_in, spared in self.spared.items():
            assert self.stand_ins
            whole = weights[:, spared]
            kept = whole * self.stand_ins.ramp(whole / self.alpha[:, spared].max(axis=0))
            total, staying = whole.sum(axis=1), kept.sum(axis=1)
            moved = (total - staying) * self.stand_ins.ramp(1 - staying / (total + TINY))
            weights[:, spared] = kept * ((total - moved) / (staying + TINY))[:, None]
            weights[:, stand_in] += moved
        return weights

    def gated(self, score: Score, domains: Ints | None = None) -> tuple[Floats, Floats]:
        """The gate, and each example's shares of `weights`. With no gate, all share one row."""
        if self.gate is None:
            return np.ones((1, 1)), np.eye(1, 2)
        gate = self.gate.weights(scores := score(self.gate.member))
        strange = self.fallback.strangeness(scores) if self.fallback else np.zeros(len(gate))
        if self.domain_known and domains is not None:
            known = domains >= 0
            gate[known], strange[known] = np.eye(gate.shape[1])[domains[known]], 0
        return gate, np.c_[gate * (1 - strange[:, None]), strange]

    def answer(self, score: Score, domains: Ints | None = None) -> Answers:
        return self.rule.answer(*self.run(score, domains))

    def held_out(self, partition: Partition) -> Answers | None:
        """The out-of-fold answers on the examples that fit the weights, if there are any."""
        fits, rows = self.halves or (self,), partition.fit_rows
        if partition.scheme == "train" or any(m.fit_scores is None for m in fits[0].used):
            return None
        domains, sides = partition.domains[rows], partition.folds[rows] % len(fits)

        def answered(side: int) -> Answers:
            on_side = sides == side
            return fits[side].answer(lambda member: member.held_out[on_side], domains[on_side])

        each = [answered(side) for side in np.unique(sides)]
        order = np.argsort(np.argsort(sides, kind="stable"))
        predicted = np.concatenate([answers.predicted for answers in each])[order]
        chances = np.concatenate([answers.probabilities for answers in each])[order]
        no_gate = chances[:, :0]  # the fits need not share one
        return replace(each[0], predicted=predicted, probabilities=chances, gate=no_gate)

    def logits(self, score: Score) -> Floats:
        return self.run(score)[0]

    def eval_logits(self) -> Floats:
        return self.logits(lambda member: member.eval_scores)


def training_flops(members: Sequence[Member]) -> float:
    """The cost of training these members, counting a model that two share once."""
    models: dict[str, Trained] = {m.key: m for member in members for m in member.models}
    return sum(model.flops for model in models.values())
