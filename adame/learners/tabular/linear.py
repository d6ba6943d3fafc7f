"""Logistic regression on a table's columns."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from adame.data.schema import Kind
from adame.learners.base import Fit, Task, Workspace
from adame.learners.heads.model import fit_head
from adame.learners.tabular.table_features import TableFeatures
from adame.recipes.settings import setting


@dataclass(frozen=True)
class Linear:
    """Logistic regression on standardised numbers, missing-value indicators and categories."""

    reads: ClassVar[tuple[Kind, ...]] = ("table",)

    kind: Literal["linear"] = setting("linear", "Logistic regression on a table's columns.")
    penalty: float = setting(20.0, "The L2 penalty, which is added to the sum of the losses.", gt=0)
    loosen: bool = setting(False, "Lower `penalty` where cross-validation clearly calls for that.")
    adapt_penalty: float = setting(
        100.0,
        "The L2 penalty on an expert's distance from the all-domain model. Cross-validation may "
        "lower it.",
        gt=0,
    )
    max_categories: int = setting(
        10_000, "How many of a column's commonest categories are kept.", ge=1
    )

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        if start is not None:
            table, head = start.featuriser, start.head
            return fit_head(table, task, workspace, self.adapt_penalty, head, loosen=True)
        # A category with few rows for each value needs a far lower penalty.
        table = TableFeatures.fit(task, self.max_categories)
        return fit_head(table, task, workspace, self.penalty, loosen=self.loosen)

    def smoke(self) -> Self:
        return self
