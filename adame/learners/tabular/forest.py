"""Random forests and extremely randomised trees, from scikit-learn's regression trees.

Its classifiers cannot learn from probabilities, or score a class that has no example. Regression
trees with one output per class do both, and split as the Gini index does.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from adame.data.schema import Kind
from adame.errors import InputError
from adame.learners.base import Fit, GateLoss, Task, Workspace, WorstDomain
from adame.learners.objectives import Adversary, losses_and_slopes, row_weights, sampled, targets
from adame.learners.tabular.numbers import OUTLIER
from adame.learners.tabular.table_features import TableFeatures
from adame.learners.tabular.tree_model import ForestModel, Trees
from adame.recipes.settings import setting

_ROWS_PER_TREE = 30_000  # enough for a tree whose leaves are bounded
_MOST_CELLS = 50_000_000  # of the features and the targets, which are dense
_DRO_ROUNDS = 4
_FEWEST_DRAWS = 4  # of random splits: a node becomes a leaf if none leaves it enough rows


@dataclass(frozen=True)
class Forest:
    """A random forest. An expert averages new trees with the all-domain model's.

    A task's effort makes leaves smaller, and gives an expert's own trees more of the vote.
    """

    reads: ClassVar[tuple[Kind, ...]] = ("table",)
    follows_gradients: ClassVar[bool] = False

    kind: Literal["forest"] = setting("forest", "A random forest on a table's columns.")
    trees: int = setting(100, "How many trees are grown.", ge=1)
    leaf_rows: int = setting(5, "The fewest examples in a leaf.", ge=1)
    max_leaves: int = setting(512, "The most leaves in a tree.", ge=2)
    column_share: float = setting(0.2, "The share of features tried at a split.", gt=0, le=1)
    adapt_rows: float = setting(
        150.0, "In an expert, the all-domain forest's vote counts as this many examples.", ge=0
    )
    max_categories: int = setting(64, "How many of a column's commonest categories are kept.", ge=1)

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:

        return grow_forest(self, task, workspace, start)

    def smoke(self) -> Self:
        return replace(self, trees=min(self.trees, 10))


@dataclass(frozen=True)
class ExtraTrees(Forest):
    """Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006)."""

    kind: Literal["extra-trees"] = setting(  # type: ignore[assignment]
        "extra-trees", "Extremely randomised trees on a table's columns."
    )
    trees: int = setting(50, "How many trees are grown.", ge=1)
    leaf_rows: int = setting(3, "The fewest examples in a leaf.", ge=1)
    max_leaves: int = setting(2048, "The most leaves in a tree.", ge=2)
    column_share: float = setting(0.3, "The share of features tried at a split.", gt=0, le=1)
    max_categories: int = setting(16, "How many of a column's commonest categories are kept.", ge=1)


def grow_forest(params: Forest, task: Task, workspace: Workspace, start: ForestModel | None) -> Fit:
    """An adapted forest averages the start's trees with new ones."""
    if isinstance(task.objective, GateLoss):
        raise InputError(
            "A forest cannot be the gate, since it follows no gradient. "
            "For a table, give Q and the gate the kind linear or trees."
        )
    evidence, most = len(task.rows) * task.effort, params.max_categories
    share = evidence / (evidence + params.adapt_rows) if start else 1.0
    parts, kept = (start.parts, [(1 - share) * old for old in start.shares]) if start else ((), [])
    table = start.table if start else TableFeatures.fit(task, most)
    task = sampled(task, _MOST_CELLS // (table.width + task.outputs))
    features, weights = table.with_nan(task.inputs, task.rows), row_weights(task)
    if params.kind != "forest":  # a threshold is drawn between the extremes, so strays must go
        features.clip(-OUTLIER, OUTLIER, out=features)
    # With two classes one column is 1 minus the other.
    wanted = targets(task)[:, 0] if task.outputs <= 2 else targets(task)
    rounds, adversary = 1, None
    if isinstance(task.objective, WorstDomain):
        rounds, adversary = _DRO_ROUNDS, Adversary(task.objective, weights, _DRO_ROUNDS)
    history, flops = [], 0.0
    for done in range(1, rounds + 1):
        forest = _forest(params, task, table.width)
        forest.fit(features, wanted, adversary.weights() if adversary else weights)
        trees = Trees.from_sklearn(forest, task.outputs)
        model = ForestModel(table, (*parts, trees), (*kept, share / params.trees))
        seen = task if adversary else sampled(task, 200)  # only the adversary needs every loss
        scores = model.scores(task.inputs, seen.rows, workspace)
        losses, _ = losses_and_slopes(seen.objective, scores)
        history.append((done, float(np.mean(row_weights(seen) * losses))))
        if adversary:
            adversary.update(losses)
        visits = sum(tree.max_features_ * tree.tree_.n_node_samples.sum() for tree in forest)
        flops += 4.0 * task.outputs * float(visits)
        workspace.progress(done, rounds)
    capacity = model.shares[-1] * trees.capacity(table.width) + (start.capacity if start else 0)
    return Fit(model, capacity, flops, tuple(history))


def _forest(params: Forest, task: Task, width: int) -> Any:
    from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

    many, bagged = len(task.rows) > _ROWS_PER_TREE, params.kind == "forest"
    return (RandomForestRegressor if bagged else ExtraTreesRegressor)(
        params.trees,
        min_samples_leaf=max(1, round(params.leaf_rows / task.effort)),
        max_leaf_nodes=max(2, round(params.max_leaves * task.effort)),
        max_features=max(params.column_share, 0 if bagged else min(1.0, _FEWEST_DRAWS / width)),
        bootstrap=bagged or many,
        max_samples=_ROWS_PER_TREE if many else None,
        random_state=task.seed % 2**32,
    )
