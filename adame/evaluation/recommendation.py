"""The row to ship, from held-out training examples alone.

A worst domain's error is noisy, so whichever method has the lowest is mostly the luckiest. The rule
therefore starts from `adame`, which has weighed the pool's members and their cost already, and asks
for evidence before it moves: that another method is better, or that a cheaper one is as good.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log2

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.core.intervals import Interval
from adame.evaluation.display import plus_minus, shortened, title
from adame.evaluation.figures import Curve
from adame.evaluation.predictions import Predictions
from adame.evaluation.summary import ADAME, Evaluation
from adame.methods.registry import METHODS, PER_DOMAIN

RECOMMENDED, MAJORITY = "recommended", "majority"
NO_ADVICE = (
    "No row is recommended: split.scheme is train, or an earlier release made this and "
    "`adame run` would add one."
)
_RARE = 0.3  # of an equal share
_PRICE = 0.02  # the share of the error that may be given up to halve the cost of a prediction


@dataclass(frozen=True)
class Recommendation:
    row: str
    why: str


@dataclass(frozen=True, eq=False)
class _Contender:
    name: str
    algorithm: str
    worst: Floats
    """(1 + draws,) the worst domain's held-out figure, then its bootstrap, paired with others'."""
    mean: Floats
    """The same of the mean over the domains."""
    cost: float
    """Of a prediction."""

    @property
    def is_narrow(self) -> bool:
        """It ignores the input or most domains, so it wins only where all else is clearly worse."""
        of_a_domain = self.algorithm.startswith(tuple(PER_DOMAIN)) and self.algorithm not in METHODS
        return of_a_domain or self.algorithm == MAJORITY

    @property
    def charged(self) -> float:
        """Its figures with the price of its time. The mean steadies the worst domain's."""
        return float(np.sqrt(self.worst[0] * self.mean[0]) * (1 + _PRICE) ** log2(self.cost))

    def can_replace(self, other: "_Contender") -> bool:
        """It is cheaper, and even at the end of its intervals loses no more than that is worth."""
        allowed = (1 + _PRICE) ** log2(other.cost / self.cost) - 1
        pairs = (self.worst, other.worst), (self.mean, other.mean)
        close = (Interval.of(ours - theirs).high <= allowed * theirs[0] for ours, theirs in pairs)
        return allowed > 0 and not self.is_narrow and all(close)


def recommend(
    evaluations: Sequence[Evaluation],
    held_out: Sequence[Predictions | None],
    only: str | None = None,
) -> tuple[Recommendation | None, dict[str, str]]:
    """From each replicate's. Beside it, a sentence for each method that clearly lost.

    If `only` one method can be shipped, as with an estimator, the advice says how that one fares.
    """
    answered = [predictions for predictions in held_out if predictions]
    contenders = [
        _contender(name, evaluations, answered)
        for name in evaluations[0].methods
        if len(answered) == len(held_out) and all(name in each.methods for each in answered)
    ]
    if not contenders:
        return None, {}
    measure, short = title(answered[0].measure), _promising_less(contenders, evaluations)
    contenders = [c for c in contenders if c.name == only or c.name not in short]
    lost = _clearly_behind(contenders, measure) | short
    favourite = min(
        [c for c in contenders if c.name == only] or [c for c in contenders if c.name not in lost],
        key=lambda c: (c.is_narrow, c.algorithm != ADAME, c.charged),
    )
    cheaper = [] if only else [c for c in contenders if c.can_replace(favourite)]
    chosen = min(cheaper, key=lambda c: (c.charged, c.cost), default=favourite)
    why = _standing(chosen, contenders, measure)
    if chosen is not favourite:
        lost.pop(chosen.name, None)
        why += " " + _saving(chosen, favourite)
    elif reason := _reason(chosen, contenders, lost):
        why += " " + reason
    row = Recommendation(f"{chosen.name}/{evaluations[0].split_names[-1]}", why)
    return row, {name: f"On held-out training rows, {text}." for name, text in lost.items()}


def _contender(
    name: str, evaluations: Sequence[Evaluation], held_out: Sequence[Predictions]
) -> _Contender:
    """Replicates share their examples, so they share their draws, and are no fresh evidence."""
    drawn = []
    for predictions in held_out:
        domains = [str(domain) for domain in range(predictions.domains.max() + 1)]
        outcomes = predictions.outcomes(name, evaluations[0].class_names, domains)
        each = outcomes.estimate(predictions.measure).resampled()
        drawn.append([np.nanmax(each, axis=1), np.nanmean(each, axis=1)])
    results = [evaluation.methods[name] for evaluation in evaluations]
    cost = float(np.mean([result.prediction_cost or 1.0 for result in results]))
    worst, mean = np.mean(drawn, axis=0)
    return _Contender(name, results[0].algorithm or name, worst, mean, cost)


def _promising_less(
    contenders: Sequence[_Contender], evaluations: Sequence[Evaluation]
) -> dict[str, str]:
    """Under a requirement, a low figure counts for nothing if it comes of not meeting that."""
    rules = {c.name: [each.methods[c.name].requirement for each in evaluations] for c in contenders}
    unmet = {name: max(rule.unmet if rule else 0 for rule in each) for name, each in rules.items()}
    # Flagging every row meets any recall, so the row that ignores the input sets no standard.
    best = min(contenders, key=lambda c: (c.is_narrow, unmet[c.name])).name
    return {
        name: f"{name} is not shown to meet the requirement in as many domains as {best}"
        for name in unmet
        if unmet[name] > unmet[best]
    }


