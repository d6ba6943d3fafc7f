"""The paper's baselines on decision stumps, over small pixels, word counts or columns."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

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
