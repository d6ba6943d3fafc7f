"""AdaME as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from adame.core.arrays import Bools, Floats
from adame.data.positive import named_class
from adame.errors import InputError
from adame.estimators.arguments import SPLIT, TABULAR, Bounds
from adame.estimators.base import AdaME
from adame.estimators.reading import classes_of, known_classes
from adame.methods.params import ObjectiveParams


class AdaMEClassifier(ClassifierMixin, AdaME):  # type: ignore[misc]
    """A gated ensemble of classifiers that minimises the loss of the worst domain.

    Parameters
    ----------
    members : list of classifiers or of (name, classifier), default=None
        Each gets `X` as given. The default is LightGBM, a linear model, a network and extra
        trees, which accept missing values, categories, dates and texts.
    domain_classifier : classifier, default=None
        The estimator behind Q. With `members`, the default is the best of their estimators.
    objective : {"error", "balanced", "worst-class"}, default="error"
        What is minimised over the worst domain. It moves `predict`, and leaves `predict_proba`
        calibrated.
    costs : dict of true class to dict of predicted class to cost, default=None
        A mistake that is not listed costs 1.
    require : dict of "recall", "precision" or "flagged" to a share, default=None
        In place of `costs`: what `predict` meets for `positive` in every domain, with probability
        0.95. For example, {"recall": 0.8}.
    positive : class, default=None
        The class that `require`, and the report's AUROC and average precision, are about. Of two
        classes, the default is the one spelt yes, true or 1, and otherwise the rarer one.
    domain_known : bool, default=False
        Predictions take `sample_domain` in place of the gate.
    time_limit : float, default=None
        Seconds for the fit. Members that do not end in time are left out.
    folds : int, default=3
        Folds of the cross-validation that weighs the members, which are then refitted on all rows.
    floor : float, default=0.2
        The share of the loss that is averaged over the domains; the rest is the worst one's.
    bounds : dict of domain to (low, high), default=None
        Limits on each domain's share of the loss, in place of `floor`.
    baseline : {"none", "own-best"}, default="none"
        "own-best" measures each domain against its best member, for domains that are noisy.
    penalty : float, default=0.001
        The cost of one unit of weight.
    rounds : int, default=3
        The most rounds of solving for the weights and refitting the gate.
    gamma, tau : float, default=0.5 and 1.0
        The gate's loss is gamma * task loss + (1 - gamma) * KL from Q at temperature tau.
    min_domain_rows : int, default=30
        Smaller domains are pooled into one. If that is still too small, its examples only train the
        all-domain members.
    learning_curve : bool, default=False
        Refit one member on less of the worst domain, so that reports say if it is short of data.
    n_jobs : int, default=None
        Models fitted at once.
    random_state : int, RandomState or None, default=None
        Draws the folds, and each seed that a member leaves unset.

    Attributes
    ----------
    classes_ : (C,) the labels.
    domains_ : (p,) the domains that have a gate.
    members_ : the pool. One with no weight keeps its name and none of its models.
    alpha_ : (p, members) each member's weight under each gate.
    objective_, losses_, mixture_ : F, each domain's loss (p,) and the adversary's mixture (p,).
    domain_errors_ : (p,) the out-of-fold error on the training examples.
    """

    def __init__(
        self,
        members: Sequence[Any] | None = None,
        *,
        domain_classifier: Any = None,
        objective: str = "error",
        costs: Mapping[Any, Mapping[Any, float]] | None = None,
        require: Mapping[str, float] | None = None,
        positive: Any = None,
        domain_known: bool = False,
        time_limit: float | None = None,
        folds: int = SPLIT.folds,
        floor: float = TABULAR.boost.floor,
        bounds: Bounds | None = None,
        baseline: str = TABULAR.boost.baseline,
        penalty: float = TABULAR.boost.beta2,
        rounds: int = TABULAR.boost.rounds,
        gamma: float = TABULAR.distill.gamma,
        tau: float = TABULAR.distill.tau,
        min_domain_rows: int = SPLIT.min_domain_rows,
        learning_curve: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any, sample_domain: ArrayLike | None = None) -> NDArray[Any]:
        """The class (n,) that serves the objective best: by default, the most likely."""
        chosen = self._predict(X, sample_domain).classes
        predictions: NDArray[Any] = self.classes_[chosen]
        return predictions

    def predict_proba(self, X: Any, sample_domain: ArrayLike | None = None) -> Floats:
        """Probabilities (n, C), in the order of `classes_`."""
        return self._predict(X, sample_domain).probabilities

    def predict_set(
        self, X: Any, coverage: float = 0.9, sample_domain: ArrayLike | None = None
    ) -> Bools:
        """(n, C) sets of `classes_` that hold the truth at this rate in every source domain."""
        return np.asarray(self._predict(X, sample_domain, coverage).covered)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_domain: ArrayLike | None = None,
    ) -> float:
        """The accuracy over all examples. Only a model with `domain_known` uses `sample_domain`."""
        predicted = self._predict_to_score(X, sample_domain)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def _fit_labels(self, y: NDArray[Any]) -> NDArray[Any]:
        self.classes_, labels = classes_of(y)
        return labels

    def _encoded(self, y: NDArray[Any]) -> NDArray[Any]:
        return known_classes(y, self.classes_)

    def _sparse_members(self) -> dict[str, Any]:
        linear = make_pipeline(MaxAbsScaler(), LogisticRegression(max_iter=1000))
        return {"linear": linear, "forest": RandomForestClassifier(50, min_samples_leaf=2)}

    def _for_q(self, members: list[Any]) -> list[Any]:
        return members

    def _objective_params(self) -> ObjectiveParams:
        names = {label: str(label) for label in self.classes_.tolist()}
        try:
            costs = {
                names.get(true, str(true)): {names.get(k, str(k)): float(v) for k, v in row.items()}
                for true, row in (self.costs or {}).items()
            }
        except (AttributeError, TypeError, ValueError):
            raise InputError("Give costs by class, such as {'ill': {'well': 5}}.") from None
        positive = None
        if self.positive is not None:
            spelt = (name for label, name in names.items() if np.array_equal(label, self.positive))
            positive = named_class([*names.values()], next(spelt, str(self.positive)), "positive")
        known = bool(self.domain_known)
        require = dict(self.require) if isinstance(self.require, Mapping) else self.require
        return ObjectiveParams(self.objective, costs or None, "squared", known, positive, require)
