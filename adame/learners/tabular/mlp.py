"""A network for tables."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

from adame.data.inputs import Kind
from adame.learners.base import Fit, Task, Workspace
from adame.recipes.settings import setting


@dataclass(frozen=True)
class Mlp:
    """A multilayer perceptron with averaged weights, on piecewise-linear encodings of numbers
    (Gorishniy, Rubachev and Babenko 2022). Effort scales the steps."""

    reads: ClassVar[tuple[Kind, ...]] = ("table",)

    kind: Literal["mlp"] = setting("mlp", "A network on a table's columns.")
    width: int = setting(128, "The units in each hidden layer.", ge=1)
    depth: int = setting(2, "How many hidden layers there are.", ge=1)
    bins: int = setting(8, "The most quantile ranges that encode a column of numbers.", ge=1)
    steps: int = setting(
        2400,
        "The most batches for up to 5,000 rows; more rows get more, by the square root. "
        "Training ends sooner once it stops helping rows that are left out.",
        ge=1,
    )
    adapt_steps: int = setting(200, "The same for an adapted model.", ge=1)
    batch_size: int = setting(256, "The rows in a batch.", ge=1)
    learning_rate: float = setting(0.005, "AdamW's step size.", gt=0)
    weight_decay: float = setting(0.2, "AdamW's weight decay.", ge=0)
    dropout: float = setting(0.25, "The share of hidden units dropped in training.", ge=0, lt=1)
    max_categories: int = setting(
        100, "How many of a text column's most common values get a feature.", ge=1
    )

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        from adame.learners.tabular.mlp_model import train_mlp

        return train_mlp(self, task, workspace, start)

    def smoke(self) -> Self:
        return replace(self, steps=min(self.steps, 40), adapt_steps=min(self.adapt_steps, 10))
