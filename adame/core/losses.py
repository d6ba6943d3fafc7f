"""The loss of each row: cross-entropy for classes, and the squared or absolute error of a value."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from adame.arrays import Floats
from adame.core.softmax import cross_entropy

Loss: TypeAlias = Literal["log", "squared", "absolute"]

ROUNDING = 0.05
"""Within about this many standard deviations of 0 the absolute loss is rounded, for Newton."""


def row_losses(scores: Floats, targets: NDArray[Any], loss: Loss) -> tuple[Floats, Floats]:
    """Each row's loss (n,) and its gradient in `scores` (n, C). Values have one column."""
    if loss == "log":
        return cross_entropy(scores, targets)
    errors = scores - targets[:, None]
    if loss == "squared":
        return errors[:, 0] ** 2 / 2, errors
    lengths = np.hypot(errors, ROUNDING)
    return lengths[:, 0], errors / lengths
