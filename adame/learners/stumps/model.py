"""A vote of decision stumps, which is a linear head on the answers to their questions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Features, Inputs, Texts
from adame.learners.base import Task, Workspace
from adame.learners.heads.model import Featuriser
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.tabular.table_features import TableFeatures
from adame.learners.words.ngrams import count_ngrams

SIDE = 16
_TERMS = 2500
NGRAMS = 2
_CATEGORIES = 64


@dataclass(frozen=True, eq=False)
class RawFeatures:
    """A table's columns, counts of `terms` in a text, or with neither, an image's pixels."""

    table: TableFeatures | None = None
    terms: Ints | None = None

    @classmethod
    def fit(cls, task: Task, workspace: Workspace) -> Self:
        if isinstance(task.inputs, Features):
            return cls(table=TableFeatures.fit(task, _CATEGORIES))
        if isinstance(task.inputs, Texts):
            counts = count_ngrams(task.inputs, NGRAMS, workspace)
            return cls(terms=counts.common(task, _TERMS)[0])
        return cls()

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        """(len(rows), d) float32. A missing value is the column's mean, and is marked."""
        if self.table is not None:
            return np.nan_to_num(self.table.with_nan(inputs, rows))
        if self.terms is not None:
            counts = count_ngrams(inputs, NGRAMS, workspace).of(self.terms, rows)
            return np.asarray(counts.toarray())
        from adame.learners.neural.pixels import pixel_reader

        pixels = pixel_reader(inputs, SIDE, workspace)(rows)
        return pixels.reshape(len(rows), SIDE * SIDE * 3).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Questions(Featuriser):
    """For each stump, whether a raw feature exceeds a threshold."""

    format = "stumps"

    raw: RawFeatures
    columns: Ints
    """(stumps,)"""
    thresholds: Floats
    """(stumps,)"""

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        values = self.raw.transform(inputs, rows, workspace)[:, self.columns]
        return (values > self.thresholds).astype(np.float32)

    def save(self, folder: Path) -> None:
        if self.raw.table is not None:
            self.raw.table.save(folder)
        terms = {} if self.raw.terms is None else {"terms": self.raw.terms}
        path = folder / "stumps.safetensors"
        write_arrays(path, columns=self.columns, thresholds=self.thresholds, **terms)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        stored = read_arrays(folder / "stumps.safetensors")
        table = TableFeatures.load(folder, assets) if (folder / "columns.json").exists() else None
        return cls(RawFeatures(table, stored.get("terms")), stored["columns"], stored["thresholds"])
