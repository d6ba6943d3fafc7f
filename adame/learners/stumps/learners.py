"""The paper's baselines on decision stumps, over small pixels, word counts or columns."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from adame.arrays import Floats
from adame.data.inputs import Kind
from adame.learners.base import Fit, Model, Task, Workspace
from adame.settings import setting


@dataclass(frozen=True)
class AdaBoost:
    """SAMME (Zhu et al. 2009) on stumps chosen by Gini impurity, as in scikit-learn."""

    reads: ClassVar[tuple[Kind, ...]] = ("image", "text", "table")

    rounds: int = setting(200, "How many stumps are chosen.", ge=1)

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        """`task.objective` is `Labels`. Stumps are never adapted."""
        from adame.learners.stumps.boosting import adaboost

        if start is not None:
            raise ValueError("AdaBoost cannot adapt a model")
        return adaboost(task, max(1, round(self.rounds * task.effort)), workspace)

    def smoke(self) -> Self:
        return replace(self, rounds=min(self.rounds, 10))


@dataclass(frozen=True)
class MultiBoost:
    """Q-weighted stumps for the worst domain: a reconstruction of Cortes et al. (2021)."""

    reads: ClassVar[tuple[Kind, ...]] = ("image", "text", "table")

    rounds: int = setting(200, "How many stumps are chosen under each gate.", ge=1)

    def fit_gated(self, task: Task, gate: Floats, workspace: Workspace) -> list[Fit]:
        """One model per column of `gate` (m, p); the logits are sum_l gate_l * model_l's scores.

        `task.objective` is `WorstDomain`, whose step is not used.
        """
        from adame.learners.stumps.boosting import multiboost

        return multiboost(task, gate, max(1, round(self.rounds * task.effort)), workspace)

    def smoke(self) -> Self:
        return replace(self, rounds=min(self.rounds, 10))
