"""Gradient-boosted trees, random forests and extremely randomised trees for tables."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

from adame.data.inputs import Kind
from adame.learners.base import Fit, Task, Workspace
from adame.recipes.settings import setting


@dataclass(frozen=True)
class BoostedTrees:
    """LightGBM's gradient-boosted trees. Adapting adds rounds, and effort scales the fewest."""

    reads: ClassVar[tuple[Kind, ...]] = ("table",)

    kind: Literal["trees"] = setting("trees", "Gradient-boosted trees on a table's columns.")
    rounds: int = setting(20, "The fewest rounds, each of a tree per class.", ge=1)
    adapt_rounds: int = setting(10, "The fewest rounds that an adapted model adds.", ge=1)
    extra_rounds: int = setting(
        400, "The most rounds added to either, as far as they help rows left out of a trial.", ge=0
    )
    learning_rate: float = setting(0.06, "The share of each tree's step taken.", gt=0, le=1)
    leaves: int = setting(24, "The most leaves in a tree.", ge=2, le=131_072)
    depth: int = setting(12, "The most splits from a tree's root to a leaf.", ge=1)
    leaf_rows: int = setting(10, "The fewest rows in a leaf.", ge=1)
    penalty: float = setting(1.0, "L2 penalty on a leaf's scores.", gt=0)
    row_share: float = setting(0.8, "The share of rows that a tree is grown on.", gt=0, le=1)
    column_share: float = setting(0.3, "The share of columns tried at a split.", gt=0, le=1)
    random_splits: bool = setting(False, "Try one random threshold per column, not all of them.")
    bins: int = setting(63, "The most ranges that a column of numbers is cut into.", ge=2)
    max_categories: int = setting(
        250, "How many of a text column's most common values are told apart.", ge=1
    )
    max_cells: int = setting(
        5_000_000, "Where rows times classes exceed this, a random part of the rows trains.", ge=1
    )

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        from adame.learners.tabular.boosting import grow_boosted

        return grow_boosted(self, task, workspace, start)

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

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        from adame.learners.tabular.forest import grow_forest

        return grow_forest(self, task, workspace, start)

    def smoke(self) -> Self:
        return replace(self, trees=min(self.trees, 10))


@dataclass(frozen=True)
class ExtraTrees(Forest):
    """Extremely randomised trees (Geurts, Ernst and Wehenkel 2006): thresholds are drawn."""

    kind: Literal["extra-trees"] = setting(  # type: ignore[assignment]
        "extra-trees", "Extremely randomised trees on a table's columns."
    )
    trees: int = setting(50, "How many trees are grown.", ge=1)
    leaf_rows: int = setting(3, "The fewest rows in a leaf.", ge=1)
    max_leaves: int = setting(2048, "The most leaves in a tree.", ge=2)
    column_share: float = setting(0.3, "The share of features tried at a split.", gt=0, le=1)
    max_categories: int = setting(
        16, "How many of a text column's most common values get a feature.", ge=1
    )
