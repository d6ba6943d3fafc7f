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
from sklearn.pipeline import Pipeline

from adame.errors import InputError
from adame.estimators.arguments import encode


def worst_domain_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    sample_domain: ArrayLike | None = None,
    *,
    metric: Callable[..., float] = accuracy_score,
    worst: Callable[[list[float]], float] = np.min,
) -> float:
    """`metric` on each domain's examples, and the `worst` of those: pass `max` for a loss."""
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
        return _Scorer(scorer).set_score_request(sample_domain=True)


@dataclass(frozen=True)
class _Scorer:
    """scikit-learn's own gives metadata to the metric alone, and `domain_known` needs it too."""

    scorer: Any

    def __call__(self, estimator: Any, X: Any, y: Any, **metadata: Any) -> Any:
        return self.scorer(
            _given_domains(estimator, metadata.get("sample_domain")), X, y, **metadata
        )

    def get_metadata_routing(self) -> Any:
        return self.scorer.get_metadata_routing()

    def set_score_request(self, **requests: Any) -> "_Scorer":
        self.scorer.set_score_request(**requests)
        return self


def _given_domains(estimator: Any, domains: ArrayLike | None) -> Any:
    """A copy whose answers use `domains`, if it is a model that knows them or leads to one."""
    copied = copy(estimator)
    if hasattr(estimator, "best_estimator_"):
        copied.best_estimator_ = _given_domains(estimator.best_estimator_, domains)
    elif isinstance(estimator, Pipeline):
        *steps, (name, last) = estimator.steps
        copied.steps = [*steps, (name, _given_domains(last, domains))]
    elif getattr(estimator, "domain_known", False):
        for name in {"predict", "predict_proba"} & {*dir(estimator)}:
            method = getattr(estimator, name)
            setattr(copied, name, update_wrapper(partial(method, sample_domain=domains), method))
    return copied
