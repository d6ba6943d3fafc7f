"""Gradient-boosted trees and random forests for tables."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

from adame.data.inputs import Kind
from adame.learners.base import Fit, Model, Task, Workspace
from adame.learners.type_checks import require_start
from adame.settings import setting


@dataclass(frozen=True)
class BoostedTrees:
    """Gradient-boosted trees. Adapting adds rounds, and effort scales their number."""

    reads: ClassVar[tuple[Kind, ...]] = ("table",)

    kind: Literal["trees"] = setting("trees", "Gradient-boosted trees on a table's columns.")
    rounds: int = setting(150, "The fewest trees that are grown.", ge=1)
    adapt_rounds: int = setting(30, "The fewest trees that an adapted model adds.", ge=1)
    extra_rounds: int = setting(
        300, "The most trees added to either, while they still help rows that they leave out.", ge=0
    )
    learning_rate: float = setting(0.05, "The share of each tree's step taken.", gt=0, le=1)
    depth: int = setting(4, "The most splits from a tree's root to a leaf.", ge=1)
    leaf_rows: int = setting(10, "The fewest rows in a leaf.", ge=1)
    penalty: float = setting(10.0, "L2 penalty on a leaf's scores.", gt=0)
    row_share: float = setting(0.5, "The share of rows that choose a tree's splits.", gt=0, le=1)
    column_share: float = setting(0.3, "The share of features tried at a split.", gt=0, le=1)
    max_categories: int = setting(
        64, "How many of a text column's most common values get a feature.", ge=1
    )

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        from adame.learners.tabular.tree_growing import grow_boosted
        from adame.learners.tabular.tree_model import TreeModel

        model = None if start is None else require_start(start, TreeModel)
        return grow_boosted(self, task, workspace, model)

    def smoke(self) -> Self:
        rounds, adapt_rounds = min(self.rounds, 20), min(self.adapt_rounds, 5)
        return replace(self, rounds=rounds, adapt_rounds=adapt_rounds, extra_rounds=0)


@dataclass(frozen=True)
class Forest:
    """A random forest. Effort makes leaves smaller, and gives an adapted model's own trees more
    of the vote."""

    reads: ClassVar[tuple[Kind, ...]] = ("table",)
    follows_gradients: ClassVar[bool] = False

    kind: Literal["forest"] = setting("forest", "A random forest on a table's columns.")
    trees: int = setting(100, "How many trees are grown.", ge=1)
    leaf_rows: int = setting(5, "The fewest rows in a leaf.", ge=1)
    max_leaves: int = setting(512, "The most leaves in a tree.", ge=2)
    column_share: float = setting(0.2, "The share of features tried at a split.", gt=0, le=1)
    adapt_rows: float = setting(
        150.0, "When adapting, the starting forest's vote counts as this many rows.", ge=0
    )
    max_categories: int = setting(
        64, "How many of a text column's most common values get a feature.", ge=1
    )

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        from adame.learners.tabular.tree_growing import grow_forest
        from adame.learners.tabular.tree_model import ForestModel

        model = None if start is None else require_start(start, ForestModel)
        return grow_forest(self, task, workspace, model)

    def smoke(self) -> Self:
        return replace(self, trees=min(self.trees, 10))
