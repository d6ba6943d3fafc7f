"""From scores to answers: the temperature of the probabilities, and the rule that decides.

The objective moves the decision, and no probability.
"""

from dataclasses import dataclass

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.core.losses import softmax
from adame.core.objective import GroupRisk
from adame.core.requirement import Flagging
from adame.core.tasks import Answers, ClassAnswers, ValueAnswers

_SOFTNESS = 0.2  # in logits: an example this near the boundary counts as partly wrong
_DOUBT = 20  # a group of this many examples is believed by half
COLDEST, HOTTEST = 0.01, 100.0


@dataclass(frozen=True, eq=False)
class Rule:
    offsets: Floats | None = None
    """(gates, C) added to the logits, under the gate, before deciding."""
    costs: Floats | None = None
    """(C, C) by true and then predicted class."""
    scaling: Floats | None = None
    """(2,) the centre and the spread that turn a score into a value."""
    lowest: float | None = None
    """No value is below this. It is 0 where no training label is negative, as for counts."""
    flagging: Flagging | None = None
    """Under a requirement, it alone decides."""

    def answer(self, scores: Floats, gate: Floats) -> Answers:
        if self.scaling is not None:
            values = self.scaling[0] + self.scaling[1] * scores[:, 0]
            values = values if self.lowest is None else np.maximum(values, self.lowest)
            return ValueAnswers(values, scores[:, :0], gate, self.lowest)
        if self.flagging:
            return ClassAnswers(self.flagging.decide(scores, gate), softmax(scores), gate)
        moved = scores if self.offsets is None else scores + gate @ self.offsets
        gains = moved if self.costs is None else -softmax(moved) @ self.costs
        return ClassAnswers(gains.argmax(axis=1), softmax(scores), gate)


def fit_offsets(
    logits: Floats,
    gate: Floats,
    start: Floats,
    risk: GroupRisk,
    stiffness: float,
    costs: Floats | None,
) -> Floats:
    """Offsets (gates, C) near `start` that lower the worst mixture of the groups' smoothed costs.

    Cross-entropy will not do here: where two groups with different classes look alike, it is
    least at even odds, and then the slightest lean gets one of them all wrong. `stiffness`, in
    examples, holds the offsets near `start`.
    """
    from scipy.optimize import minimize  # slow to import, and only a fit needs it

    base, shares, count = logits + gate @ start, risk.shares, logits.shape[1]
    prices = 1 - np.eye(count) if costs is None else costs * count * (count - 1) / costs.sum()
    paid = prices[risk.labels]
    features = np.c_[gate, np.full(len(gate), 3.0)]  # a move under all gates at once costs less
    worth = 1 / np.bincount(risk.groups, shares**2)
    belief = worth / (worth + _DOUBT)

    def loss(move: Floats) -> tuple[float, Floats]:
        gains = base + features @ move.reshape(-1, count)
        if costs is not None:  # in logs, so that the softness is still in logits
            chances = softmax(gains)
            gains = -np.log(expected := chances @ prices + 1e-12)
        chosen = softmax(gains / _SOFTNESS)
        each = (chosen * paid).sum(axis=1)
        errors = np.bincount(risk.groups, shares * each)
        value, mixture = risk.mixtures.smooth(errors.mean() + belief * (errors - errors.mean()))
        mixture = mixture * belief + mixture @ (1 - belief) / len(belief)
        slopes = chosen * (paid - each[:, None])
        if costs is not None:
            slopes = -chances * (slopes / expected @ prices.T)
        gradient = features.T @ (slopes * (mixture[risk.groups] * shares / _SOFTNESS)[:, None])
        pull = stiffness / len(base) * move
        return value + float(pull @ move) / 2, gradient.ravel() + pull

    zero = np.zeros(features.shape[1] * count)
    move = minimize(loss, zero, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
    moves = move.reshape(-1, count)
    offsets: Floats = start + moves[:-1] + 3.0 * moves[-1]
    return offsets


def fit_temperature(logits: Floats, labels: Ints) -> float:
    """The T that makes softmax(`logits` / T) fit `labels` best; `logits` is (n, C), `labels` (n,).

    The targets are smoothed by one imagined mistake in n + 2 examples, as in Platt scaling.
    Examples with no mistake then give a confidence of (n + 1) / (n + 2), where the plain likelihood
    would send T to zero.
    """
    from scipy.optimize import brentq  # slow to import, and only a fit needs it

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
