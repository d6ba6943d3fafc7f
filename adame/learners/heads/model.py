"""A linear head on fitted features: the shape of every model here but trees and networks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from adame.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.learners.base import Fit, Task, Workspace
from adame.learners.model_files import read_arrays, write_arrays

_CHUNK_ROWS = 8192


class Featuriser(Protocol):
    """A fitted map from inputs to features."""

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Any:
        """(len(rows), d) float32, as an array or a SciPy CSR matrix."""

    def save(self, folder: Path) -> None: ...

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self: ...


F = TypeVar("F", bound=Featuriser)


@dataclass(frozen=True, eq=False)
class Head:
    weight: Floats
    """(d, outputs) float32"""
    bias: Floats
    """(outputs,) float32"""

    def apply(self, features: Any) -> Floats:
        """Scores (n, outputs) of `features` (n, d).

        BLAS sums in an order that depends on n. In float64 that is lost in the final rounding.
        """
        scores: Floats = features @ self.weight.astype(np.float64) + self.bias
        return scores.astype(np.float32)


@dataclass(frozen=True, eq=False)
class LinearModel(Generic[F]):
    """A subclass names its format and the type of its featuriser."""

    format: ClassVar[str]
    featuriser_type: ClassVar[type[Any]]

    featuriser: F
    head: Head

    @classmethod
    def train(cls, featuriser: F, task: Task, workspace: Workspace, penalty: float) -> Fit:
        """Fit a head from zero."""
        return cls._solve(featuriser, task, workspace, penalty, None)

    def adapt(self, task: Task, workspace: Workspace, penalty: float) -> Fit:
        """Fit a head on the same features, with its weights shrunk towards this one's."""
        return self._solve(self.featuriser, task, workspace, penalty, self.head)

    @classmethod
    def _solve(
        cls, featuriser: F, task: Task, workspace: Workspace, penalty: float, start: Head | None
    ) -> Fit:
        from adame.learners.heads.solver import solve_linear  # predicting needs no optimiser

        features = featuriser.transform(task.inputs, task.rows, workspace)
        solution = solve_linear(features, task, penalty, start)
        workspace.progress(1, 1)
        model = cls(featuriser, solution.head)
        return Fit(model, solution.capacity, solution.flops, solution.losses)

    def scores(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        scores = np.empty((len(rows), len(self.head.bias)), np.float32)
        for first in range(0, len(rows), _CHUNK_ROWS):
            part = slice(first, first + _CHUNK_ROWS)
            scores[part] = self.head.apply(self.features(inputs, rows[part], workspace))
        return scores

    def features(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Any:
        return self.featuriser.transform(inputs, rows, workspace)

    def save(self, folder: Path) -> None:
        self.featuriser.save(folder)
        write_arrays(folder / "head.safetensors", weight=self.head.weight, bias=self.head.bias)

    def bundle(self, assets: Path) -> None:
        """Nothing is borrowed, unless a subclass says so."""

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        head = Head(**read_arrays(folder / "head.safetensors"))
        return cls(cls.featuriser_type.load(folder, assets), head)
