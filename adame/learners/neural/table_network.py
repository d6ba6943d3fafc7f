"""The torch network for tables, which a loss trains when no family is a network."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from adame.data.inputs import Inputs
from adame.learners.base import Task, Workspace
from adame.learners.neural.architecture import Body, Reader
from adame.learners.tabular.table_features import TableFeatures

_MAX_CATEGORIES = 64


def fit_columns(task: Task) -> tuple[dict[str, Any], int]:
    """The `TableFeatures` of the task's rows as JSON, and how many features they give."""
    features = TableFeatures.fit(task, _MAX_CATEGORIES)
    return asdict(features), features.width


def table_reader(columns: dict[str, Any], inputs: Inputs, workspace: Workspace) -> Reader:
    table = TableFeatures.of(columns).transform(inputs, np.arange(len(inputs)), workspace)
    return lambda rows: table[rows].toarray() if sparse.issparse(table) else table[rows]


class TableBody(Body):
    """Dense layers. None normalises, so a row's features do not depend on its batch's groups."""

    kind = "table"

    def __init__(self, stochastic_depth: float = 0, **settings: Any) -> None:
        super().__init__(**settings)
        self.width = settings["width"]
        widths = [TableFeatures.of(settings["columns"]).width, *[self.width] * settings["depth"]]
        self.layers = nn.ModuleList(nn.Linear(*shape) for shape in pairwise(widths))

    def reader(self, inputs: Inputs, workspace: Workspace, training: bool) -> Reader:
        return table_reader(self.settings["columns"], inputs, workspace)

    def forward(self, batch: Tensor) -> Tensor:
        units = batch / torch.sqrt(1 + (batch / 3) ** 2)  # outliers are clipped, as `mlp` does
        for layer in self.layers:
            units = torch.dropout(layer(units).relu(), self.settings["dropout"], self.training)
        return units

    def blocks(self) -> Sequence[Sequence[nn.Parameter]]:
        return [list(layer.parameters()) for layer in self.layers]
