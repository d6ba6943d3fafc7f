"""Logistic regression on a table's columns."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from adame.data.inputs import Kind
from adame.learners.base import Fit, Task, Workspace
from adame.learners.heads.model import fit_head
from adame.settings import setting


@dataclass(frozen=True)
class Linear:
    """Logistic regression on standardised numbers, empty-cell indicators and categories."""

    reads: ClassVar[tuple[Kind, ...]] = ("table",)

    kind: Literal["linear"] = setting("linear", "Logistic regression on a table's columns.")
    penalty: float = setting(20.0, "L2 penalty on the weights, against the summed loss.", gt=0)
    loosen: bool = setting(False, "Lower `penalty` where cross-validation clearly calls for that.")
    adapt_penalty: float = setting(
        100.0,
        "L2 penalty on an adapted model's distance from the one that it starts at. "
        "It is lowered where cross-validation on the model's rows clearly calls for that.",
        gt=0,
    )
    max_categories: int = setting(
        10_000, "How many of a text column's most common values get a feature.", ge=1
    )

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        from adame.learners.heads.solver import loosened_penalty
        from adame.learners.tabular.table_features import TableFeatures

        if start is None:
            table = TableFeatures.fit(task.inputs, task.rows, self.max_categories)
            penalty = self.penalty
            if self.loosen:  # a category with few rows for each value needs far less
                seen = table.transform(task.inputs, task.rows, workspace)
                penalty = loosened_penalty(seen, task, None, penalty)
            return fit_head(table, task, workspace, penalty)
        seen = start.features(task.inputs, task.rows, workspace)
        penalty = loosened_penalty(seen, task, start.head, self.adapt_penalty)
        return fit_head(start.featuriser, task, workspace, penalty, start.head)

    def smoke(self) -> Self:
        return self
