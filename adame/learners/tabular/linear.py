"""Logistic regression on a table's columns."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from adame.data.inputs import Kind
from adame.learners.base import Fit, Model, Task, Workspace
from adame.learners.type_checks import require_start
from adame.settings import setting


@dataclass(frozen=True)
class Linear:
    """Logistic regression on standardised numbers, empty-cell indicators and categories."""

    reads: ClassVar[tuple[Kind, ...]] = ("table",)

    kind: Literal["linear"] = setting("linear", "Logistic regression on a table's columns.")
    penalty: float = setting(20.0, "L2 penalty on the weights, against the summed loss.", gt=0)
    adapt_penalty: float = setting(
        100.0,
        "L2 penalty on an adapted model's distance from the one that it starts at. "
        "It is lowered where cross-validation on the model's rows clearly calls for that.",
        gt=0,
    )
    max_categories: int = setting(
        10_000, "How many of a text column's most common values get a feature.", ge=1
    )

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        from adame.learners.heads.adapt_penalty import loosened_penalty
        from adame.learners.tabular.table_features import TableFeatures, TableModel

        if start is not None:
            parent = require_start(start, TableModel)
            seen = parent.features(task.inputs, task.rows, workspace)
            penalty = loosened_penalty(seen, task, parent.head, self.adapt_penalty)
            return parent.adapt(task, workspace, penalty)
        features = TableFeatures.fit(task.inputs, task.rows, self.max_categories)
        return TableModel.train(features, task, workspace, self.penalty)

    def smoke(self) -> Self:
        return self
