"""A linear head on fitted features: the shape of every model here but trees and networks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.learners.base import Fit, Task, Workspace
from adame.learners.heads.solver import Head, loosened_penalty, solve_linear
from adame.learners.model_files import write_arrays

_CHUNK_ROWS = 8192


class Featuriser(ABC):
    """A fitted map from inputs to features. It is saved with its head, under its `format`."""

    format: ClassVar[str]

    @abstractmethod
    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Any:
        """(len(rows), d) float32, as an array or a SciPy CSR matrix."""

    def flops(self, rows: int) -> float:
        """The arithmetic of `transform` that no other model shares."""
        return 0.0

    def notes(self) -> dict[str, str]:
        return {}

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write what the class method `load(folder, assets)` reads."""

    def bundle(self, assets: Path) -> None:
        """As `Model.bundle`."""
        return


@dataclass(frozen=True, eq=False)
class LinearModel:
    featuriser: Featuriser
    head: Head

    @property
    def format(self) -> str:
        return self.featuriser.format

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
        self.featuriser.bundle(assets)


class HeadLearner:
    """A learner that fits a featuriser, and then a head. Adapting moves the head alone."""

    penalty: float
    adapt_penalty: float

    def featuriser(self, task: Task, workspace: Workspace) -> Featuriser:
        raise NotImplementedError

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        if start is not None:
            return fit_head(start.featuriser, task, workspace, self.adapt_penalty, start.head)
        return fit_head(self.featuriser(task, workspace), task, workspace, self.penalty)


def fit_head(
    featuriser: Featuriser,
    task: Task,
    workspace: Workspace,
    penalty: float,
    start: Head | None = None,
    loosen: bool = False,
) -> Fit:
    """The weights are shrunk towards those of `start`, or else towards zero.

    With `loosen`, the penalty is lowered where cross-validation clearly calls for that.
    """
    features = featuriser.transform(task.inputs, task.rows, workspace)
    if loosen:
        penalty = loosened_penalty(features, task, start, penalty, workspace)
    solution = solve_linear(features, task, penalty, start, workspace)
    workspace.progress(1, 1)
    flops = solution.flops + (0 if start else featuriser.flops(len(task.rows)))
    model = LinearModel(featuriser, solution.head)
    return Fit(model, solution.capacity, flops, solution.losses, featuriser.notes())
