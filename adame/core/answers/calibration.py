"""Temperature scaling."""

import numpy as np
from scipy.optimize import brentq

from adame.core.arrays import Floats, Ints
from adame.core.losses import softmax

COLDEST, HOTTEST = 0.01, 100.0


def fit_temperature(logits: Floats, labels: Ints) -> float:
    """The T that makes softmax(`logits` / T) fit `labels` best; `logits` is (n, C), `labels` (n,).

    The targets are smoothed by one imagined mistake in n + 2 rows, as in Platt scaling. Rows with
    no mistake then give a confidence of (n + 1) / (n + 2), where the plain likelihood would send
    T to zero.
    """
    rows, classes = logits.shape
    if rows == 0 or classes < 2:
        return 1.0
    logits = logits.astype(np.float64)
    of_label = logits[np.arange(rows), labels]
    others = (logits.sum(axis=1) - of_label) / (classes - 1)
    target = float(np.mean(of_label + (others - of_label) / (rows + 2)))

    def slope(log_temperature: float) -> float:
        """The loss's derivative in 1 / T. The loss is convex there, so this falls as T grows."""
        probabilities = softmax(logits / np.exp(log_temperature))
        return float(np.vdot(probabilities, logits) / rows - target)

    cold, hot = np.log(COLDEST), np.log(HOTTEST)
    at_cold, at_hot = slope(cold), slope(hot)
    if at_cold - at_hot < 1e-12:  # the logits favour no class, so no temperature changes them
        return 1.0
    if at_cold <= 0:
        return COLDEST
    if at_hot >= 0:
        return HOTTEST
    return float(np.exp(brentq(slope, cold, hot, xtol=1e-9)))
