"""A sum of decision trees as plain arrays, which loads at once and scores without scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from adame.arrays import Bools, Floats, Ints
from adame.data.inputs import Inputs
from adame.hashing import digest
from adame.learners.base import Workspace
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.sharing import shared
from adame.learners.tabular.table_features import TableFeatures

_WALKERS = 1 << 16  # (row, tree) pairs that descend together: their arrays fit the CPU's cache
_CHUNK_ROWS = 16_384
_SMOOTHING = 0.01


@dataclass(frozen=True, eq=False)
class Trees:
    """Nodes of all trees, end to end. A leaf is its own child."""

    roots: Ints
    """(trees,)"""
    children: Ints
    """(nodes, 2) left, then right."""
    feature: Ints
    """(nodes,)"""
    threshold: Floats
    """(nodes,) a greater value goes right."""
    empty_right: Bools
    """(nodes,) whether NaN goes right."""
    value: Floats
    """(nodes, outputs) float32"""

    @classmethod
    def from_sklearn(cls, tree: Any, value: Floats) -> Self:
        """One fitted `tree_` of scikit-learn, with `value` (nodes, outputs) at its nodes."""
        children = np.stack([tree.children_left, tree.children_right], axis=1)
        own = np.arange(len(children))[:, None]
        return cls(
            np.zeros(1, np.int32),
            np.where(children < 0, own, children).astype(np.int32),
            tree.feature.clip(0).astype(np.int32),
            tree.threshold.copy(),
            tree.missing_go_to_left == 0,
            value.astype(np.float32),
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        firsts = np.cumsum([0] + [len(part.feature) for part in parts[:-1]]).tolist()
        moved = [
            replace(part, roots=part.roots + first, children=part.children + first)
            for part, first in zip(parts, firsts, strict=True)
        ]
        return cls(*(np.concatenate([getattr(p, f.name) for p in moved]) for f in fields(cls)))

    @cached_property
    def digest(self) -> str:
        return digest(self)

    def scaled(self, factor: float) -> Self:
        return replace(self, value=self.value * np.float32(factor))

    def total(self, features: Floats) -> Floats:
        """(n, outputs) the sum of the leaves that each row of `features` (n, d) reaches."""
        total = np.empty((len(features), self.value.shape[1]))
        step = max(1, _WALKERS // len(self.roots))
        for first in range(0, len(features), step):
            leaves = self._descend(features[first : first + step])
            total[first : first + step] = self.value.take(leaves, axis=0).sum(0, dtype=np.float64)
        return total

    def _descend(self, features: Floats) -> Ints:
        """(trees, n) the leaf of each row in each tree."""
        count, width = features.shape
        cells, children, is_leaf = features.ravel(), self.children.ravel(), self._is_leaf
        has_gaps = np.isnan(cells).any()
        leaves = np.repeat(self.roots, count)
        walkers = np.flatnonzero(~is_leaf[leaves])
        nodes, starts = leaves[walkers], walkers % count * width
        while len(walkers):
            # Setting aside the walkers that have arrived costs more than a step, so take a few.
            for _ in range(3):
                cell = cells.take(starts + self.feature.take(nodes))
                right = cell > self.threshold.take(nodes)
                if has_gaps:
                    right |= np.isnan(cell) & self.empty_right.take(nodes)
                nodes = children.take(2 * nodes + right)
            leaves[walkers] = nodes
            going = np.flatnonzero(~is_leaf.take(nodes))
            walkers, nodes, starts = walkers[going], nodes[going], starts[going]
        return leaves.reshape(len(self.roots), count)

    @cached_property
    def _is_leaf(self) -> Bools:
        is_leaf: Bools = self.children[:, 0] == np.arange(len(self.children))
        return is_leaf

    def capacity(self, width: int) -> float:
        """The sum over trees of largest leaf * sqrt(2 * nodes * log(width + 2)).

        The root is the size bound for one tree on `width` features that Deep Boosting uses, less
        its factor in log m.
        """
        sizes = np.diff(self.roots, append=len(self.feature))
        heights = np.maximum.reduceat(np.abs(self.value).max(axis=1) * self._is_leaf, self.roots)
        return float(heights @ np.sqrt(2 * sizes * np.log(width + 2)))

    def check(self, width: int) -> None:
        """Raise ValueError unless every descent ends at a leaf, reading only `width` features."""
        count = len(self.feature)
        own = np.arange(count)[:, None]
        forward = ((own < self.children) & (self.children < count)).all(axis=1)
        if not (
            (forward | (self.children == own).all(axis=1)).all()
            and len(self.threshold) == len(self.empty_right) == len(self.value) == count
            and 0 <= self.roots.min() <= self.roots.max() < count
            and 0 <= self.feature.min() <= self.feature.max() < max(width, 1)
        ):
            raise ValueError("its nodes do not form trees")


@dataclass(frozen=True, eq=False)
class TreeModel:
    """Boosted trees: the leaves add up to logits."""

    format: ClassVar[str] = "trees"

    table: TableFeatures
    parts: tuple[Trees, ...]
    """An adapted model starts with its parent's, which a prediction descends once for all."""
    shares: tuple[float, ...]
    """The weight of each part."""

    def link(self, total: Floats) -> Floats:
        """The logits (n, outputs) for sums of leaves (n, outputs)."""
        return total

    def total(self, features: Floats) -> Floats:
        """(n, outputs) the weighted sum of the leaves that `features` (n, d) reach."""
        return self._weighted([part.total(features) for part in self.parts])

    @property
    def capacity(self) -> float:
        return float(np.dot(self.shares, [part.capacity(self.table.width) for part in self.parts]))

    def scores(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        scores = np.empty((len(rows), self.parts[0].value.shape[1]), np.float32)
        table = self.table
        for first in range(0, len(rows), _CHUNK_ROWS):
            own = rows[first : first + _CHUNK_ROWS]
            features = shared(workspace, table.digest, own, partial(table.with_nan, inputs, own))
            totals = [
                shared(workspace, table.digest + part.digest, own, partial(part.total, features))
                for part in self.parts
            ]
            scores[first : first + _CHUNK_ROWS] = self.link(self._weighted(totals))
        return scores

    def features(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        return self.scores(inputs, rows, workspace)

    def save(self, folder: Path) -> None:
        self.table.save(folder)
        write_arrays(folder / "shares.safetensors", shares=np.array(self.shares))
        for index, part in enumerate(self.parts):
            arrays = {field.name: getattr(part, field.name) for field in fields(part)}
            write_arrays(folder / f"trees-{index}.safetensors", **arrays)

    def bundle(self, assets: Path) -> None:
        """Nothing is borrowed."""

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        table = TableFeatures.load(folder, assets)
        shares = tuple(read_arrays(folder / "shares.safetensors")["shares"].tolist())
        files = (folder / f"trees-{index}.safetensors" for index in range(len(shares)))
        parts = tuple(Trees(**read_arrays(file)) for file in files)
        for part in parts:
            part.check(table.width)
        return cls(table, parts, shares)

    def _weighted(self, totals: Sequence[Floats]) -> Floats:
        terms = [share * total for share, total in zip(self.shares, totals, strict=True)]
        weighted: Floats = np.sum(terms, axis=0)
        return weighted


class ForestModel(TreeModel):
    """A forest: the leaves add up to probabilities."""

    format = "forest"

    def link(self, total: Floats) -> Floats:
        logits: Floats = np.log(total + _SMOOTHING / total.shape[1])
        return logits
