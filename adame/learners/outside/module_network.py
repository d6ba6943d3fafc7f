"""A user's `nn.Module` as the body of a network, and the batches that it reads."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from adame import outside
from adame.data.inputs import Images, Inputs, require_inputs
from adame.errors import InputError
from adame.learners.base import Task, Workspace
from adame.learners.neural.architecture import Body, Reader
from adame.learners.neural.pixels import pixel_reader
from adame.learners.tabular.table_features import TableFeatures

_MAX_CATEGORIES = 64


@dataclass(frozen=True)
class ModuleArchitecture:
    kind: ClassVar[str] = "torch"
    model: str
    params: dict[str, Any]
    outputs: int
    shape: Sequence[int]
    """Of one row: (3, size, size), or the number of a table's features."""
    columns: dict[str, Any] | None
    """The `TableFeatures`, or None for images."""

    @classmethod
    def of(cls, model: str, params: dict[str, Any], size: int, task: Task) -> Self:
        params = json.loads(json.dumps(params))  # as they will be once it is saved
        if isinstance(task.inputs, Images):
            return cls(model, params, task.outputs, [3, size, size], None)
        features = TableFeatures.fit(task.inputs, task.rows, _MAX_CATEGORIES)
        return cls(model, params, task.outputs, [features.width], asdict(features))

    def build(self, stochastic_depth: float) -> Body:
        module = outside.make(self.model, self.outputs, **self.params)
        if not isinstance(module, nn.Module):
            raise InputError(f"{self.model} returned {module!r}. Return an nn.Module.")
        with outside.blamed(self.model), torch.no_grad():  # this also sizes lazy layers
            shape = getattr(module.eval()(torch.zeros(2, *self.shape)), "shape", ())
        if shape != (2, self.outputs):
            raise InputError(
                f"For a batch of the shape {(2, *self.shape)}, {self.model} gives "
                f"{tuple(shape)}. It must give logits of the shape {(2, self.outputs)}."
            )
        return _Module(module, self.outputs)

    def reader(self, inputs: Inputs, workspace: Workspace, training: bool) -> Reader:
        if self.columns is None:
            images = require_inputs(inputs, Images, self.model)
            return pixel_reader(images, self.shape[-1], workspace)
        table = TableFeatures.of(self.columns).transform(inputs, np.arange(len(inputs)), workspace)
        return lambda rows: table[rows].toarray() if sparse.issparse(table) else table[rows]


class _Module(Body):
    is_whole = True

    def __init__(self, module: nn.Module, outputs: int) -> None:
        super().__init__()
        self.module, self.width = module, outputs

    def forward(self, batch: Tensor) -> Any:
        return self.module(batch.contiguous())

    def blocks(self) -> Sequence[Sequence[nn.Parameter]]:
        owned = (list(part.parameters(recurse=False)) for part in self.module.modules())
        return [weights for weights in owned if weights]
