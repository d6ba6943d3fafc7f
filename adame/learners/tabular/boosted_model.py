"""Boosted trees as LightGBM's text, which LightGBM scores."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from lightgbm import Booster
from lightgbm.basic import LightGBMError

from adame.arrays import Floats
from adame.hashing import digest
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.tabular.table_features import TableFeatures
from adame.learners.tabular.tree_model import TreeModel, tree_capacity


def spread(raw: Floats, outputs: int) -> Floats:
    """Scores (n, outputs) from LightGBM's. Two classes share one tree, for their difference."""
    return np.stack([-raw / 2, raw / 2]).T if outputs == 2 else raw.reshape(-1, outputs)


@dataclass(frozen=True, eq=False)
class BoostedPart:
    text: str
    """Empty if no column varies."""
    bias: Floats
    """(outputs,)"""

    @cached_property
    def digest(self) -> str:
        return digest(self)

    def capacity(self, width: int) -> float:
        lines = re.findall(r"\nleaf_value=(.*)", self.text)
        trees = [self.bias, *(np.array(line.split(), np.float64) for line in lines)]
        heights, sizes = np.array([(abs(leaves).max(), 2 * len(leaves)) for leaves in trees]).T
        return tree_capacity(heights, sizes, width)

    @cached_property
    def _booster(self) -> Booster:
        return Booster(model_str=self.text)

    def total(self, codes: Floats) -> Floats:
        if not (self.text and len(codes)):
            return np.tile(self.bias, (len(codes), 1))
        raw = np.asarray(self._booster.predict(codes, raw_score=True))
        return spread(raw, len(self.bias)) + self.bias

    def save(self, folder: Path, name: str) -> None:
        (folder / f"{name}.txt").write_bytes(self.text.encode())
        write_arrays(folder / f"{name}.safetensors", bias=self.bias)

    @classmethod
    def load(cls, folder: Path, name: str, width: int) -> Self:
        text = (folder / f"{name}.txt").read_bytes().decode()
        part = cls(text, read_arrays(folder / f"{name}.safetensors")["bias"])
        try:
            if text and part._booster.num_feature() > width:
                raise ValueError(f"{name}.txt reads more columns than the model has")
        except LightGBMError as error:
            raise ValueError(f"{name}.txt: {error}") from error
        return part


class BoostedModel(TreeModel):
    format = "lightgbm"
    part_type = BoostedPart
    encode = staticmethod(TableFeatures.codes)
