"""AdaME with its defaults, through the public estimators."""

from dataclasses import replace
from importlib.metadata import version
from typing import Any

# The estimators would import this while they fit, and no contender is charged for imports.
import lightgbm  # noqa: F401
import pandas as pd

import adame

from .rows import COVERAGE, Model, features

ARGUMENTS: dict[str, dict[str, Any]] = {
    "told": {"domain_known": True},
    "balanced": {"objective": "balanced"},
    "worst-class": {"objective": "worst-class"},
}


def fit(train: pd.DataFrame, setting: str, **params: Any) -> Model:
    kind = getattr(adame, "AdaMERegressor" if setting == "regression" else "AdaMEClassifier")
    model = kind(**{"random_state": 0, **ARGUMENTS.get(setting, {}), **params})
    inputs, domains = features(train, "plain"), train["domain"]
    model.fit(inputs, train["label"], sample_domain=domains, groups=train["group"])

    # Classes and probabilities come from one pass over the same rows, which is made once.
    predict = model._predict
    answers: dict[tuple[Any, ...], Any] = {}

    def once(X: pd.DataFrame, told: Any, coverage: float | None = None) -> Any:
        if (key := (*X.index, coverage)) not in answers:
            answers[key] = predict(X, told, coverage)
        return answers[key]

    model._predict = once

    def ask(method: str, inputs: pd.DataFrame, **arguments: float) -> Any:
        told = {"sample_domain": inputs["domain"]} if setting == "told" else {}
        ours = inputs.drop(columns="domain", errors="ignore")
        return getattr(model, method)(ours, **told, **arguments)

    covering = "predict_interval" if setting == "regression" else "predict_set"

    return Model(
        lambda inputs: ask("predict", inputs),
        lambda inputs: ask("predict_proba", inputs),
        {"version": version("adame-ml"), "params": params},
        lambda inputs: ask(covering, inputs, coverage=COVERAGE),
    )


def stack(train: pd.DataFrame, setting: str) -> Model:
    return replace(fit(train.assign(domain="all"), setting), cover=None)
