"""Grows boosted trees and forests from scikit-learn's regression trees.

Its classifiers cannot start from another model's scores, learn from probabilities, or score a
class that has no row. Regression trees with one output per class do all three.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from adame.arrays import Floats, Ints
from adame.core.softmax import softmax
from adame.errors import InputError
from adame.learners.base import Fit, GateLoss, Task, Workspace, WorstDomain
from adame.learners.objectives import Adversary, losses_and_slopes, row_weights, targets, thinned
from adame.learners.tabular.table_features import TableFeatures
from adame.learners.tabular.tree_model import ForestModel, TreeModel, Trees

if TYPE_CHECKING:
    from adame.learners.tabular.trees import BoostedTrees, Forest

_ROWS_PER_TREE = 20_000  # a small tree learns no more from more, and exact splits sort them all
_MAX_LEAF_STEP = 4.0
_FOREST_DRO_ROUNDS = 4
_WINDOW = 20
_LEAST_GAIN = 2e-4  # in the mean loss, per round


def grow_boosted(
    params: "BoostedTrees", task: Task, workspace: Workspace, start: TreeModel | None
) -> Fit:
    """Newton boosting, with one tree for all classes in each round."""
    weights = row_weights(task)
    table, features = _features(task, params.max_categories, start)
    count = len(features)
    rounds = max(1, round((params.adapt_rounds if start else params.rounds) * task.effort))
    grown = []
    logits = start.total(features) if start else np.zeros((count, task.outputs))
    objective = task.objective
    adversary = (
        Adversary(objective, weights, rounds) if isinstance(objective, WorstDomain) else None
    )
    random = np.random.default_rng(task.seed)
    # Sampling must leave a tiny task enough rows to split.
    drawn = min(count, max(round(params.row_share * count), 4 * params.leaf_rows), _ROWS_PER_TREE)
    history, evidence, flops = [], [], 0.0
    for done in range(1, rounds + params.extra_rounds + 1):
        losses, slopes = losses_and_slopes(objective, logits)
        if adversary:
            adversary.update(losses)
            weights = adversary.weights()
        history.append(float(weights @ losses / count))
        curvature = _curvature(task, logits)
        able = np.flatnonzero(weights > 0)
        sample = np.sort(random.choice(able, min(drawn, len(able)), replace=False))
        tree = DecisionTreeRegressor(
            max_depth=params.depth,
            min_samples_leaf=params.leaf_rows,
            max_features=params.column_share,
            random_state=random.integers(2**31),
        )
        stiffness = curvature[sample].mean(axis=1) + 0.01
        wanted = -slopes[sample] / stiffness[:, None]
        # With two classes one column is minus the other.
        wanted = wanted[:, 0] if task.outputs <= 2 else wanted
        tree.fit(features[sample], wanted, sample_weight=weights[sample] * stiffness)
        leaves, nodes = tree.apply(features, check_input=False), tree.tree_.node_count
        pull = _node_sums(leaves, nodes, weights[:, None] * slopes)
        resistance = _node_sums(leaves, nodes, weights[:, None] * curvature) + params.penalty
        step = (-pull / resistance).clip(-_MAX_LEAF_STEP, _MAX_LEAF_STEP)
        grown.append(Trees.from_sklearn(tree.tree_, params.learning_rate * step))
        evidence.append(_evidence(tree, leaves, weights[:, None] * slopes, sample))
        logits += grown[-1].value[leaves]
        flops += _split_flops(tree, task.outputs)
        last = done == rounds + params.extra_rounds or (
            done >= rounds and not _still_learning(history, evidence)
        )
        workspace.progress(done, done if last else max(rounds, done + 1))
        if last:
            break
    parts, shares = (start.parts, start.shares) if start else ((), ())
    model = TreeModel(table, (*parts, Trees.join(grown)), (*shares, 1.0))
    return Fit(model, model.capacity, flops, thinned(history))


def grow_forest(
    params: "Forest", task: Task, workspace: Workspace, start: ForestModel | None
) -> Fit:
    """A random forest. An adapted one averages the start's trees with new ones."""
    objective = task.objective
    if isinstance(objective, GateLoss):
        raise InputError(
            "A forest cannot be the gate, since it follows no gradient. "
            "For a table, give Q and the gate the kind linear or trees."
        )
    weights = row_weights(task)
    table, features = _features(task, params.max_categories, start)
    wanted = targets(task)
    rounds, adversary = 1, None
    if isinstance(objective, WorstDomain):
        rounds = _FOREST_DRO_ROUNDS
        adversary = Adversary(objective, weights, rounds)
    history, flops = [], 0.0
    for done in range(1, rounds + 1):
        weights = adversary.weights() if adversary else weights
        forest = RandomForestRegressor(
            params.trees,
            min_samples_leaf=max(1, round(params.leaf_rows / task.effort)),
            max_leaf_nodes=max(2, round(params.max_leaves * task.effort)),
            max_features=params.column_share,
            max_samples=_ROWS_PER_TREE if len(features) > _ROWS_PER_TREE else None,
            random_state=task.seed % 2**32,
        ).fit(features, wanted if task.outputs > 1 else wanted[:, 0], sample_weight=weights)
        grown = [Trees.from_sklearn(t.tree_, t.tree_.value[:, :, 0]) for t in forest.estimators_]
        trees = Trees.join(grown).scaled(1 / params.trees)
        model = ForestModel(table, (trees,), (1.0,))
        if start:
            evidence = len(features) * task.effort
            share = evidence / (evidence + params.adapt_rows)
            kept = ((1 - share) * earlier for earlier in start.shares)
            model = ForestModel(table, (*start.parts, trees), (*kept, share))
        losses, _ = losses_and_slopes(objective, model.link(model.total(features)))
        history.append(float(weights @ losses / len(losses)))
        if adversary:
            adversary.update(losses)
        flops += sum(_split_flops(tree, task.outputs) for tree in forest.estimators_)
        workspace.progress(done, rounds)
    capacity = model.shares[-1] * trees.capacity(table.width) + (start.capacity if start else 0)
    return Fit(model, capacity, flops, thinned(history))


