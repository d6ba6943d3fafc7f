"""The members in such a pickle, and how they become an ensemble."""

from dataclasses import dataclass
from typing import Any

from adame.arrays import Floats, Ints
from adame.jobs.job import Kept
from adame.learners.base import Workspace
from adame.learners.outside.scikit_model import ScikitModel
from adame.methods import members
from adame.methods.ensemble import Ensemble, Gate
from adame.methods.scoring import BatchScores


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    models: tuple[Any, ...]
    classes: int

    def upgraded(self) -> members.Member:
        seen = list(range(self.classes))
        models = [Kept.of(ScikitModel(model, self.classes, seen)) for model in self.models]
        return members.Member.unscored(self.name, models, members.NO_CLIP, self.classes)


@dataclass(frozen=True, eq=False)
class _Stack:
    """Q was a weighted sum of members."""

    ensemble: Ensemble

    def scores(self, inputs: Any, rows: Ints, workspace: Workspace) -> Floats:
        scores = BatchScores(inputs, workspace)
        return self.ensemble.logits(lambda member: scores.of(member, rows))


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a fitted `AdaMEClassifier`, with what it predicts by today."""
    pool, head = [member.upgraded() for member in state["members_"]], state.pop("gate_head_")
    gate = None
    if behind_q := tuple(member.upgraded() for member in state.pop("q_members_")):
        stack: Any = _Stack(Ensemble(behind_q, state.pop("q_alpha_")))
        q = members.Member.unscored("(Q)", [Kept.of(stack)], members.NO_CLIP, len(head.bias))
        gate = Gate(q, head)
    ensemble = Ensemble(tuple(pool), state["alpha_"], gate)
    return {**state, "members_": pool, "ensemble_": ensemble, "schema_": None, "summary_": None}
