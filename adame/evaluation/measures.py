"""Every measure, by its name: `[weighted_][balanced_|worst_class_]LOSS`, or `recall/CLASS`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Bools, Floats, Ints
from adame.core.certificate import certify
from adame.core.intervals import RANKING, Estimate, ranking_loss
from adame.core.tasks import PredictionTask, task_of
from adame.methods.params import ObjectiveParams

RECALL = "recall/"
GAINS = (RECALL, *RANKING, "r2", "precision")
"""More of these is better. Each is estimated as the loss that is 1 minus it."""
OF_DECISION = ("flagged", "missed", "precision")
"""Under a requirement. The first two are shares of all examples, so that every domain has them."""

_OF_OBJECTIVE = {"error": "", "balanced": "balanced_", "worst-class": "worst_class_"}
_BINS = 15


def measure_of(objective: ObjectiveParams, task: PredictionTask, weighted: bool) -> str:
    """The name of the objective's own measure."""
    if objective.require:
        return "flagged" if "recall" in objective.require else "missed"
    loss = "cost" if objective.costs else task.loss(objective.loss).measure
    return "weighted_" * weighted + _OF_OBJECTIVE[objective.kind] + loss


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What one method said of some examples, beside the truth. See `Predictions` for the arrays."""

    class_names: Sequence[str]
    domain_names: Sequence[str]
    labels: NDArray[Any]
    domains: Ints
    groups: Ints
    weights: Floats | None
    costs: Floats | None
    predicted: NDArray[Any]
    confidence: Floats
    log_odds: Floats | None = None
    positive_log_odds: Floats | None = None
    positive: str | None = None
    """The class that the ranking measures are about. With none, there are no such measures."""
    required: str | None = None
    """The class that a requirement is about."""

    @property
    def task(self) -> PredictionTask:
        return task_of(self.class_names)

    @property
    def names(self) -> list[str]:
        """The measures that any objective gets. The first is the plain one."""
        names = list(self.task.measures)
        names += ["cost"] * (self.costs is not None)
        names += [f"weighted_{names[0]}"] * (self.weights is not None)
        if self.log_odds is not None:
            names += ["log_loss", "calibration_error"]
            names += RANKING if self.positive is not None else ()
        names += OF_DECISION if self.required is not None else ()
        return names + [RECALL + name for name in self.task.present(self.labels)]

    def take(self, rows: Bools | Ints) -> "Outcomes":
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray) and k != "costs"}
        taken: dict[str, Any] = {name: array[rows] for name, array in arrays.items()}
        return replace(self, **taken)

    def pooled(self) -> "Outcomes":
        return replace(self, domains=0 * self.domains, domain_names=["all"])

    @np.errstate(divide="ignore", invalid="ignore")
    def estimate(self, name: str) -> Estimate:
        if name.startswith(RECALL):
            label = self.class_names.index(name.removeprefix(RECALL))
            return self.take(self.labels == label).estimate("error")
        if name in RANKING:
            return self._ranking(name != "auroc")
        weights = self._weights(name)
        by_class = "balanced" in name or "worst_class" in name
        is_share = name.endswith("error") or name in OF_DECISION
        found = self._mean(self.losses(name), weights, by_class, is_share)
        values, influence = found.values, found.influence
        if "balanced" in name:
            classes = np.isfinite(values).sum(axis=1, keepdims=True)
            values, part = (
                np.nansum(values, 1, keepdims=True) / classes,
                1 / classes[self.domains, 0],
            )
            found = replace(found, cells=self.domains, shares=part * found.shares)
            influence = part * influence
        elif name.endswith("rmse"):
            values = np.sqrt(values)
            influence = influence / (2 * values[self.domains, 0])
        elif name == "r2":
            centred = self.labels - self._mean(self.labels).values[self.domains, 0]
            spread = self._mean(np.where(np.abs(centred) > 1e-12 * abs(self.labels), centred**2, 0))
            values = np.where(spread.values > 0, values / spread.values, np.nan)
            influence = influence - values[self.domains, 0] * spread.influence
            influence = influence / spread.values[self.domains, 0]
        return replace(found, values=values, influence=np.nan_to_num(influence))

    def limits(self, name: str, delta: float) -> Floats:
        """The certificate of a measure of errors or costs, for each domain that has examples."""
        most = self.costs.max() or 1 if self.costs is not None and name.endswith("cost") else None
        losses = self.losses(name) / most if most else self.losses(name)
        classes = self.labels if "balanced" in name or "worst_class" in name else None
        merge = np.nanmean if "balanced" in name else np.nanmax
        weights = self._weights(name)
        return (most or 1) * certify(
            losses, self.domains, self.groups, delta, weights, classes, merge
        )

    def losses(self, name: str) -> NDArray[Any]:
        """(n,) what the measure takes a mean of."""
        errors = self.task.errors(self.predicted, self.labels)
        if name in OF_DECISION:
            label = self.class_names.index(self.required)
            flagged, positive = self.predicted == label, self.labels == label
            faults = flagged, positive & ~flagged, ~(positive & flagged)
            return np.asarray(faults[OF_DECISION.index(name)])
        if name.endswith(("rmse", "r2")):
            return np.asarray(np.square(errors))
        if name.endswith("cost") and self.costs is not None:
            return np.asarray(self.costs[self.labels, self.predicted])
        if name == "log_loss" and self.log_odds is not None:
            return np.logaddexp(0, -self.log_odds.astype(np.float64))
        if name == "calibration_error":
            bins = self.domains * _BINS + (self.confidence * _BINS).astype(int).clip(0, _BINS - 1)
            gaps = self.confidence.astype(np.float64) - ~errors
            return np.asarray(gaps * np.sign(np.bincount(bins, gaps))[bins])
        return errors

    def _weights(self, name: str) -> Floats | None:
        """An example of weight 0 keeps a trace, as it does in the fit."""
        if name == "precision":  # with nothing flagged it is 0, as in scikit-learn
            return np.asarray(self.losses("flagged") + 1e-12)
        return self.weights + 1e-12 if self.weights is not None and "weighted" in name else None

    def _mean(
        self,
        losses: NDArray[Any],
        weights: Floats | None = None,
        by_class: bool = False,
        fraction: bool = False,
    ) -> Estimate:
        width = len(self.class_names) if by_class else 1
        cells = self.domains * width + self.labels if by_class else self.domains
        weights = np.ones(len(cells)) if weights is None else weights
        totals = np.bincount(cells, weights, len(self.domain_names) * width)
        means = np.bincount(cells, weights * losses, len(totals)) / totals
        shares = weights / totals[cells]
        influence = shares * (losses - means[cells])
        return Estimate(means.reshape(-1, width), cells, self.groups, shares, influence, fraction)

    def _ranking(self, precision: bool) -> Estimate:
        assert self.log_odds is not None
        positive = self.labels == self.class_names.index(self.positive)
        if (scores := self.positive_log_odds) is None:  # there are two classes
            scores = np.where(positive, self.log_odds, -self.log_odds)
        found, order = self.estimate("balanced_error"), self.domains.argsort()
        for rows in np.split(order, np.flatnonzero(np.diff(self.domains[order])) + 1):
            loss, found.influence[rows] = ranking_loss(scores[rows], positive[rows], precision)
            found.values[self.domains[rows[0]]] = loss
        return found
