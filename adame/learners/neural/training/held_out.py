"""The held-out curve of one training run, and the weights at its best point."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from adame.core.arrays import Floats
from adame.learners.base import BatchLoss, Curves, Task, Workspace
from adame.learners.neural.architecture import Network, as_input
from adame.learners.neural.device import Compute
from adame.learners.objectives import losses_and_slopes, objective_at, row_weights

_MOST_POINTS = 50
_FEWEST_ROWS = 5  # smaller groups count as one, or a single row would choose the checkpoint


def without_held_rows(task: Task) -> Task:
    """What the network is built from and trained on."""
    if not isinstance(task.objective, BatchLoss):
        return task
    kept = np.flatnonzero(task.objective.held == 0)
    weights = row_weights(task)[kept]
    return replace(
        task,
        rows=task.rows[kept],
        objective=objective_at(task.objective, kept),
        weights=weights / weights.mean(),
        groups=None if task.groups is None else task.groups[kept],
    )


class HeldOutCurve:
    """After each epoch, the worst group's error and loss on the rows that a task holds out."""

    def __init__(
        self, task: Task, network: Network, workspace: Workspace, steps_per_epoch: float, steps: int
    ) -> None:
        assert isinstance(task.objective, BatchLoss)
        held = np.flatnonzero(task.objective.held)
        self._objective: Any = objective_at(task.objective, held)
        self._rows, self._network = task.rows[held], network
        self._read = network.body.reader(task.inputs, workspace, training=False)
        groups = task.objective.groups[held]
        groups = np.where(np.bincount(groups)[groups] < _FEWEST_ROWS, -1, groups)
        self._groups = np.unique(groups, return_inverse=True)[1]
        epochs = math.ceil(steps / steps_per_epoch)
        measured = [*range(0, epochs, -(-epochs // _MOST_POINTS) or 1)[1:], epochs]
        self._epochs = {min(math.ceil(n * steps_per_epoch), steps): n for n in measured}
        self.state: dict[str, Any] = {"points": [], "weights": None}
        """Each point is the error, the loss and the epoch, so the best is the least."""

    def due(self, step: int) -> bool:
        return step in self._epochs

    def measure(self, step: int, compute: Compute, batch_size: int) -> None:
        """Leaves the network in evaluation mode."""
        self._network.eval()
        parts = []
        for rows in np.array_split(self._rows, -(-len(self._rows) // batch_size)):
            with torch.no_grad(), compute.forward():
                parts.append(self._network(as_input(self._read(rows), compute.device)))
        points = self.state["points"]
        points.append((*self._figures(torch.cat(parts).cpu().numpy()), self._epochs[step]))
        if self._objective.keep_best and points[-1] == min(points):
            weights = self._network.state_dict().items()
            self.state["weights"] = {name: part.to("cpu", copy=True) for name, part in weights}

    def choose(self) -> Curves:
        """Put the weights that are kept into the network, and return what was measured."""
        if not (points := self.state["points"]):
            return {}
        kept = min(points) if self._objective.keep_best else points[-1]
        if self.state["weights"]:
            self._network.load_state_dict(self.state["weights"])
        return {
            "worst_error": tuple((epoch, error) for error, _, epoch in points),
            "worst_loss": tuple((epoch, loss) for _, loss, epoch in points),
            "kept_epoch": ((points[-1][2], float(kept[2])),),
        }

    def _figures(self, logits: Floats) -> tuple[float, float]:
        objective = self._objective
        logits = logits.astype(np.float64) + (objective.offsets or 0.0)
        loss = self._worst(losses_and_slopes(objective.plain, logits)[0])
        if objective.regression:
            return math.sqrt(2 * loss) if objective.regression == "squared" else loss, loss
        return self._worst(logits.argmax(axis=1) != objective.labels), loss

    def _worst(self, values: Floats) -> float:
        shares = self._objective.held
        totals = np.bincount(self._groups, shares * values)
        return float((totals / np.bincount(self._groups, shares)).max())
