"""A sum of decision trees as plain arrays, which loads at once and scores without scikit-learn."""

from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from adame.core.arrays import Bools, Floats, Ints
from adame.data.inputs import Inputs
from adame.learners.base import Model, Workspace
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.sharing import shared
from adame.learners.tabular.table_features import TableFeatures
from adame.provenance.hashing import digest

_WALKING_ROWS, _STEPS = 2048, 4
_WALKERS = 1 << 14  # (row, tree) pairs that descend together: their arrays fit the CPU's cache
_CHUNK_ROWS = 16_384
SMOOTHING = 0.01


class _Walked(NamedTuple):
    """The arrays of `Trees` in the types that NumPy indexes and adds without a conversion."""

    children: Ints
    places: Ints
    threshold: Floats
    value: Floats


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
    """(nodes, outputs)"""

    @classmethod
    def from_sklearn(cls, forest: Any, outputs: int) -> Self:
        """Values are kept at half precision. Of two classes, `forest` predicts only the first."""

        def joined(name: str) -> Any:
            return np.concatenate([getattr(tree.tree_, name) for tree in forest])

        sizes = [tree.tree_.node_count for tree in forest]
        roots, value = np.cumsum(sizes) - sizes, joined("value")[:, :, 0]
        links = np.c_[joined("children_left"), joined("children_right")]
        itself = np.arange(len(links))[:, None]
        return cls(
            roots.astype(np.int32),
            np.where(links < 0, itself, links + np.repeat(roots, sizes)[:, None]).astype(np.int32),
            joined("feature").clip(0).astype(np.min_scalar_type(forest.n_features_in_)),
            joined("threshold").astype(np.float32),
            joined("missing_go_to_left") == 0,
            (np.c_[value, 1 - value] if outputs == 2 else value).astype(np.float16),
        )

    @cached_property
    def digest(self) -> str:
        return digest(self)

    def total(self, features: Floats) -> Floats:
        """(n, outputs) the sum of the leaves that each row of `features` (n, d) reaches."""
        total = np.zeros((len(features), self.value.shape[1]))
        for first in range(0, len(features), _WALKING_ROWS):
            block = features[first : first + _WALKING_ROWS]
            # Each feature stands twice, with a missing value below and above every threshold.
            cells = np.stack([np.fmax(block, -np.inf), np.fmin(block, np.inf)], axis=2)
            trees = _WALKERS // len(block)
            for start in range(0, len(self.roots), trees):
                leaves = self._descend(cells, self.roots[start : start + trees])
                values = self._walked.value.take(leaves, axis=0)
                total[first : first + len(block)] += values.sum(axis=0, dtype=np.float64)
        return total

    def _descend(self, cells: Floats, roots: Ints) -> Ints:
        """(trees, n) the leaf of each row of `cells` (n, d, 2) in each tree."""
        children, places, threshold, _ = self._walked
        count, flat = len(cells), cells.ravel()
        leaves: Ints = np.repeat(roots.astype(np.intp), count)
        nodes = leaves
        walkers, starts = (
            np.arange(len(nodes)),
            np.tile(np.arange(count) * cells[0].size, len(roots)),
        )
        # Setting aside the walkers that have arrived costs more than a step, so take a few.
        steps = 2 * _STEPS if len(self.feature) > len(self.roots) else 0
        while len(walkers):
            for _ in range(steps):
                place = places.take(nodes, mode="clip")  # which is quicker than checking
                place += starts
                right = flat.take(place, mode="clip") > threshold.take(nodes, mode="clip")
                nodes = nodes + nodes
                nodes += right
                nodes = children.take(nodes, mode="clip")
            leaves[walkers] = nodes
            going, steps = np.flatnonzero(~self.is_leaf.take(nodes)), _STEPS
            walkers, nodes, starts = walkers.take(going), nodes.take(going), starts.take(going)
        return leaves.reshape(len(roots), count)

    @cached_property
    def _walked(self) -> _Walked:
        places = 2 * self.feature.astype(np.intp) + self.empty_right
        # A split on missingness alone has an infinite threshold, which a missing value must pass.
        threshold = np.minimum(self.threshold, np.finfo(self.threshold.dtype).max)
        children = self.children.ravel().astype(np.intp)
        return _Walked(children, places, threshold, self.value.astype(np.float32))

    @cached_property
    def is_leaf(self) -> Bools:
        is_leaf: Bools = self.children[:, 0] == np.arange(len(self.children))
        return is_leaf

    def capacity(self, width: int) -> float:
        sizes = np.diff(self.roots, append=len(self.feature))
        heights = np.maximum.reduceat(np.abs(self.value).max(axis=1) * self.is_leaf, self.roots)
        return tree_capacity(heights, sizes, width)

    def save(self, folder: Path, name: str) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        write_arrays(folder / f"{name}.safetensors", **arrays)

    @classmethod
    def load(cls, folder: Path, name: str, width: int) -> Self:
        return cls(**read_arrays(folder / f"{name}.safetensors")).checked(width)

    def checked(self, width: int) -> Self:
        """Raise ValueError unless every descent ends at a leaf, reading only `width` features."""
        count = len(self.feature)
        itself = np.arange(count)[:, None]
        forward = ((itself < self.children) & (self.children < count)).all(axis=1)
        if not (
            (forward | (self.children == itself).all(axis=1)).all()
            and len(self.threshold) == len(self.empty_right) == len(self.value) == count
            and 0 <= self.roots.min() <= self.roots.max() < count
            and 0 <= self.feature.min() <= self.feature.max() < max(width, 1)
        ):
            raise ValueError("its nodes do not form trees")
        return self