def _clearly_behind(contenders: Sequence[_Contender], measure: str) -> dict[str, str]:
    """In the worst domain. With few examples that tells little, so then on the mean.

    A method may give up as much of the mean as it gains in the worst domain, since that is its aim.
    """
    lost: dict[str, str] = {}

    def drop(loser: _Contender, best: _Contender, figure: str, gap: Interval) -> None:
        lost[loser.name] = (
            f"{loser.name} is clearly behind {best.name} in {figure}, by {_ranged(gap)}"
        )

    best = min(contenders, key=lambda c: c.worst[0])
    for other in contenders:
        if (gap := Interval.of(other.worst - best.worst)).low > 0:
            drop(other, best, f"worst-domain {measure}", gap)
    left = [other for other in contenders if other.name not in lost]
    best = min(left, key=lambda c: c.mean[0])
    for other in left:
        gained = max(best.worst[0] - other.worst[0], 0)
        if (gap := Interval.of(other.mean - best.mean)).low > gained:
            drop(other, best, f"mean {measure} over the domains", gap)
    return lost


def _standing(chosen: _Contender, contenders: Sequence[_Contender], measure: str) -> str:
    best, figure = min([chosen, *contenders], key=lambda c: c.worst[0]), plus_minus(chosen.worst[0])
    if best is chosen:
        return (
            f"On held-out training rows, {chosen.name} has the lowest worst-domain {measure}, "
            f"{figure}."
        )
    return (
        f"On held-out training rows, the worst-domain {measure} of {chosen.name} is {figure}, "
        f"which is {_ranged(Interval.of(chosen.worst - best.worst))} above that of {best.name}."
    )


def _saving(chosen: _Contender, favourite: _Contender) -> str:
    most = max(Interval.of(chosen.worst - favourite.worst).high, 0) / (favourite.worst[0] or 1)
    return (
        f"It predicts at {chosen.cost / favourite.cost:.2g} of the cost of {favourite.name}, and "
        f"the interval leaves it at most {most:.1%} worse."
    )


def _reason(chosen: _Contender, contenders: Sequence[_Contender], lost: Mapping[str, str]) -> str:
    """Why the lowest figure did not win, or else why the cheapest method did not."""
    best = min([chosen, *contenders], key=lambda c: c.worst[0])
    if chosen.name in lost:
        return f"It is the only model at hand, but {lost[chosen.name]}."
    if chosen.is_narrow:
        return "Every method that learns from all domains is clearly behind."
    if best.name in lost:
        return f"However, {lost[best.name]}."
    if best is not chosen:
        return "A gap that small is often luck."
    if tied := [c.name for c in contenders if c.is_narrow and c.name not in lost]:
        return f"It is not clearly ahead of {tied[0]}."
    cheapest = min([chosen, *(c for c in contenders if not c.is_narrow)], key=lambda c: c.cost)
    if cheapest is chosen:
        return ""
    return (
        f"The cheapest, {cheapest.name}, predicts at {cheapest.cost / chosen.cost:.2g} of its "
        f"cost, and is behind by {_ranged(Interval.of(cheapest.worst - chosen.worst))}."
    )


def rare_class(labels: Ints) -> int | None:
    """The smallest class, if a model could miss it and still have a low error."""
    sizes = np.bincount(labels)
    return int(sizes.argmin()) if sizes.min() < _RARE * sizes.mean() else None


def missed_class(row: Recommendation, evaluation: Evaluation, held_out: Predictions) -> str | None:
    """A warning, if the plain error has led to a model that misses most of a rare class."""
    if held_out.measure != "error" or (rare := rare_class(held_out.labels)) is None:
        return None
    method = row.row.removesuffix(f"/{evaluation.split_names[-1]}")
    of_class = held_out.labels == rare
    if not of_class.any() or (missed := held_out.wrong(method)[of_class].mean()) <= 0.5:
        return None
    return (
        f"On held-out training rows, {method} misses {missed:.0%} of the rare class "
        f"{shortened(evaluation.class_names[rare], 40)}. If it matters, set objective: balanced."
    )


def curve_note(curve: Curve) -> str:
    """The learning curve's verdict, as one sentence."""
    verdict = f"is {curve.verdict}"
    if curve.verdict == "cannot tell":
        verdict = "may be short of data or just hard (its learning curve cannot tell)"
    return (
        f"The worst domain, {shortened(curve.domain, 40)}, {verdict}: twice its "
        f"{curve.rows[-1]:,} training rows would lower the {curve.family} model's "
        f"{title(curve.measure)} of {plus_minus(curve.points[-1].mean)} by about "
        f"{_ranged(curve.gain, 'likely')}."
    )


def _ranged(found: Interval, level: str = "95%") -> str:
    digits = 3 if found.high - found.low > 0.001 else 12  # exponents only where all of it is tiny
    mean, low, high = (plus_minus(round(end, digits) + 0.0) for end in vars(found).values())
    return f"{mean} ({level}: {low} to {high})"
