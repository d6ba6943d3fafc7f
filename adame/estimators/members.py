"""An estimator's `members` as families of learners."""

from collections.abc import Sequence
from typing import Any

from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils import get_tags

from adame.errors import InputError


def named(members: Sequence[Any], kind: str) -> dict[str, Any]:
    """Each estimator by name: the one given, or that of its class, numbered if it recurs."""
    if not (isinstance(members, Sequence) and members):
        raise InputError(f"members must be a list of one {kind} or more, or None.")
    estimators: dict[str, Any] = {}
    for place, member in enumerate(members):
        name, estimator = member if isinstance(member, tuple) else (None, member)
        is_estimator = hasattr(estimator, "get_params") and not isinstance(estimator, type)
        if not (is_estimator and get_tags(estimator).estimator_type == kind):
            raise InputError(
                f"members[{place}] is {estimator!r}; give a scikit-learn {kind}, "
                f"or a (name, {kind}) pair."
            )
        last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        name = name or type(last).__name__.lower()
        estimators[f"{name}-{place}" if name in estimators else name] = estimator
    return estimators


def for_sparse(classes: bool) -> dict[str, Any]:
    """The default pool reads a table's columns, and a sparse matrix has too many to be one."""
    linear = LogisticRegression(max_iter=1000) if classes else Ridge()
    forest = (RandomForestClassifier if classes else RandomForestRegressor)(50, min_samples_leaf=2)
    return {"linear": make_pipeline(MaxAbsScaler(), linear), "forest": forest}
