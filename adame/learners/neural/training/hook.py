"""The loop's public hook: a function from a `Batch` to its loss."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from adame.core.arrays import Ints
from adame.errors import InputError
from adame.learners.base import BatchLoss
from adame.learners.neural.device import to_device
from adame.provenance import plugins


@dataclass(frozen=True, eq=False)
class Batch:
    """The b examples of one step. Its tensors lie on the device that trains."""

    features: Tensor
    """(b, d) what the last layer reads."""
    logits: Tensor
    """(b, classes), or (b, 1) in a regression."""
    labels: Tensor
    """(b,) classes, or standardised values."""
    losses: Tensor
    """(b,) each example's ordinary loss, with any label smoothing, MixUp and CutMix."""
    losses_of: Callable[[Tensor], Tensor]
    """What `losses` would be for other logits."""
    groups: Tensor
    """(b,) the objective's groups, as integers below `group_count`."""
    group_count: int
    domains: Tensor
    """(b,) they are the groups, unless the objective is `worst-class`."""
    step: int
    """Counts from 0."""
    steps: int
    """How many the whole training has."""
    state: dict[str, Any]
    """Empty at first. Tensors and numbers in it reach the next step, also after resuming."""
    _on_host: dict[str, Ints] = field(repr=False)  # so that splitting never waits for the GPU

    def by_group(self, values: Tensor) -> list[Tensor]:
        """The rows of `values` (b, ...) for each group that is in the batch."""
        return _split(values, self._on_host["groups"])

    def by_domain(self, values: Tensor) -> list[Tensor]:
        """The rows of `values` (b, ...) for each domain that is in the batch."""
        return _split(values, self._on_host["domains"])

    def group_means(self, values: Tensor) -> Tensor:
        """The mean of `values` (b,) in each group that is in the batch."""
        return torch.stack([part.mean() for part in self.by_group(values)])


def _split(values: Tensor, keys: Ints) -> list[Tensor]:
    order = to_device(np.argsort(keys, kind="stable"), values.device)
    return list(values[order].split(np.unique(keys, return_counts=True)[1].tolist()))


class Hook:
    """The function that a `BatchLoss` names, with its state."""

    def __init__(self, objective: BatchLoss) -> None:
        self.objective, self.function = objective, plugins.load(objective.code)
        self.group_count = int(objective.groups.max()) + 1
        self.state: dict[str, Any] = {}

    def __call__(
        self,
        places: Ints,
        features: Tensor,
        logits: Tensor,
        losses_of: Callable[[Tensor], Tensor],
        step: int,
        steps: int,
    ) -> Tensor:
        """The loss of the task's rows at `places`."""
        objective, name, device = self.objective, self.objective.code, logits.device
        on_host = {"groups": objective.groups[places], "domains": objective.domains[places]}
        labels = objective.labels[places].astype(np.float32 if objective.regression else np.int64)
        batch = Batch(
            features=features,
            logits=logits,
            labels=to_device(labels, device),
            losses=losses_of(logits),
            losses_of=losses_of,
            groups=to_device(on_host["groups"].astype(np.int64), device),
            group_count=self.group_count,
            domains=to_device(on_host["domains"].astype(np.int64), device),
            step=step,
            steps=steps,
            state=self.state,
            _on_host=on_host,
        )
        with plugins.blamed(name):
            loss = self.function(batch, **objective.params)
        if not (isinstance(loss, Tensor) and loss.numel() == 1 and loss.requires_grad):
            found = f"the shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else repr(loss)
            raise InputError(
                f"{name} returned {found}. Return a tensor of one number that follows from "
                "batch.losses, batch.logits or batch.features, such as batch.losses.mean()."
            )
        for value in tree_leaves(self.state):
            if not (
                isinstance(value, Tensor) or type(value) in (bool, int, float, str, type(None))
            ):
                raise InputError(
                    f"{name} put a {type(value).__name__} in batch.state, which a checkpoint "
                    "cannot hold. Keep tensors and Python numbers there."
                )
        return loss.reshape(())
