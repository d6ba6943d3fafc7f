"""The model that reads no input: the classes' shares, or the mean or median value."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.learners.base import Fit, Model, Task, Workspace
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.objectives import constant_scores


@dataclass(frozen=True)
class Constant:
    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        return Fit(ConstantModel(constant_scores(task).astype(np.float32)), 1.0, len(task.rows))


@dataclass(frozen=True, eq=False)
class ConstantModel(Model):
    format = "constant"

    answer: Floats

    def scores(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        return np.tile(self.answer, (len(rows), 1))

    def save(self, folder: Path) -> None:
        write_arrays(folder / "answer.safetensors", answer=self.answer)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        return cls(**read_arrays(folder / "answer.safetensors"))
