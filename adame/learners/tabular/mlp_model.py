"""A table network's inputs and layers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from adame.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.learners.base import Model, Workspace
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.tabular.table_features import TableFeatures

_CHUNK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class MlpModel(Model):
    format = "mlp"

    table: TableFeatures
    ramps: Floats
    """(3, ramps) for each quantile range of a number: its column, middle and half length."""
    weights: tuple[Floats, ...]
    """Each layer's matrix (inputs, outputs) and then its bias, as float32."""

    def encode(self, inputs: Inputs, rows: Ints) -> Floats:
        """(n, d) the table's features, then ramps that each rise across one quantile range."""
        features, count = self.table.with_nan(inputs, rows), len(self.table.numbers)
        numbers = np.nan_to_num(features[:, :count]).clip(-1e4, 1e4)
        # RealMLP's smooth clipping (Holzmüller, Grinsztajn and Steinwart 2024).
        features[:, :count] = numbers / np.sqrt(1 + (numbers / 3) ** 2)
        columns, middles, halves = self.ramps
        ramps = ((numbers[:, columns.astype(int)] - middles) / halves).clip(-1, 1)
        return np.hstack([features, ramps / 2])

    def scores(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        return self._layer(inputs, rows, -1)

    def features(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        return self._layer(inputs, rows, -2)

    def _layer(self, inputs: Inputs, rows: Ints, index: int) -> Floats:
        """BLAS sums in an order that depends on rows and threads. From float64 that rounds away."""
        chunks = np.array_split(rows, len(rows) // _CHUNK_ROWS + 1)
        encoded = (self.encode(inputs, own).astype(np.float64) for own in chunks)
        return np.vstack([forward(self.weights, one)[index].astype(np.float32) for one in encoded])

    def save(self, folder: Path) -> None:
        self.table.save(folder)
        layers = {str(index): array for index, array in enumerate(self.weights)}
        write_arrays(folder / "layers.safetensors", ramps=self.ramps, **layers)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        arrays = read_arrays(folder / "layers.safetensors")
        weights = tuple(arrays[str(index)] for index in range(len(arrays) - 1))
        return cls(TableFeatures.load(folder, assets), arrays["ramps"], weights)


def forward(weights: tuple[Floats, ...], inputs: Floats, kept: Floats | float = 1) -> list[Floats]:
    """The inputs (n, d), each hidden layer's units times the dropout mask `kept`, and scores."""
    units = [inputs]
    for matrix, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        units.append(np.maximum(units[-1] @ matrix + bias, 0) * kept)
    return [*units, units[-1] @ weights[-2] + weights[-1]]
