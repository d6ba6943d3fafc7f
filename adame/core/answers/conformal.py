"""Split conformal prediction, with a threshold that holds in every domain at once."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from adame.arrays import Floats, Ints
from adame.core.answers.decision import Answers
from adame.core.certificate import effective_rows
from adame.errors import InputError

_KEPT = 500
_CAUTION = 1.0  # standard errors: one sample of rows calibrates all later predictions


@dataclass(frozen=True)
class Misfits:
    """How far from the truth the answers were, on rows that fitted nothing behind them."""

    ranked: list[list[float]]
    """By domain, in rising order. Of a large domain, the last of each of `_KEPT` equal runs."""
    worth: list[float]
    """The independent rows behind each."""

    @classmethod
    def of(cls, answers: Answers, labels: NDArray[Any], domains: Ints, groups: Ints) -> Self:
        if answers.probabilities.shape[1]:
            misfits = 1 - answers.probabilities[np.arange(len(labels)), labels]
        else:
            misfits = np.abs(answers.predicted - labels)
        ranked = []
        for domain in range(domains.max() + 1):
            own = misfits[domains == domain]
            count = min(len(own), _KEPT)
            ends = -(-np.arange(1, count + 1) * len(own) // count)
            ranked.append(np.sort(own)[ends - 1].tolist())
        return cls(ranked, effective_rows(domains, groups, len(ranked)).tolist())

    def thresholds(self, coverage: float) -> Floats:
        """(p,) infinite for a domain with too few rows to promise so much."""
        if not 0 < coverage < 1:
            raise InputError(f"coverage is {coverage}; give a share between 0 and 1, such as 0.9.")
        found = []
        for own, worth in zip(self.ranked, self.worth, strict=True):
            cautious = coverage + _CAUTION * math.sqrt(coverage * (1 - coverage) / worth)
            rank = max((len(own) + 1) * coverage, min(cautious, 1) * len(own))
            found.append([*own, math.inf][math.ceil(rank - 1e-9) - 1])
        return np.array(found)


def covering(answers: Answers, thresholds: Floats) -> NDArray[Any]:
    """(n, C) which classes are in each row's set, or (n, 2) the ends of its interval."""
    if not answers.probabilities.shape[1]:
        ends = np.stack([answers.predicted - thresholds, answers.predicted + thresholds], axis=1)
        return ends if answers.lowest is None else np.maximum(ends, answers.lowest)
    likeliest = answers.probabilities.max(axis=1)  # so that no set is empty
    sets: NDArray[Any] = 1 - answers.probabilities <= np.maximum(thresholds, 1 - likeliest)[:, None]
    return sets
