"""A user's `nn.Module` as the body of a network, and the batches that it reads."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from adame import outside
from adame.data.inputs import Images, Inputs
from adame.errors import InputError
from adame.learners.base import Task, Workspace
from adame.learners.neural.architecture import Body, Reader
from adame.learners.neural.pixels import pixel_reader
from adame.learners.tabular.table_features import TableFeatures

_MAX_CATEGORIES = 64


def module_body(model: str, params: dict[str, Any], size: int, task: Task) -> Body:
    """`shape` is that of one row, and `columns` are the `TableFeatures` of a table."""
    shape, columns = [3, size, size], None
    if not isinstance(task.inputs, Images):
        features = TableFeatures.fit(task.inputs, task.rows, _MAX_CATEGORIES)
        shape, columns = [features.width], asdict(features)
    params = json.loads(json.dumps(params))  # as they will be once it is saved
    return ModuleBody(
        model=model, params=params, outputs=task.outputs, shape=shape, columns=columns
    )


class ModuleBody(Body):
    kind = "torch"
    is_whole = True

    def __init__(self, stochastic_depth: float = 0, **settings: Any) -> None:
        super().__init__(**settings)
        model, self.width, batch = settings["model"], settings["outputs"], (2, *settings["shape"])
        self.module = outside.make(model, self.width, **settings["params"])
        if not isinstance(self.module, nn.Module):
            raise InputError(f"{model} returned {self.module!r}. Return an nn.Module.")
        with outside.blamed(model), torch.no_grad():  # this also sizes lazy layers
            shape = getattr(self.module.eval()(torch.zeros(batch)), "shape", ())
        if shape != (2, self.width):
            raise InputError(
                f"For a batch of the shape {batch}, {model} gives {tuple(shape)}. "
                f"It must give logits of the shape {(2, self.width)}."
            )

    def reader(self, inputs: Inputs, workspace: Workspace, training: bool) -> Reader:
        if (columns := self.settings["columns"]) is None:
            return pixel_reader(inputs, self.settings["shape"][-1], workspace)
        table = TableFeatures.of(columns).transform(inputs, np.arange(len(inputs)), workspace)
        return lambda rows: table[rows].toarray() if sparse.issparse(table) else table[rows]

    def forward(self, batch: Tensor) -> Any:
        return self.module(batch.contiguous())

    def blocks(self) -> Sequence[Sequence[nn.Parameter]]:
        owned = (list(part.parameters(recurse=False)) for part in self.module.modules())
        return [weights for weights in owned if weights]
