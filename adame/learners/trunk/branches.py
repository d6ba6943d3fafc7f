"""From a trained trunk to one network that also holds each domain's expert, and Q.

The block that each expert copies is a ResNet's last residual block, a vision transformer's last
layer, or the output projection of BERT's. ALBERT repeats one layer, so its experts share little.
"""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adame.core.arrays import Ints
from adame.errors import InputError
from adame.learners.base import Fit, Labels, Task, Workspace
from adame.learners.heads.model import fit_head
from adame.learners.last_layer import BaseFeatures
from adame.learners.neural.architecture import Body, Copies, Network, as_input
from adame.learners.neural.network_model import NetworkModel
from adame.learners.objectives import row_weights, sampled

_Q_ROWS, _Q_PENALTY = 10_000, 0.03


@dataclass(frozen=True, eq=False)
class Branches:
    """Its model's scores are the trunk's, then each expert's, then Q's."""

    domains: Ints
    """(m,) each task row's domain, or -1 if it has none."""
    count: int
    trunk_flops: float

    def fit(self, learner: Any, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        trunk = replace(start, network=deepcopy(start.network))
        body = trunk.network.body
        sample = body.reader(task.inputs, workspace, training=False)(task.rows[[0, -1]])
        fork = body.settings["fork"] = last_block(body, as_input(sample, torch.device("cpu")))
        learner = replace(learner, adapt=replace(learner.adapt, last_blocks=1))
        blocks, heads = [body.get_submodule(fork)], [trunk.network.head]
        fits: list[Fit] = []
        for domain in range(self.count):
            chosen = self.domains == domain
            chosen |= not chosen.any()  # all of a small domain may be held out
            focused = sampled(replace(task, weights=row_weights(task) * chosen), len(chosen))
            path = workspace.checkpoint and workspace.checkpoint.with_suffix(f".{domain}")
            fit = learner.fit(focused, replace(workspace, checkpoint=path), trunk)
            blocks.append(fit.model.network.body.get_submodule(fork))
            heads.append(fit.model.network.head)
            fits.append(replace(fit, model=trunk))  # or every expert's trunk would stay in memory
        q_weight, q_bias = self._q_head(trunk, task, workspace)

        body.settings["copies"] = len(blocks)
        network = Network(body, len(heads) * task.outputs + self.count)
        body.set_submodule(fork, Copies(blocks))
        weight = torch.block_diag(*(head.weight for head in heads))
        q_weight = torch.nn.functional.pad(q_weight, (0, body.width - q_weight.shape[1]))
        bias = torch.cat([*(head.bias for head in heads), q_bias])
        network.head.load_state_dict({"weight": torch.cat([weight, q_weight]), "bias": bias})
        flops = self.trunk_flops + sum(fit.flops for fit in fits)
        widest = max(fits, key=lambda fit: fit.capacity)
        return replace(widest, model=NetworkModel(network, trunk.drift), flops=flops)

    def _q_head(self, trunk: NetworkModel, task: Task, workspace: Workspace) -> tuple[Tensor, ...]:
        """A logistic regression of the domain on the trunk's features: (p, width), and (p,)."""
        goal, known = Labels(self.domains), (self.domains >= 0).astype(np.float64)
        task = sampled(replace(task, objective=goal, outputs=self.count, weights=known), _Q_ROWS)
        features = BaseFeatures.fit(trunk, sampled(task, 128), workspace)
        fitted: Any = fit_head(features, task, workspace, _Q_PENALTY).model
        weight = fitted.head.weight / features.scale
        return torch.tensor(weight.T), torch.tensor(fitted.head.bias - features.centre @ weight)


def last_block(body: Body, sample: Tensor) -> str:
    """The name of the last, smallest module with a weight matrix whose copies can run side by side.

    They can if no residual path goes round it. Trying finds that out for any architecture.
    """
    expected = body(sample).repeat_interleave(2, 0)
    for name, module in reversed(list(body.named_modules())[1:]):
        if any(weight.ndim > 1 for weight in module.parameters()):
            body.set_submodule(name, Copies([module, module]))
            try:
                with suppress(Exception):  # Each architecture fails in its own way.
                    found = body(sample)
                    if found.shape == expected.shape and found.allclose(expected, 1e-3, 1e-3):
                        return str(name)
            finally:
                body.set_submodule(name, module)
    raise InputError("The trunk has no last block that experts can copy. Choose another model.")
