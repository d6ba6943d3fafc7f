"""The model that reads no input: the classes' shares, or the mean or median value."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from adame.arrays import Floats, Ints
from adame.data.inputs import Inputs, Kind
from adame.learners.base import Fit, Labels, Model, Task, Values, Workspace
from adame.learners.model_files import read_arrays, write_arrays


@dataclass(frozen=True)
class Constant:
    reads: ClassVar[tuple[Kind, ...]] = ("image", "text", "table")

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        goal, weights = task.objective, task.weights
        assert isinstance(goal, Labels | Values)
        if isinstance(goal, Labels):
            answer = np.log(np.bincount(goal.labels, weights, task.outputs) + 0.5)
        elif goal.absolute:
            answer = np.quantile(goal.values, [0.5], method="inverted_cdf", weights=weights)
        else:
            answer = np.average(goal.values, weights=weights, keepdims=True)
        return Fit(ConstantModel(answer.astype(np.float32)), capacity=1.0, flops=len(task.rows))

    def smoke(self) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class ConstantModel:
    format: ClassVar[str] = "constant"

    answer: Floats

    def scores(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        return np.tile(self.answer, (len(rows), 1))

    features = scores

    def save(self, folder: Path) -> None:
        write_arrays(folder / "answer.safetensors", answer=self.answer)

    def bundle(self, assets: Path) -> None:
        """It borrows nothing."""

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        return cls(**read_arrays(folder / "answer.safetensors"))
