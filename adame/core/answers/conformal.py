"""Split conformal prediction, with a threshold for each part of the rows that must be covered."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from adame.core.answers.decision import Answers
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


def misfits_of(answers: Answers, labels: NDArray[Any]) -> Floats:
    """(n,) 1 minus the probability of the true class, or the absolute error of a value."""
    if answers.probabilities.shape[1]:
        return np.asarray(1 - answers.probabilities[np.arange(len(labels)), labels])
    return np.asarray(np.abs(answers.predicted - labels))


def covering(answers: Answers, thresholds: Floats) -> NDArray[Any]:
    """(n, C) which classes are in each row's set, or (n, 2) the ends of its interval.

    `thresholds` is (n, 1), or (n, C) if each class has its own.
    """
    if not answers.probabilities.shape[1]:
        ends: Floats = answers.predicted[:, None] + thresholds * [-1, 1]
        return ends if answers.lowest is None else np.maximum(ends, answers.lowest)
    sets: Bools = 1 - answers.probabilities <= thresholds
    # Costs or an objective can choose a class that is not the likeliest. A set holds both.
    for chosen in (answers.predicted, answers.probabilities.argmax(axis=1)):
        sets[np.arange(len(sets)), chosen] = True
    return sets
