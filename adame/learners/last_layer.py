"""Deep feature reweighting (Kirichenko et al. 2023): a new last layer on a trained model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.learners.base import Fit, Model, Task, Workspace
from adame.learners.heads.model import Featuriser, fit_head
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.model_folders import load_model, save_model

_SAMPLE_ROWS = 1024  # enough for a mean and one scale, and spares a network a second full pass


@dataclass(frozen=True)
class LastLayer:
    """Logistic regression on `start.features`. The task's weights do the balancing."""

    penalty: float = 0.1
    """The L2 penalty, for features whose rows have length 1."""

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        """`start` is any learner's model."""
        features = BaseFeatures.fit(feature_extractor(start), task, workspace)
        return fit_head(features, task, workspace, self.penalty)


def feature_extractor(model: Any) -> Any:
    """A model whose last layer is hidden inside it, as a user's module's is, can open it up."""
    return model.feature_extractor() if hasattr(model, "feature_extractor") else model


@dataclass(frozen=True, eq=False)
class BaseFeatures(Featuriser):
    """The base's features, centred if dense, and scaled so that a typical row has length 1."""

    format = "last-layer"

    base: Model
    centre: Floats
    """(d,)"""
    scale: Floats
    """(1,)"""

    @classmethod
    def fit(cls, base: Model, task: Task, workspace: Workspace) -> Self:
        sample = np.sort(np.random.default_rng(task.seed).permutation(task.rows)[:_SAMPLE_ROWS])
        features = base.features(task.inputs, sample, workspace)
        if sparse.issparse(features):
            centre, values = np.zeros(features.shape[1]), features.data
        else:
            centre = features.mean(axis=0, dtype=np.float64)
            values = features - centre
        length = np.sqrt(np.sum(values**2) / len(sample))
        scale = np.array([length if length > 1e-6 else 1], np.float32)
        return cls(base, centre.astype(np.float32), scale)

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Any:
        features = self.base.features(inputs, rows, workspace)
        centred = features.tocsr() if sparse.issparse(features) else features - self.centre
        return (centred / self.scale[0]).astype(np.float32)

    def save(self, folder: Path) -> None:
        save_model(self.base, folder / "base")
        write_arrays(folder / "features.safetensors", centre=self.centre, scale=self.scale)

    def bundle(self, assets: Path) -> None:
        self.base.bundle(assets)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        base = load_model(folder / "base", assets)
        return cls(base, **read_arrays(folder / "features.safetensors"))