@dataclass(frozen=True, eq=False)
class TreeModel(Model):
    """Sets of trees whose leaves add up to scores."""

    format = "trees"
    part_type: ClassVar[type[Any]] = Trees

    table: TableFeatures
    parts: tuple[Any, ...]
    """An adapted model starts with its parent's, which a prediction descends once for all."""
    shares: tuple[float, ...]
    """The weight of each part."""

    encode = staticmethod(TableFeatures.with_nan)

    def link(self, total: Floats) -> Floats:
        """The scores (n, outputs) for sums of leaves (n, outputs)."""
        return total

    @property
    def capacity(self) -> float:
        return float(np.dot(self.shares, [part.capacity(self.table.width) for part in self.parts]))

    def scores(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        chunks = np.array_split(rows, len(rows) // _CHUNK_ROWS + 1)
        totals = np.concatenate([self._total(inputs, chunk, workspace) for chunk in chunks])
        return self.link(totals).astype(np.float32)

    def scores_as(self, inputs: Inputs, rows: Ints, places: Ints, domains: Ints) -> Floats:
        """Of each of `rows[places]` with its one of `domains`, for a domain-conditioned model."""
        features = self.encode(self.table, inputs, rows)[places]
        self.set_domains(features, self.table.domain_codes(domains))
        parts = zip(self.shares, self.parts, strict=True)
        total = np.sum([share * part.total(features) for share, part in parts], axis=0)
        return self.link(total).astype(np.float32)

    def set_domains(self, features: Floats, codes: Ints) -> None:
        marked = self.table.domain_features[codes]
        rows = np.flatnonzero(marked < self.table.width)
        features[rows, marked[rows]] = 1

    def _total(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        key = self.encode.__name__ + self.table.digest
        features = shared(workspace, key, rows, partial(self.encode, self.table, inputs, rows))
        terms = [
            share * shared(workspace, key + part.digest, rows, partial(part.total, features))
            for share, part in zip(self.shares, self.parts, strict=True)
        ]
        total: Floats = np.sum(terms, axis=0)
        return total

    def save(self, folder: Path) -> None:
        self.table.save(folder)
        write_arrays(folder / "shares.safetensors", shares=np.array(self.shares))
        for index, part in enumerate(self.parts):
            part.save(folder, f"trees-{index}")

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        table = TableFeatures.load(folder, assets)
        shares = tuple(read_arrays(folder / "shares.safetensors")["shares"].tolist())
        names = (f"trees-{index}" for index in range(len(shares)))
        parts = tuple(cls.part_type.load(folder, name, table.width) for name in names)
        return cls(table, parts, shares)


class ForestModel(TreeModel):
    """A forest: the leaves add up to probabilities, or with one output to a value."""

    format = "forest"

    def link(self, total: Floats) -> Floats:
        outputs = total.shape[1]
        return total if outputs == 1 else np.log(total + SMOOTHING / outputs)


def tree_capacity(heights: Floats, nodes: Ints, width: int) -> float:
    """The sum over trees of largest leaf * sqrt(2 * nodes * log(width + 2)).

    The root is the size bound for one tree on `width` features that Deep Boosting uses, less its
    factor in log m.
    """
    return float(heights @ np.sqrt(2 * nodes * np.log(width + 2)))
