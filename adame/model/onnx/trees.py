"""Forests and boosted trees. A conditioned boosted tree is walked about twice for all domains."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from adame.learners.tabular.tree_model import SMOOTHING, Trees
from adame.model.onnx import tables
from adame.model.onnx.graph import Value
from adame.model.onnx.source import Source

_NODES = ("treeids", "nodeids", "featureids", "values", "truenodeids", "falsenodeids", "modes")
_LEAVES = ("treeids", "nodeids", "ids", "weights")


class Split(NamedTuple):
    """Anything else in a tree is a leaf: a list of (output, value)."""

    feature: int
    cut: Any
    """A threshold, or the set of the codes that go left."""
    empty_left: bool
    left: Any
    right: Any


def forest(model: Any, source: Source) -> Value:
    features, outputs = tables.with_nan(model.table, source), model.parts[0].value.shape[1]
    parts = (
        _total(_from_arrays(part), features, model.table.width + 1, outputs) for part in model.parts
    )
    total = source.graph.node("Sum", *map(Value.__mul__, parts, model.shares))
    return total if model.format == "trees" or outputs == 1 else (total + SMOOTHING / outputs).Log()


def boosted(model: Any, source: Source) -> Value:
    table, bias = model.table, np.sum([part.bias for part in model.parts], axis=0)
    last, outputs = len(table.numbers) + len(table.categories) - 1, len(bias) - (len(bias) == 2)
    cells = source.graph.join([tables.standardised(table, source), source.codes(table).floats()])
    codes = set(range(len(table.categories[-1].values) + 2 if source.asked else 1))
    total: Value = source.per_question(source.zeros(len(bias))) + bias
    for part in filter(lambda part: part.text, model.parts):
        dumped = enumerate(part.booster.dump_model()["tree_info"])
        trees = [_from_lightgbm(tree["tree_structure"], at % outputs) for at, tree in dumped]
        if source.asked:
            trees = [
                piece for tree in trees for piece in _without_domain(tree, last, codes, outputs)
            ]
        raw = _total(trees, cells, last + 1, len(codes) * outputs)
        if source.asked:
            raw = raw.Reshape([-1, outputs])[source.asked[0] * len(codes) + source.domains(table)]
        total += raw @ [[-0.5, 0.5]] if len(bias) == 2 else raw
    return total


def _from_arrays(trees: Trees) -> list[Any]:
    nodes: list[Any] = [list(enumerate(values)) for values in trees.value.tolist()]
    splits = np.flatnonzero(~trees.is_leaf)[::-1]
    arrays = trees.feature, trees.threshold, ~trees.empty_right, *trees.children.T
    for at, *asks, left, right in zip(splits, *(a[splits].tolist() for a in arrays), strict=True):
        nodes[at] = Split._make((*asks, nodes[left], nodes[right]))
    return [nodes[root] for root in trees.roots]


def _from_lightgbm(node: Mapping[str, Any], output: int) -> Any:
    if "leaf_value" in node:
        return [(output, node["leaf_value"])]
    cut, is_set = node["threshold"], node["decision_type"] == "=="
    # Where training saw no gap, LightGBM reads one as 0.
    empty_left = node["default_left"] if is_set or node["missing_type"] == "NaN" else cut >= 0
    cut = set(map(int, cut.split("||"))) if is_set else cut
    sides = (_from_lightgbm(node[side], output) for side in ("left_child", "right_child"))
    return Split(node["split_feature"], cut, empty_left, *sides)


def _without_domain(node: Any, domain: int, codes: set[int], outputs: int) -> list[Any]:
    """Trees that do not read the feature `domain`, and add up to `node` in each code's outputs."""
    if not isinstance(node, Split):
        return [[(code * outputs + at, value) for code in sorted(codes) for at, value in node]]
    if node.feature == domain:
        parts = (node.left, codes & node.cut), (node.right, codes - node.cut)
        return [
            tree
            for side, some in parts
            if some
            for tree in _without_domain(side, domain, some, outputs)
        ]
    sides = (_without_domain(side, domain, codes, outputs) for side in (node.left, node.right))
    return [Split(*node[:3], *pair) for pair in zip_longest(*sides, fillvalue=[])]


def _total(trees: Iterable[Any], features: Value, width: int, outputs: int) -> Value:
    """(n, outputs) the sum of the leaves. ONNX Runtime is fastest if every question is `<=`."""
    nodes: list[Any] = []
    leaves: list[Any] = []

    def add(node: Any, tree: int) -> int:
        first = len(nodes)
        if not isinstance(node, Split):
            nodes.append((tree, first, 0, 0.0, 0, 0, b"LEAF"))
            leaves.extend((tree, first, *leaf) for leaf in node if leaf[1] or not leaves)
            return first
        # A set of codes is a chain of questions, one at each edge of its ranges.
        inside = node.cut if isinstance(node.cut, set) else {node.cut}
        cuts = sorted(inside ^ {code - 1 for code in inside} if inside is node.cut else inside)
        feature = node.feature + width * node.empty_left
        nodes.extend(cuts)
        left, right = add(node.left, tree), add(node.right, tree)
        for at, cut in enumerate(cuts, first):
            links = left if cut in inside else right, right if cut == cuts[-1] else at + 1
            nodes[at] = tree, at, feature, cut, *links, b"BRANCH_LEQ"
        return first

    for tree, root in enumerate(trees):
        add(root, tree)
    lists = {
        f"{kind}_{name}": np.array(cells, float if name in ("values", "weights") else None)
        for kind, names, rows in (("nodes", _NODES, nodes), ("target", _LEAVES, leaves))
        for name, cells in zip(names, zip(*rows, strict=True), strict=True)
    }
    # A float32 is at most a float64 just when it is at most that number rounded down.
    near = (cuts := lists["nodes_values"]).clip(-3e38, 3e38).astype(np.float32)
    lists["nodes_values"] = np.where(near > cuts, np.nextafter(near, -np.inf), near)
    # NaN goes right, so each feature has a twin in which an empty cell goes left.
    twins = features.Concat(features.IsNaN().Where(-np.inf, features), axis=1)
    return twins.TreeEnsembleRegressor(n_targets=outputs, **lists)
