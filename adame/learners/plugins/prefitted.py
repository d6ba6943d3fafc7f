"""Members that predict through a `FrozenEstimator`, alone or inside another estimator.

Other members learn our class numbers, or standardised values. A frozen one has learnt the user's
own labels, and goes on predicting them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator

from adame.errors import InputError


def frozen_predictors(estimator: Any) -> dict[str, Any]:
    """By the name of the parameter that holds each, which is empty for `estimator` itself."""
    parts = {"": estimator, **estimator.get_params()}
    frozen = {name: part for name, part in parts.items() if isinstance(part, FrozenEstimator)}
    return {n: part for n, part in frozen.items() if is_classifier(part) or is_regressor(part)}


def thawed(estimator: Any) -> Any:
    """A copy that can learn something else, such as the domains."""
    if not (parts := frozen_predictors(estimator)):
        return estimator
    if "" in parts:
        return thawed(estimator.estimator)
    inner = {name: clone(part.estimator) for name, part in parts.items()}
    return thawed(clone(estimator).set_params(**inner))


def frozen_labels(estimator: Any, class_names: tuple[str, ...]) -> NDArray[Any] | None:
    """Each class as the estimator's frozen classifiers spell it. None if it has no such."""
    classifiers = [part for part in frozen_predictors(estimator).values() if is_classifier(part)]
    wanted, labels = [spelling(name) for name in class_names], None
    for part in classifiers:
        known = [spelling(label) for label in part.classes_.tolist()]
        if sorted(known) != sorted(wanted):
            raise InputError(
                f"A FrozenEstimator knows the classes {part.classes_.tolist()}, and the labels "
                f"have {list(class_names)}. Freeze a model that was fitted on the same classes."
            )
        labels = np.asarray(part.classes_)[[known.index(name) for name in wanted]]
    return labels


def spelling(name: object) -> str:
    """To Python, the labels 1, 1.0 and True are the same."""
    return {"true": "1", "false": "0"}.get(str(name).lower(), str(name).removesuffix(".0"))
