"""A metric on the worst domain, for scikit-learn's model selection."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.metrics import accuracy_score, make_scorer

from adame.errors import InputError
from adame.estimators.metadata import encode


def worst_domain_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    sample_domain: ArrayLike | None = None,
    *,
    metric: Callable[..., float] = accuracy_score,
    worst: Callable[[list[float]], float] = np.min,
) -> float:
    """`metric` on each domain's rows, and the `worst` of those: pass `max` for a loss."""
    if sample_domain is None:
        raise InputError(
            "The worst-domain score needs sample_domain. In a search, call "
            "sklearn.set_config(enable_metadata_routing=True), then pass sample_domain to fit."
        )
    truth, predicted = np.asarray(y_true), np.asarray(y_pred)
    names, domains = encode(sample_domain, "sample_domain", len(truth))
    each = [metric(truth[domains == k], predicted[domains == k]) for k in range(len(names))]
    return float(worst(each))


def worst_domain_scorer(
    metric: Callable[..., float] = accuracy_score,
    *,
    greater_is_better: bool = True,
    response_method: str = "predict",
    **metric_arguments: Any,
) -> Any:
    """A `scoring` argument that requests `sample_domain`. Its arguments are `make_scorer`'s."""
    scorer = make_scorer(
        worst_domain_score,
        response_method=response_method,
        greater_is_better=greater_is_better,
        metric=partial(metric, **metric_arguments),
        worst=np.min if greater_is_better else np.max,
    )
    with config_context(enable_metadata_routing=True):
        return _Scorer(scorer, response_method).set_score_request(sample_domain=True)


@dataclass(frozen=True)
class _Scorer:
    """scikit-learn's own gives metadata to the metric alone, and `domain_known` needs it too."""

    scorer: Any
    method: str

    def __call__(self, estimator: Any, X: Any, y: Any, **metadata: Any) -> Any:
        params = estimator.get_params() if hasattr(estimator, "get_params") else {}
        if any(value for key, value in params.items() if key.endswith("domain_known")):
            own, estimator = getattr(estimator, self.method), copy(estimator)
            told = partial(own, sample_domain=metadata.get("sample_domain"))
            setattr(estimator, self.method, update_wrapper(told, own))
        return self.scorer(estimator, X, y, **metadata)

    def get_metadata_routing(self) -> Any:
        return self.scorer.get_metadata_routing()

    def set_score_request(self, **requests: Any) -> "_Scorer":
        self.scorer.set_score_request(**requests)
        return self
