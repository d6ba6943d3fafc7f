"""What the page draws of one method in each domain: its mix-ups and calibration, or residuals."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from adame.evaluation.measures import Outcomes

_POINTS, _BINS, _ROWS_PER_BIN = 300, 10, 20


@dataclass(frozen=True)
class Confusion:
    counts: Counter[tuple[int, int]]
    """By true and predicted class."""
    sizes: Counter[int]
    calibration: list[list[float]]
    """For each bin: its mean probability, how often that came true, and a 95% interval."""

    @classmethod
    def of(cls, own: Outcomes) -> "Confusion":
        """The probability is that of the second of two classes, or else of the predicted one."""
        said, true = own.confidence.astype(float), own.predicted == own.labels
        if len(own.class_names) == 2:
            said, true = np.where(own.predicted == 1, said, 1 - said), own.labels == 1
        count = min(max(len(said) // _ROWS_PER_BIN, 3), _BINS)
        bins = np.unique((said * count).astype(int).clip(0, count - 1), return_inverse=True)[1]
        n, hits = np.bincount(bins), np.bincount(bins, true)
        low, high = (betaincinv(hits + 0.5, n - hits + 0.5, level) for level in (0.025, 0.975))
        points = np.c_[np.bincount(bins, said) / n, hits / n, low, high].tolist()
        labels = own.labels.tolist()
        pairs = zip(labels, own.predicted.tolist(), strict=True)
        return cls(Counter(pairs), Counter(labels), points)


@dataclass(frozen=True)
class Residuals:
    predicted: list[float]
    """Of a sample of the rows, like `misses`."""
    misses: list[float]
    """The truth less the prediction."""
    bias: float

    @classmethod
    def of(cls, own: Outcomes) -> "Residuals":
        misses = own.labels - own.predicted
        shown = np.random.default_rng(0).permutation(len(misses))[:_POINTS]
        return cls(own.predicted[shown].tolist(), misses[shown].tolist(), float(misses.mean()))
