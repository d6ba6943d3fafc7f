"""AdaME with its defaults, through the public estimators."""

from importlib.metadata import version
from typing import Any

# The estimators would import these while they fit, and no contender is charged for imports.
import lightgbm  # noqa: F401
import pandas as pd
import torch._dynamo  # noqa: F401

import adame

from .rows import Model, features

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

    def ask(method: str, inputs: pd.DataFrame) -> Any:
        told = {"sample_domain": inputs["domain"]} if setting == "told" else {}
        return getattr(model, method)(inputs.drop(columns="domain", errors="ignore"), **told)

    return Model(
        lambda inputs: ask("predict", inputs),
        lambda inputs: ask("predict_proba", inputs),
        {"version": version("adame-ml"), "params": params},
    )
