"""AutoGluon's default preset. Runs in AutoGluon's own environment."""

import tempfile

# AutoGluon would import these while it fits, and no contender is charged for imports.
import autogluon.tabular.models.fastainn.imports_helper  # noqa: F401
import catboost  # noqa: F401
import lightgbm  # noqa: F401
import pandas as pd
import torch._dynamo  # noqa: F401
import xgboost  # noqa: F401
from autogluon.core.utils.utils import default_holdout_frac
from autogluon.tabular import TabularPredictor, __version__

from .rows import Model, draw, features


def fit(train: pd.DataFrame, setting: str) -> Model:
    regression = setting == "regression"
    # As many rows as AutoGluon would hold out itself, stratified as it would, but in whole groups.
    strata = train["domain" if regression else "label"]
    tunes = draw(strata, train["group"], default_holdout_frac(len(train)), seed=0)
    rows = features(train, setting).assign(label=train["label"])
    predictor = TabularPredictor(
        "label",
        problem_type="regression" if regression else None,
        eval_metric="balanced_accuracy" if setting == "balanced" else None,
        path=tempfile.mkdtemp(),
    )
    predictor.fit(_objects(rows[~tunes]), _objects(rows[tunes]), num_cpus=1, num_gpus=0)
    # AutoGluon skips a model that fails, which would make it a weaker peer than it is.
    if len(failures := predictor.model_failures()):
        raise RuntimeError(f"AutoGluon could not fit {list(failures['model'])}")
    predictor.persist()  # or every prediction reads the models from disk
    return Model(
        lambda inputs: predictor.predict(_objects(inputs)),
        lambda inputs: predictor.predict_proba(_objects(inputs)).sort_index(axis=1),
        {"version": __version__, "models": predictor.model_names()},
    )


def _objects(rows: pd.DataFrame) -> pd.DataFrame:
    """With strings as `read_csv` gives them in the pandas that AutoGluon is written for."""
    return rows.astype(dict.fromkeys(rows.select_dtypes("string"), object))
