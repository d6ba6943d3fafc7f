"""What the page draws of one method in each domain: mix-ups, calibration, residuals, columns."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from adame.evaluation.measures import Outcomes
from adame.evaluation.summary import Evaluation

_POINTS, _BINS, _ROWS_PER_BIN, _COLUMNS = 300, 10, 20, 12


@dataclass(frozen=True)
class Confusion:
    counts: Counter[tuple[int, int]]
    """By true and predicted class."""
    sizes: Counter[int]
    calibration: list[list[float]]
    """For each bin: its mean probability, how often that came true, and a 95% interval."""

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Confusion":
        """Of two classes, the probability is the positive one's. Of more, the predicted one's."""
        chance, true = outcomes.confidence.astype(float), outcomes.predicted == outcomes.labels
        if len(outcomes.class_names) == 2:
            positive = outcomes.class_names.index(outcomes.positive)
            chance, true = (
                np.where(outcomes.predicted == positive, chance, 1 - chance),
                outcomes.labels == positive,
            )
        count = min(max(len(chance) // _ROWS_PER_BIN, 3), _BINS)
        bins = np.unique((chance * count).astype(int).clip(0, count - 1), return_inverse=True)[1]
        n, hits = np.bincount(bins), np.bincount(bins, true)
        low, high = (betaincinv(hits + 0.5, n - hits + 0.5, level) for level in (0.025, 0.975))
        points = np.c_[np.bincount(bins, chance) / n, hits / n, low, high].tolist()
        labels = outcomes.labels.tolist()
        pairs = zip(labels, outcomes.predicted.tolist(), strict=True)
        return cls(Counter(pairs), Counter(labels), points)


@dataclass(frozen=True)
class Residuals:
    predicted: list[float]
    """Of a sample of the rows, like `misses`."""
    misses: list[float]
    """The truth less the prediction."""
    bias: float

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Residuals":
        misses = outcomes.labels - outcomes.predicted
        shown = np.random.default_rng(0).permutation(len(misses))[:_POINTS]
        return cls(
            outcomes.predicted[shown].tolist(), misses[shown].tolist(), -float(misses.mean())
        )


def leading_columns(evaluations: Iterable[Evaluation], method: str) -> dict[str, dict[str, float]]:
    """Those that matter most to some domain, by their mean over the replicates."""
    each = (pd.DataFrame(evaluation.importance.get(method)) for evaluation in evaluations)
    rises = pd.concat(each).groupby(level=0).mean()
    return {
        column: rises[column].to_dict()
        for column in rises.max().astype(float).nlargest(_COLUMNS).index
    }
