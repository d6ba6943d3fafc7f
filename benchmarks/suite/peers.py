"""LightGBM and logistic regression, tuned for the worst domain's loss on grouped folds."""

from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import sklearn
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, ParameterSampler
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from .rows import Model, features

FIXED = {"bagging_freq": 1, "num_threads": 1, "seed": 0, "verbose": -1, "force_col_wise": True}
USUAL = {"learning_rate": 0.06, "num_leaves": 24, "feature_fraction": 0.5}
SPACE = {
    "learning_rate": [0.04, 0.06, 0.1],
    "num_leaves": [4, 8, 16, 32, 64],
    "feature_fraction": [0.3, 0.5, 0.8],
    "bagging_fraction": [0.7, 1.0],
    "min_data_in_leaf": [5, 20, 50],
    "lambda_l2": [0, 1, 10],
    "cat_smooth": [10, 50],
    "extra_trees": [False, True],
}
FOLDS, FIRST_FOLDS, FINALISTS = 5, 2, 3


def boosting(train: pd.DataFrame, setting: str, trials: int = 12) -> Model:
    categories = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    encoder = _encoder(features(train, setting), categories, "passthrough")
    categorical = list(range(len(encoder.transformers[0][2])))
    fixed: dict[str, Any] = dict(FIXED)
    classes = train["label"].nunique()
    if setting != "regression":
        many = {"objective": "multiclass", "num_class": classes}
        fixed |= {"objective": "binary"} if classes == 2 else many

    def fit(params: dict[str, Any], fitted: Any, held: Any) -> Callable[[Any], Any]:
        rows, check = (
            lightgbm.Dataset(x, y, weight=w, categorical_feature=categorical)
            for x, y, w in (fitted, held)
        )
        stop = lightgbm.early_stopping(30, verbose=False)
        booster = lightgbm.train(fixed | params, rows, 1500, [check], callbacks=[stop])
        if fixed.get("objective") == "binary":
            return lambda x: np.outer(booster.predict(x), [-1, 1]) + np.array([1, 0])
        return booster.predict

    tried = [USUAL, *ParameterSampler(SPACE, trials - 1, random_state=0)]
    return _tuned(train, setting, encoder, fit, tried, lightgbm.__version__)


def logistic(train: pd.DataFrame, setting: str) -> Model:
    categories = OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=5)
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())

    def fit(params: dict[str, Any], fitted: Any, held: Any) -> Any:
        return LogisticRegression(max_iter=1000, **params).fit(*fitted).predict_proba

    encoder = _encoder(features(train, setting), categories, numbers)
    tried = [{"C": strength} for strength in (1, 0.003, 0.01, 0.03, 0.1, 0.3, 3, 10, 100)]
    return _tuned(train, setting, encoder, fit, tried, sklearn.__version__)


def _encoder(inputs: pd.DataFrame, categories: Any, numbers: Any) -> ColumnTransformer:
    numeric = list(inputs.select_dtypes("number"))
    other = [name for name in inputs if name not in (*numeric, "text")]
    parts: list[Any] = [("categories", categories, other), ("numbers", numbers, numeric)]
    if "text" in inputs:
        words = TfidfVectorizer(ngram_range=(1, 2), min_df=5, max_features=5000, sublinear_tf=True)
        parts.append(("text", words, "text"))
    return ColumnTransformer(parts)


def _tuned(
    train: pd.DataFrame,
    setting: str,
    encoder: ColumnTransformer,
    fit: Callable[[dict[str, Any], Any, Any], Any],
    tried: list[Any],
    version: str,
) -> Model:
    """The mean of the best trial's models, one per fold.

    Every trial runs on the first folds. The best of them, and the first trial, run on all.
    """
    regression = setting == "regression"
    x = encoder.fit_transform(features(train, setting))
    classes, y = np.unique(train["label"], return_inverse=True)
    y = train["label"].to_numpy() if regression else y
    weights = compute_sample_weight("balanced" if setting == "balanced" else None, y)
    folds = list(GroupKFold(FOLDS, shuffle=True, random_state=0).split(x, groups=train["group"]))
    models: list[list[Any]] = [[] for _ in tried]
    losses = np.full((len(tried), len(y)), np.nan)

    def worst_loss(trial: int, count: int) -> float:
        for fold in folds[len(models[trial]) : count]:
            model = fit(tried[trial], *((x[rows], y[rows], weights[rows]) for rows in fold))
            models[trial].append(model)
            found, truth = model(x[fold[1]]), y[fold[1]]
            if regression:
                losses[trial, fold[1]] = (found - truth) ** 2
            else:
                losses[trial, fold[1]] = -np.log(found[np.arange(len(truth)), truth].clip(1e-7))
        held = pd.DataFrame({"loss": losses[trial] * weights, "weight": weights}).dropna()
        sums = held.groupby(train["domain"]).sum()
        return float((sums["loss"] / sums["weight"]).max())

    ranked = sorted(range(len(tried)), key=lambda trial: worst_loss(trial, FIRST_FOLDS))
    best = min({0, *ranked[:FINALISTS]}, key=lambda trial: worst_loss(trial, FOLDS))

    def mean(inputs: pd.DataFrame) -> Any:
        encoded = encoder.transform(inputs)
        return np.mean([model(encoded) for model in models[best]], axis=0)

    predict = mean if regression else lambda inputs: classes[mean(inputs).argmax(axis=1)]
    return Model(predict, mean, {"version": version, "params": tried[best]})