def _evidence(tree: Any, leaves: Ints, slopes: Floats, sample: Ints) -> float:
    """In standard errors, how well the tree's direction suits the rows outside its `sample`."""
    direction = tree.tree_.value[leaves, :, 0]
    gains = -np.einsum("mc,mc->m", slopes[:, : direction.shape[1]], direction)
    gains[sample] = 0
    return float(gains.sum() / (np.linalg.norm(gains) + 1e-30))


def _still_learning(losses: list[float], evidence: list[float]) -> bool:
    """Many rows, or a domain with a rule of its own, need more rounds than a fixed number gives."""
    if len(losses) <= _WINDOW:
        return False
    falling = losses[-_WINDOW - 1] - losses[-1] > _WINDOW * _LEAST_GAIN
    return falling and sum(evidence[-_WINDOW:]) > 0


def _features(
    task: Task, max_categories: int, start: TreeModel | None
) -> tuple[TableFeatures, Floats]:
    table = start.table if start else TableFeatures.fit(task.inputs, task.rows, max_categories)
    return table, table.with_nan(task.inputs, task.rows)


def _curvature(task: Task, logits: Floats) -> Floats:
    """(m, outputs) twice the Hessian's diagonal, which bounds it, so all classes step at once."""
    objective = task.objective
    probabilities = softmax(logits)
    spread: Floats = 2 * probabilities * (1 - probabilities)
    if isinstance(objective, GateLoss):
        # The task term is not convex; the curvature of a cross-entropy stands in for its own.
        soft = softmax(logits / objective.tau)
        spread = objective.gamma * spread + (1 - objective.gamma) * 2 * soft * (1 - soft)
    return spread


def _node_sums(leaves: Ints, nodes: int, values: Floats) -> Floats:
    """(nodes, outputs) the sum of `values` (m, outputs) over the rows in each of `leaves` (m,)."""
    return np.stack([np.bincount(leaves, column, nodes) for column in values.T], axis=1)


def _split_flops(tree: Any, outputs: int) -> float:
    """Each node that splits sorts its rows by each feature that it tries, and scans them."""
    rows = tree.tree_.n_node_samples[tree.tree_.children_left >= 0]
    visits = (rows * (np.log2(rows) + 4 * outputs)).sum() + tree.tree_.n_node_samples[0]
    return float(tree.max_features_ * visits)
