"""Split conformal prediction, with a threshold for each part of the rows that must be covered."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from adame.core.arrays import Bools, Floats, Ints
from adame.core.certificate import effective_rows
from adame.errors import InputError

_KEPT = 500
_CAUTION = 1.0  # standard errors: one sample of rows calibrates all later predictions


@dataclass(frozen=True)
class Misfits:
    """How far from the truth the answers were, on rows that fitted nothing behind them."""

    ranked: list[list[float]]
    """By part of the rows, in rising order. Of a large part, the last of `_KEPT` equal runs."""
    worth: list[float]
    """The independent rows behind each."""

    @classmethod
    def of(cls, misfits: Floats, parts: Sequence[Bools], groups: Ints) -> Self:
        """Each of `parts` (n,) marks the rows that get a threshold of their own."""
        ranked, worth = [], []
        for part in parts:
            size = int(part.sum())
            count = min(size, _KEPT)
            ends = -(-np.arange(1, count + 1) * size // max(count, 1))
            ranked.append(np.sort(misfits[part])[ends - 1].tolist())
            worth.append(float(effective_rows(np.zeros(size, int), groups[part], 1)[0]))
        return cls(ranked, worth)

    def thresholds(self, coverage: float) -> Floats:
        """(parts,) infinite for a part with too few rows to promise so much."""
        if not 0 < coverage < 1:
            raise InputError(f"coverage is {coverage}; give a share between 0 and 1, such as 0.9.")
        found = []
        for ranked, worth in zip(self.ranked, self.worth, strict=True):
            cautious = coverage + _CAUTION * math.sqrt(coverage * (1 - coverage) / max(worth, 1))
            rank = max((len(ranked) + 1) * coverage, min(cautious, 1) * len(ranked))
            found.append([*ranked, math.inf][math.ceil(rank - 1e-9) - 1])
        return np.array(found)
