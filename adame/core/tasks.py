"""Classification and regression, and all that differs between them.

A task owns its labels, its loss and its measures, and its answers own their sets or intervals.
Callers ask them, and test `is_regression` only where a feature exists for one task alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Bools, Floats, Ints
from adame.core.losses import AbsoluteError, CrossEntropy, Loss, SquaredError

_NORMAL_GAP = 1.645  # nine tenths of a normal law lie within so many standard deviations
_WILD = 1e4  # in spreads: a median does not mind the cut, and forests store half precision


@dataclass(frozen=True)
class Classification:
    """A label is an index into `class_names`, and a model gives a score for each class."""

    class_names: Sequence[str]

    is_regression: ClassVar[bool] = False
    label_type: ClassVar[str] = "int64"
    compact_type: ClassVar[str] = "int32"
    """The type of the labels in a file of predictions."""
    measures: ClassVar[tuple[str, ...]] = ("error", "balanced_error")
    """The measures that every objective gets. The first is the plain one."""
    power: ClassVar[int] = 1
    """The plain measures of several domains mix by the mean of this power of them."""

    @property
    def outputs(self) -> int:
        """The number of scores that a model gives each example."""
        return len(self.class_names)

    def loss(self, name: str) -> Loss:
        """The loss to minimise. `name` is the params key `loss`, which only a regression reads."""
        return CrossEntropy()

    def scaling(self, labels: NDArray[Any], by_median: bool) -> Floats | None:
        """The centre and the spread that standardise the training labels. Classes have none."""
        return None

    def targets(self, labels: NDArray[Any], scaling: Floats | None) -> NDArray[Any]:
        """(n,) what models learn."""
        return labels

    def classes(self, labels: NDArray[Any]) -> Ints:
        """(n,) indices below `outputs`, by which examples are counted and stratified."""
        return labels

    def bins(self, labels: NDArray[Any]) -> Ints:
        """(n,) indices by which the labels of two domains are compared."""
        return labels

    def present(self, labels: NDArray[Any]) -> list[str]:
        """The names of the classes that occur."""
        return [self.class_names[label] for label in np.unique(labels)]

    def decoded(self, labels: NDArray[Any]) -> NDArray[Any]:
        """(n,) the labels as the data spells them."""
        return np.take(self.class_names, labels)

    def spelt(self, label: Any) -> str:
        """One label, for a reader."""
        return str(self.class_names[label])

    def errors(self, predicted: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
        """(n,) how wrong each answer is: here, whether it is wrong."""
        return np.asarray(predicted != labels)

    def gravity(self, errors: NDArray[Any], confidence: Floats) -> Floats:
        """(n,) what puts the worst mistakes first."""
        return confidence

    def count_wrong(self, examples: int, error: float) -> int | None:
        """The number of mistakes behind the plain measure."""
        return round(examples * error)


@dataclass(frozen=True)
class Regression:
    """A label is a number, and a model gives one score. `Classification` explains each method."""

    is_regression: ClassVar[bool] = True
    label_type: ClassVar[str] = "float64"
    compact_type: ClassVar[str] = "float64"
    measures: ClassVar[tuple[str, ...]] = ("rmse", "mae", "r2")
    power: ClassVar[int] = 2
    outputs: ClassVar[int] = 1

    def loss(self, name: str) -> Loss:
        return {"squared": SquaredError, "absolute": AbsoluteError}[name]()

    def scaling(self, labels: NDArray[Any], by_median: bool) -> Floats | None:
        """With `by_median` outliers have no say, as the absolute loss needs."""
        if not (by_median and np.ptp(labels)):
            return np.array([labels.mean(), labels.std() or 1.0])
        gaps = np.abs(labels - (centre := np.median(labels)))
        gaps = gaps[gaps > 1e-12 * gaps.max()]  # most labels may be equal, but for rounding
        return np.array([centre, np.quantile(gaps, 0.9, method="lower") / _NORMAL_GAP])

    def targets(self, labels: NDArray[Any], scaling: Floats | None) -> NDArray[Any]:
        assert scaling is not None
        return np.asarray(((labels - scaling[0]) / scaling[1]).clip(-_WILD, _WILD))

    def classes(self, labels: NDArray[Any]) -> Ints:
        return np.zeros(len(labels), np.int64)

    def bins(self, labels: NDArray[Any]) -> Ints:
        return np.digitize(labels, np.quantile(labels, [0.2, 0.4, 0.6, 0.8]))

    def present(self, labels: NDArray[Any]) -> list[str]:
        return []

    def decoded(self, labels: NDArray[Any]) -> NDArray[Any]:
        return labels

    def spelt(self, label: Any) -> str:
        return f"{label:.6g}"

    def errors(self, predicted: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.abs(predicted - labels))

    def gravity(self, errors: NDArray[Any], confidence: Floats) -> Floats:
        return errors

    def count_wrong(self, examples: int, error: float) -> int | None:
        return None


PredictionTask: TypeAlias = Classification | Regression


def task_of(class_names: Sequence[str]) -> PredictionTask:
    """Stored data and models say that they are a regression by naming no class."""
    return Classification(class_names) if len(class_names) else Regression()


@dataclass(frozen=True, eq=False)
class Answers(ABC):
    """What an ensemble says of n examples."""

    predicted: NDArray[Any]
    """(n,) class indices, or values."""
    probabilities: Floats
    """(n, C), with no column for values."""
    gate: Floats
    """(n, gates)"""

    @abstractmethod
    def summarised(self, labels: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        """What `Predictions` stores: `predicted`, `confidence` and, for classes, `log_odds`."""

    @abstractmethod
    def losses(self, labels: NDArray[Any]) -> Floats:
        """(n,) the log loss, or the squared error."""

    @abstractmethod
    def misfits(self, labels: NDArray[Any]) -> Floats:
        """(n,) the conformal score: 1 minus the true class's probability, or the absolute error."""

    @abstractmethod
    def covering(self, thresholds: Floats) -> NDArray[Any]:
        """(n, C) which classes are in each example's set, or (n, 2) the ends of its interval.

        `thresholds` is (n, 1), or (n, C) if each class has its own.
        """

    def log_odds(self, classes: Ints | int) -> Floats:
        """(n,) of one class, or of one for each example, against all others."""
        others, rows = self.probabilities.astype(np.float64), np.arange(len(self.predicted))
        chosen = others[rows, classes]
        others[rows, classes] = 0
        return np.asarray(np.log(chosen.clip(1e-30) / others.sum(axis=1).clip(1e-30)), np.float32)


