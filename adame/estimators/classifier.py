"""AdaME as a scikit-learn classifier."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from adame.arrays import Floats, Ints
from adame.classifier.defaults import default_members
from adame.classifier.pool import Member, cross_fit, pruned, weighted
from adame.core.boosting import Problem, boost
from adame.core.ensemble import combine
from adame.core.gate import GateRefit
from adame.core.metrics import domain_errors
from adame.core.softmax import softmax
from adame.core.solver import solve_weights
from adame.data.splits.strata import Strata, deal_folds
from adame.errors import InputError
from adame.estimators.metadata import Bounds, encode_groups, named_mixtures
from adame.estimators.plan import Plan, gated_domains, named, plan_pool

_RANGES: dict[str, tuple[Any, float, float]] = {
    "folds": (Integral, 2, np.inf),
    "rounds": (Integral, 0, np.inf),
    "min_domain_rows": (Integral, 1, np.inf),
    "floor": (Real, 0, 1),
    "penalty": (Real, 0, np.inf),
    "gamma": (Real, 0, 1),
    "tau": (Real, 0.01, 100),
}


class AdaMEClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A gated ensemble of classifiers that minimises the loss of the worst domain.

    Each estimator is cross-fitted on all rows, and on each domain alone. A calibrated domain
    classifier Q is distilled into the gate, so predicting needs no domain.

    Parameters
    ----------
    members : list of classifiers or of (name, classifier), default=None
        Each gets `X` as given. The default is a linear model, boosted trees and a forest, which
        accept gaps and the categorical columns of a data frame.
    domain_classifier : classifier, default=None
        The estimator behind Q. By default Q is a weighted sum of the `members`' estimators.
    folds : int, default=5
        Models behind each member.
    floor : float, default=0.2
        The share of the loss that is averaged over the domains; the rest is the worst one's.
    bounds : dict of domain to (low, high), default=None
        Limits on each domain's share of the loss, in place of `floor`.
    penalty : float, default=0.001
        The cost of one unit of weight.
    rounds : int, default=3
        The most rounds of solving for the weights and refitting the gate.
    gamma, tau : float, default=0.5 and 1.0
        The gate's loss is gamma * task loss + (1 - gamma) * KL from Q at temperature tau.
    min_domain_rows : int, default=30
        Smaller domains are pooled into one. If that is still too small, its rows only train the
        all-domain members.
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
    domain_errors_ : (p,) the cross-fitted error. These rows fitted `alpha_`, so it runs low.
    """

    # Requested by default: a search that dropped them in silence would fit a different model.
    __metadata_request__fit = {"sample_domain": True, "groups": True}  # noqa: RUF012

    def __init__(
        self,
        members: Sequence[Any] | None = None,
        *,
        domain_classifier: Any = None,
        folds: int = 5,
        floor: float = 0.2,
        bounds: Bounds | None = None,
        penalty: float = 1e-3,
        rounds: int = 3,
        gamma: float = 0.5,
        tau: float = 1.0,
        min_domain_rows: int = 30,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.members = members
        self.domain_classifier = domain_classifier
        self.folds = folds
        self.floor = floor
        self.bounds = bounds
        self.penalty = penalty
        self.rounds = rounds
        self.gamma = gamma
        self.tau = tau
        self.min_domain_rows = min_domain_rows
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_domain: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to `X` and `y`. Rows with the same value of `groups` stay in one fold.

        Without `sample_domain` all rows are one domain, and the ensemble has no gate to learn.
        """
        self._check_params()
        y = validate_data(self, y=y)
        X = self._checked(X, reset=True)
        check_consistent_length(X, y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds one class, and a classifier needs two or more.")
        estimators = default_members(X) if self.members is None else named(self.members)
        self.domains_, domains = gated_domains(sample_domain, len(labels), self.min_domain_rows)
        mixtures = named_mixtures(self.floor, self.bounds, self.domains_.tolist())
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        strata = Strata(domains, labels, encode_groups(groups, len(labels)))
        folds, rows = deal_folds(strata, self.folds, rng), np.flatnonzero(domains >= 0)
        if np.ptp(folds[rows]) == 0:
            raise InputError("All rows are in one group, and cross-fitting needs two or more.")

        plans, start = plan_pool(estimators, self.domains_, domains, folds)
        pool, scores = cross_fit(plans, X, labels, folds, rng, self.n_jobs)
        q_logits = self._fit_q(estimators, X, domains, folds, rng)
        penalties = np.full(len(pool), float(self.penalty))
        problem = Problem(
            scores[:, rows], q_logits, labels[rows], domains[rows], penalties, mixtures
        )
        refit = GateRefit(q_logits, folds[rows], self.gamma, self.tau)
        boosted = boost(problem, start, self.rounds, refit=refit)

        self.members_, self.alpha_ = pruned(pool, boosted.alpha), boosted.alpha
        self.gate_head_, self.objective_ = boosted.head, boosted.objective
        self.losses_, self.mixture_ = boosted.losses, boosted.mixture
        logits = combine(problem.scores, softmax(boosted.gate_logits), boosted.alpha)
        wrong = logits.argmax(axis=1) != problem.labels
        self.domain_errors_ = domain_errors(wrong, problem.domains, len(self.domains_))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The most likely class (n,) of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        predictions: NDArray[Any] = self.classes_[best]
        return predictions

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities (n, C), in the order of `classes_`."""
        check_is_fitted(self, "alpha_")
        X = self._checked(X, reset=False)
        return softmax(weighted(self.members_, self._gate(X), self.alpha_, X))

    def predict_gate(self, X: Any) -> Floats:
        """The gate's weights (n, p), in the order of `domains_`."""
        check_is_fitted(self, "alpha_")
        return self._gate(self._checked(X, reset=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        given = [get_tags(estimator).input_tags for _, estimator in named(self.members or ())]
        tags.input_tags.allow_nan = all(member.allow_nan for member in given)
        tags.input_tags.sparse = all(member.sparse for member in given)
        return tags

    def _gate(self, X: Any) -> Floats:
        ones = np.ones((X.shape[0] if hasattr(X, "shape") else len(X), 1))
        if not self.q_members_:
            return ones
        return softmax(self.gate_head_.apply(weighted(self.q_members_, ones, self.q_alpha_, X)))

    def _fit_q(
        self,
        estimators: list[tuple[str, Any]],
        X: Any,
        domains: Ints,
        folds: Ints,
        rng: np.random.Generator,
    ) -> Floats:
        """Fit Q, and return its cross-fitted logits (rows with a domain, p)."""
        known = domains >= 0
        self.q_members_: list[Member] = []
        if domains.max() == 0:
            return np.zeros((known.sum(), 1))
        if self.domain_classifier is not None:
            estimators = [("q", self.domain_classifier)]
        plans = [Plan(name, estimator, known) for name, estimator in estimators]
        pool, scores = cross_fit(plans, X, domains, folds, rng, self.n_jobs)
        scores, ones = scores[:, known], np.ones((known.sum(), 1))
        # Weights fitted to held-out scores are inverse temperatures, so they also calibrate Q.
        # The penalty keeps them finite where the domains are separable.
        self.q_alpha_ = solve_weights(
            scores, ones, domains[known], np.zeros(len(ones), int), penalty=1 / len(ones)
        ).alpha
        self.q_members_ = pruned(pool, self.q_alpha_)
        return combine(scores, ones, self.q_alpha_)

    def _checked(self, X: Any, reset: bool) -> Any:
        """`X` in a form whose rows can be selected. What it may hold is up to the members."""
        if self.members is None and not isinstance(X, pd.DataFrame):
            return validate_data(
                self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
            )
        (X,) = indexable(X)
        if not isinstance(X, list | pd.DataFrame | pd.Series) and not issparse(X):
            X = np.asarray(X)
            if X.ndim == 1 and not reset and hasattr(self, "n_features_in_"):
                raise InputError("X has one axis. Reshape your data to (rows, features).")
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _check_params(self) -> None:
        for name, (kind, least, most) in _RANGES.items():
            value: Any = getattr(self, name)
            if not isinstance(value, kind) or not least <= value <= most:
                what = "an integer" if kind is Integral else "a number"
                raise InputError(f"{name} is {value!r}; give {what} from {least} to {most}.")
        if self.members is not None and not (isinstance(self.members, Sequence) and self.members):
            raise InputError("members must be a list of one classifier or more, or None.")
