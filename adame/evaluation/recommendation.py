"""The row to ship, from held-out training examples alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.core.intervals import Interval
from adame.evaluation.display import plus_minus, shortened, title
from adame.evaluation.figures import Curve
from adame.evaluation.predictions import Predictions
from adame.evaluation.summary import Evaluation
from adame.methods.registry import METHODS, PER_DOMAIN

RECOMMENDED, MAJORITY = "recommended", "majority"
NO_ADVICE = (
    "No row is recommended: split.scheme is train, or an earlier release made this and "
    "`adame run` would add one."
)
_RARE = 0.3  # of an equal share
_STEPS = ("worst-domain {}", "mean {} over the domains")


@dataclass(frozen=True)
class Recommendation:
    row: str
    why: str


def recommend(
    evaluations: Sequence[Evaluation], held_out: Sequence[Predictions | None]
) -> tuple[Recommendation | None, dict[str, str]]:
    """From each replicate's. Beside it, a sentence for each method that clearly lost.

    Methods that are clearly behind the best on the worst domain drop out. With few examples that
    tells little, so those clearly behind on all domains together follow. The cheapest of the rest
    wins.
    """
    answered, first = [predictions for predictions in held_out if predictions], evaluations[0]
    left = [
        name
        for name in first.methods
        if all(name in predictions.methods for predictions in answered)
    ]
    if len(answered) < len(held_out) or not left:
        return None, {}
    drawn = {
        name: np.mean([_drawn(predictions, first, name) for predictions in answered], axis=0)
        for name in left
    }
    models = {
        name: max(evaluation.methods[name].networks for evaluation in evaluations) for name in left
    }
    figures = [step.format(title(answered[0].measure)) for step in _STEPS]
    lost: dict[str, str] = {}
    for step, figure in enumerate(figures):
        best = min(left, key=lambda name: drawn[name][step, 0])
        for name in left:
            if (gap := Interval.of(drawn[name][step] - drawn[best][step])).low > 0:
                lost[name] = f"{name} is clearly behind {best} in {figure}, by {_ranged(gap)}"
        left = [name for name in left if name not in lost]
    chosen = min(left, key=lambda name: (_narrow(name), models[name], drawn[name][0, 0]))
    why = _why(chosen, {name: draws[0] for name, draws in drawn.items()}, models, lost, figures[0])
    row = Recommendation(f"{chosen}/{first.split_names[-1]}", why)
    return row, {name: f"On held-out training rows, {text}." for name, text in lost.items()}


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


def _drawn(held_out: Predictions, evaluation: Evaluation, method: str) -> Floats:
    """(2, draws) the worst and the mean of the domains' figures, paired between methods."""
    domains = [str(domain) for domain in range(held_out.domains.max() + 1)]
    each = (
        held_out.outcomes(method, evaluation.class_names, domains)
        .estimate(held_out.measure)
        .resampled()
    )
    return np.stack([np.nanmax(each, axis=1), np.nanmean(each, axis=1)])


def _narrow(method: str) -> bool:
    """It ignores the input or most domains, so it wins only where all else is clearly worse."""
    return method == MAJORITY or (method.startswith(tuple(PER_DOMAIN)) and method not in METHODS)


def _why(
    chosen: str,
    worst: Mapping[str, Floats],
    models: Mapping[str, int],
    lost: Mapping[str, str],
    figure: str,
) -> str:
    def needs(name: str) -> str:
        return f"{models[name]} model{'s' * (models[name] != 1)}"

    best = min(worst, key=lambda name: (worst[name][0], name != chosen))
    lead = f"On held-out training rows, {chosen} has the lowest {figure}, "
    lead += f"{plus_minus(worst[best][0])}."
    if best != chosen:
        lead = (
            f"On held-out training rows, the {figure} of {chosen}, {plus_minus(worst[chosen][0])}, "
            f"is not clearly above the lowest, {plus_minus(worst[best][0])} for {best}: "
            f"the gap is {_ranged(Interval.of(worst[chosen] - worst[best]))}."
        )
    cheaper = [name for name in lost if models[name] < models[chosen] and not _narrow(name)]
    if rivals := [best] if best in lost else cheaper:
        rival = min(rivals, key=lambda name: worst[name][0])
        return f"{lead} It needs {needs(chosen)} and {rival} {models[rival]}, but {lost[rival]}."
    if best != chosen and not _narrow(best):
        return f"{lead} A prediction needs {needs(chosen)}, against {models[best]} for {best}."
    if _narrow(chosen):
        return f"{lead} Every method that learns from all domains is clearly behind."
    rest = ", and no cheaper method is known to match it" * (models[chosen] > 1)
    if tied := [name for name in worst if _narrow(name) and name not in lost]:
        rest = f", though it is not clearly ahead of {tied[0]}"
    return f"{lead} A prediction needs {needs(chosen)}{rest}."


def _ranged(found: Interval, level: str = "95%") -> str:
    digits = 3 if found.high - found.low > 0.001 else 12  # exponents only where all of it is tiny
    mean, low, high = (plus_minus(round(end, digits) + 0.0) for end in vars(found).values())
    return f"{mean} ({level}: {low} to {high})"
