"""AdaME as a scikit-learn classifier."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, get_tags
from sklearn.utils.validation import check_is_fitted

from adame.arrays import Floats
from adame.classifier.pool import upgraded
from adame.core.softmax import softmax
from adame.data.splits.splitting import SMALL
from adame.errors import InputError
from adame.estimators import fitting, saving
from adame.estimators.members import for_sparse, named
from adame.estimators.metadata import Bounds
from adame.estimators.reading import (
    checked,
    checked_labels,
    read_examples,
    read_inputs,
    read_training,
    warn_of,
)
from adame.learners.base import Workspace
from adame.learners.outside.scikit_model import AsGiven
from adame.learners.sharing import for_one_batch
from adame.methods.members import Member
from adame.methods.scoring import BatchScores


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
        The estimator behind Q. With `members`, the default is the best of their estimators.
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

    _typed = _typed_gate = False
    """Whether the members, and Q, read typed columns. The caller's own get `X` as given."""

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
        fitting.check_ranges(self)
        y = checked_labels(self, y)
        X = checked(self, X, reset=True)
        check_consistent_length(X, y)
        own = None if self.members is None else named(self.members, "classifier")
        own = own or (for_sparse() if issparse(X) else None)
        table = read_training(X, as_given=own is not None)
        self.schema_, self._typed = None if table is None else table.schema, own is None
        as_given: Any = AsGiven(X)
        inputs: Any = table if self._typed else as_given
        examples, self.classes_, names = read_examples(inputs, y, sample_domain, groups)
        warn_of(examples, table, X)
        trainer = fitting.trainer_of(self, examples)
        gates = trainer.partition.domain_names
        self.domains_ = names[np.isin(examples.domain_names, gates)]
        if len(gates) > len(self.domains_):
            self.domains_ = np.array([*self.domains_, SMALL], object)

        params = fitting.params_of(self, own, self.domains_.tolist())
        for_q = list((own or {}).values())
        for_q = for_q if self.domain_classifier is None else [self.domain_classifier]
        fitted = fitting.fit(trainer, params, for_q, as_given)
        self._typed_gate = not for_q
        self.summary_ = saving.Summary.of(fitted, as_given if for_q else inputs)
        self.ensemble_, last = fitted.ensemble.unscored(), fitted.last_round
        self.members_, self.alpha_ = list(self.ensemble_.members), self.ensemble_.alpha
        self.objective_, self.losses_, self.mixture_ = last.objective, last.losses, last.mixture
        self.domain_errors_ = np.array(
            [one.error for one in self.summary_.held_out.domains.values()]
        )
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The most likely class (n,) of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        predictions: NDArray[Any] = self.classes_[best]
        return predictions

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities (n, C), in the order of `classes_`."""
        return softmax(self._run(X)[0])

    def predict_gate(self, X: Any) -> Floats:
        """The gate's weights (n, p), in the order of `domains_`."""
        return self._run(X)[1]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the folder that `adame export` writes, for `adame.load` and MLflow."""
        check_is_fitted(self, "alpha_")
        if self.schema_ is None or self.summary_ is None:
            raise InputError(
                "Only a model that this release fitted on a table can be saved as a folder. "
                "Fit it on a data frame or a dense array, or pickle it."
            )
        parsed = any(one.type not in ("number", "cased") for one in self.schema_.columns)
        if parsed and self._typed and not self._typed_gate:
            raise InputError(
                "domain_classifier reads X as it was given, and a saved model would hand it parsed "
                "columns. Fit without it, or pickle the model."
            )
        titles = [str(name) for name in getattr(self, "feature_names_in_", ())]
        saving.save(self.ensemble_, self.schema_, self.summary_, titles, Path(folder).expanduser())

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {**vars(type(self)()), **state}  # arguments that an earlier release lacked
        super().__setstate__(upgraded(state) if "q_members_" in state else state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        own = named(self.members, "classifier") if self.members else {}
        given = [get_tags(estimator).input_tags for estimator in own.values()]
        tags.input_tags.allow_nan = all(member.allow_nan for member in given)
        tags.input_tags.sparse = all(member.sparse for member in given)
        return tags

    def _run(self, X: Any) -> tuple[Floats, Floats]:
        check_is_fitted(self, "alpha_")
        X, workspace = checked(self, X, reset=False), for_one_batch(Workspace())
        inputs: Any = AsGiven(X)
        given = typed = BatchScores(inputs, workspace)
        if self._typed and self.schema_:
            typed = BatchScores(read_inputs(X, self.schema_), workspace)
        gate = self.ensemble_.gate

        def score(member: Member) -> Floats:
            is_own = gate and member is gate.member and not self._typed_gate
            return (given if is_own else typed).of(member)

        return self.ensemble_.run(score)
