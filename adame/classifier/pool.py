"""Cross-fits scikit-learn estimators, and turns what they predict into scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import _safe_indexing  # public, despite its name
from sklearn.utils.parallel import Parallel, delayed

from adame.arrays import Bools, Floats, Ints
from adame.core.ensemble import probability_scores
from adame.core.softmax import softmax
from adame.estimators.plan import Plan


@dataclass(frozen=True, eq=False)
class Member:
    """One estimator, fitted once without each fold."""

    name: str
    models: tuple[Any, ...]
    classes: int

    def scores(self, X: Any) -> Floats:
        """(n, C) for new rows: the mean over the folds."""
        total: Floats = _scores(self.models[0], X, self.classes)
        for model in self.models[1:]:
            total += _scores(model, X, self.classes)
        return total / len(self.models)


def cross_fit(
    plans: Sequence[Plan],
    X: Any,
    targets: Ints,
    folds: Ints,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[list[Member], Floats]:
    """The members, and their scores (members, n, C), each from the model that left the row out."""
    classes, held_out = int(targets.max()) + 1, [folds == fold for fold in np.unique(folds)]
    results = iter(
        Parallel(n_jobs=n_jobs)(
            delayed(_fit_fold)(_seeded(plan.estimator, rng), X, targets, plan.rows & ~fold, fold)
            for plan in plans
            for fold in held_out
        )
    )
    members, scores = [], np.empty((len(plans), len(targets), classes))
    for plan, own_scores in zip(plans, scores, strict=True):
        models = []
        for fold in held_out:
            model, own_scores[fold] = next(results)
            models.append(model)
        members.append(Member(plan.name, tuple(models), classes))
    return members, scores


def pruned(pool: Sequence[Member], alpha: Floats) -> list[Member]:
    """`pool`, less the models of each member that `alpha` (gates, members) does not use."""
    used = _used(alpha)
    return [m if place in used else replace(m, models=()) for place, m in enumerate(pool)]


def weighted(pool: Sequence[Member], gate: Floats, alpha: Floats, X: Any) -> Floats:
    """Eq. 1 on new rows (n, C), holding one member's scores at a time. `gate` is (n, gates)."""
    logits = np.zeros((len(gate), pool[0].classes))
    for member in _used(alpha):
        logits += (gate @ alpha[:, member])[:, None] * pool[member].scores(X)
    return logits


def _used(alpha: Floats) -> list[int]:
    # An empty ensemble keeps its first member, since it is the members that check new rows.
    return np.flatnonzero(alpha.any(axis=0)).tolist() or [0]


def _seeded(estimator: Any, rng: np.random.Generator) -> Any:
    """A fresh copy in which every seed that its owner left open is drawn from `rng`."""
    copy = clone(estimator)
    unset = [
        key
        for key, value in copy.get_params().items()
        if key.rpartition("__")[2] == "random_state" and value is None
    ]
    return copy.set_params(**{key: int(rng.integers(2**31)) for key in unset})


def _fit_fold(
    estimator: Any, X: Any, targets: Ints, training: Bools, held_out: Bools
) -> tuple[Any, Floats]:
    rows = np.flatnonzero(training)
    if targets[rows].min() == targets[rows].max():  # most estimators refuse a single class
        estimator = DummyClassifier()
    estimator.fit(_safe_indexing(X, rows), targets[rows])
    scored = _safe_indexing(X, np.flatnonzero(held_out))
    return estimator, _scores(estimator, scored, int(targets.max()) + 1)


def _scores(model: Any, X: Any, classes: int) -> Floats:
    """(n, C). A class that the model never saw gets the least score."""
    if hasattr(model, "predict_proba"):
        known = model.predict_proba(X)
    elif hasattr(model, "decision_function"):
        margins = np.asarray(model.decision_function(X), np.float64)
        known = softmax(np.c_[-margins, margins] / 2 if margins.ndim == 1 else margins)
    else:
        known = np.asarray(model.predict(X))[:, None] == model.classes_
    probabilities = np.zeros((len(known), classes))
    probabilities[:, model.classes_] = known
    return probability_scores(probabilities)
