"""Outside code for the tests, sound and faulty."""

from dataclasses import dataclass

import numpy as np

from adame.learners.base import Fit
from adame.learners.objectives import targets


@dataclass
class Doses:
    """Scores by the distance to each class's mean dose."""

    fault: str = ""

    def fit(self, task, workspace, start=None):
        doses, shares = task.inputs.frame["dose"].to_numpy(), targets(task)
        means = doses[task.rows] @ shares / (shares.sum(axis=0) + 1e-9)
        means = np.where(shares.any(axis=0), means, 1e4)
        if self.fault == "raises":
            return {}["dose"]
        if self.fault == "peeks":
            means += doses.mean() / 100
        if self.fault == "changes its start" and start:
            start.means += 1
        return Fit(Means(means[:-1] if self.fault == "shape" else means))


@dataclass
class Means:
    means: np.ndarray

    def scores(self, inputs, rows, workspace):
        return -abs(inputs.frame["dose"].to_numpy()[rows, None] - self.means) / 20

    def save(self, folder):
        np.save(folder / "means.npy", self.means)

    @classmethod
    def load(cls, folder, assets):
        return cls(np.load(folder / "means.npy"))


def convolutions(outputs):
    from torch import nn

    class Viewed(nn.Sequential):
        def forward(self, images):
            return self[1](self[0](images).view(len(images), -1))  # fails on channels_last

    return Viewed(nn.Conv2d(3, 4, 3, stride=2), nn.LazyLinear(outputs))


def dense(outputs, extra=0):
    from torch import nn

    return nn.Sequential(nn.LazyLinear(8), nn.BatchNorm1d(8), nn.Linear(8, outputs + extra))
