"""Deep feature reweighting (Kirichenko et al. 2023): a new last layer on a trained model."""

from dataclasses import dataclass
from typing import ClassVar, Self

from adame.data.inputs import Kind
from adame.learners.base import Fit, Model, Task, Workspace
from adame.settings import setting


@dataclass(frozen=True)
class LastLayer:
    """Logistic regression on `start.features`. The task's weights do the balancing."""

    reads: ClassVar[tuple[Kind, ...]] = ("image", "text", "table")

    penalty: float = setting(0.1, "L2 penalty, for features whose rows have length 1.", gt=0)

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        """`start` is any learner's model. Given one of this learner's, its layer is adapted."""
        from adame.learners.heads.last_layer_model import BaseFeatures, LastLayerModel

        if start is None:
            raise ValueError("LastLayer needs a trained model as `start`")
        if isinstance(start, LastLayerModel):
            return start.adapt(task, workspace, self.penalty)
        features = BaseFeatures.fit(start, task, workspace)
        return LastLayerModel.train(features, task, workspace, self.penalty)

    def smoke(self) -> Self:
        return self
