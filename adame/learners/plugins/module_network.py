"""A user's `nn.Module` as the body of a network, and the batches that it reads."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from adame.data.inputs import Images, Inputs
from adame.errors import InputError
from adame.learners.base import Task, Workspace
from adame.learners.neural.architecture import Body, Reader
from adame.learners.neural.pixels import pixel_reader
from adame.learners.neural.table_network import fit_columns, table_reader
from adame.provenance import plugins

_LAYER_INPUTS: ContextVar[list[Tensor]] = ContextVar("layer_inputs")
"""What the last layers read in the present forward pass. A server's threads share one module."""


def module_body(model: str, params: dict[str, Any], size: int, task: Task) -> Body:
    """`shape` is that of one row, and `columns` are the `TableFeatures` of a table."""
    shape, columns = [3, size, size], None
    if not isinstance(task.inputs, Images):
        columns, width = fit_columns(task)
        shape = [width]
    params = json.loads(json.dumps(params))  # as they will be once it is saved
    return ModuleBody(
        model=model, params=params, outputs=task.outputs, shape=shape, columns=columns
    )


class ModuleBody(Body):
    """With the setting `last_layers`, it gives what those layers read in place of the logits."""

    kind = "torch"
    is_whole = True

    def __init__(self, stochastic_depth: float = 0, **settings: Any) -> None:
        super().__init__(**settings)
        model, self.width, batch = settings["model"], settings["outputs"], (2, *settings["shape"])
        self.module = plugins.make(model, self.width, **settings["params"])
        if not isinstance(self.module, nn.Module):
            raise InputError(f"{model} returned {self.module!r}. Return an nn.Module.")
        with plugins.blamed(model), torch.no_grad():  # this also sizes lazy layers
            shape = getattr(self.module.eval()(torch.zeros(batch)), "shape", ())
        if shape != (2, self.width):
            raise InputError(
                f"For a batch of the shape {batch}, {model} gives {tuple(shape)}. "
                f"It must give logits of the shape {(2, self.width)}."
            )
        if layers := settings.get("last_layers"):
            for name in layers:
                self.module.get_submodule(name).register_forward_pre_hook(_keep_input)
            with torch.no_grad():
                self.width = self(torch.zeros(batch)).shape[1]

    def reader(self, inputs: Inputs, workspace: Workspace, training: bool) -> Reader:
        if (columns := self.settings["columns"]) is None:
            return pixel_reader(inputs, self.settings["shape"][-1], workspace)
        return table_reader(columns, inputs, workspace)

    def forward(self, batch: Tensor) -> Any:
        if "last_layers" not in self.settings:
            return self.module(batch.contiguous())
        return self._features_and_logits(batch)[0]

    def with_features(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        with ExitStack() as hooks:
            for name in self._last_layers():
                layer = self.module.get_submodule(name)
                hooks.enter_context(layer.register_forward_pre_hook(_keep_input))
            return self._features_and_logits(batch)

    def feature_extractor(self) -> Body:
        body = ModuleBody(**{**self.settings, "last_layers": self._last_layers()})
        body.load_state_dict(self.state_dict())
        return body

    def _last_layers(self) -> list[str]:
        """The linear and convolutional layers with one unit for each output."""
        return [
            name
            for name, layer in self.module.named_modules()
            if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d)
            and not is_lazy(layer.weight)
            and len(layer.weight) == self.settings["outputs"]
        ]

    def _features_and_logits(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        features: list[Tensor] = []
        token = _LAYER_INPUTS.set(features)
        try:
            logits = self.module(batch.contiguous())
        finally:
            _LAYER_INPUTS.reset(token)
        return torch.cat(features, dim=1) if features else logits, logits

    def blocks(self) -> Sequence[Sequence[nn.Parameter]]:
        owned = (list(part.parameters(recurse=False)) for part in self.module.modules())
        return [weights for weights in owned if weights]


def _keep_input(layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
    """Keep it as (batch, channels), averaged over any positions."""
    channels_first = arguments[0].movedim(-1, 1) if isinstance(layer, nn.Linear) else arguments[0]
    _LAYER_INPUTS.get().append(channels_first.unsqueeze(-1).flatten(2).mean(dim=2))