class ClassAnswers(Answers):
    def summarised(self, labels: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        confidence = self.probabilities[np.arange(len(labels)), self.predicted]
        return self.predicted.astype(np.int32), confidence.astype(np.float32), self.log_odds(labels)

    def losses(self, labels: NDArray[Any]) -> Floats:
        return np.asarray(np.logaddexp(0, -self.log_odds(labels)))

    def misfits(self, labels: NDArray[Any]) -> Floats:
        return np.asarray(1 - self.probabilities[np.arange(len(labels)), labels])

    def covering(self, thresholds: Floats) -> NDArray[Any]:
        sets: Bools = 1 - self.probabilities <= thresholds
        # Costs or an objective can choose a class that is not the likeliest. A set holds both.
        for chosen in (self.predicted, self.probabilities.argmax(axis=1)):
            sets[np.arange(len(sets)), chosen] = True
        return sets


@dataclass(frozen=True, eq=False)
class ValueAnswers(Answers):
    lowest: float | None = None
    """No interval reaches below this."""

    def summarised(self, labels: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        return self.predicted.astype(np.float64), np.ones(len(labels), np.float32)

    def losses(self, labels: NDArray[Any]) -> Floats:
        return np.asarray((self.predicted.astype(np.float64) - labels) ** 2)

    def misfits(self, labels: NDArray[Any]) -> Floats:
        return np.asarray(np.abs(self.predicted - labels))

    def covering(self, thresholds: Floats) -> NDArray[Any]:
        ends: Floats = self.predicted[:, None] + thresholds * [-1, 1]
        return ends if self.lowest is None else np.maximum(ends, self.lowest)
