"""The params of the torch network for tables. Reading them imports no torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from adame.data.schema import Kind
from adame.learners.base import Task
from adame.learners.neural.networks import NetworkLearner, Training
from adame.recipes.settings import setting

if TYPE_CHECKING:
    from adame.learners.neural.architecture import Body


@dataclass(frozen=True)
class TableNetwork(NetworkLearner):
    """What a loss trains on a table when no family is a network. As a family, `mlp` is quicker."""

    reads: ClassVar[tuple[Kind, ...]] = ("table",)
    kind: Literal["table-network"] = setting("table-network", "A torch network on a table.")
    width: int = setting(128, "The units in each hidden layer.", ge=1)
    depth: int = setting(2, "How many hidden layers there are.", ge=1)
    dropout: float = setting(0.1, "The share of hidden units dropped in training.", ge=0, lt=1)
    train: Training = setting(
        Training(epochs=20, head_epochs=0, min_steps=200, batch_size=256, learning_rate=3e-3),
        "How it is trained.",
    )
    adapt: Training = setting(
        Training(epochs=4, head_epochs=0, min_steps=50, batch_size=256, learning_rate=1e-3),
        "How it is adapted.",
    )

    def build(self, task: Task) -> "Body":
        from adame.learners.neural.table_network import TableBody, fit_columns

        columns, _ = fit_columns(task)
        return TableBody(columns=columns, width=self.width, depth=self.depth, dropout=self.dropout)

    def smoke(self) -> Self:
        return self._shortened()
