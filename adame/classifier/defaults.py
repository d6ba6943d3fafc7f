"""The members that `AdaMEClassifier` uses when it is given none."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from scipy.sparse import issparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

from adame.errors import InputError

MAX_CATEGORIES = 64
"""In one column. The rarest beyond that share a single indicator."""


def default_members(X: Any) -> list[tuple[str, Any]]:
    """A linear model, boosted trees and a forest, each with the encoding that `X` needs."""
    linear = LogisticRegression(max_iter=1000)
    forest = RandomForestClassifier(n_estimators=50, min_samples_leaf=2)
    if issparse(X):  # scikit-learn's boosted trees take dense input only
        return [("linear", make_pipeline(MaxAbsScaler(), linear)), ("forest", forest)]
    # Early stopping would split the rows again, and fails on a class with one row.
    boosted = HistGradientBoostingClassifier(max_depth=5, l2_regularization=1, early_stopping=False)
    models = {"linear": linear, "boosted": boosted, "forest": forest}
    return [(name, make_pipeline(_encoder(X), model)) for name, model in models.items()]


def _encoder(X: Any) -> Any:
    """Standardised numbers with a flag for each gap, and an indicator for each category."""
    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
        StandardScaler(),
    )
    if not isinstance(X, pd.DataFrame):
        return numbers
    categories = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=MAX_CATEGORIES, sparse_output=False
    )
    numeric = np.array([_holds_numbers(column) for _, column in X.items()], bool)
    return make_column_transformer(
        (make_pipeline(FunctionTransformer(_as_numbers), numbers), np.flatnonzero(numeric)),
        (make_pipeline(FunctionTransformer(_as_names), categories), np.flatnonzero(~numeric)),
    )


def _holds_numbers(column: Any) -> bool:
    if column.dtype == object:  # as a None among numbers leaves it
        return types.infer_dtype(column) in (
            "integer",
            "floating",
            "mixed-integer-float",
            "decimal",
        )
    return bool(types.is_numeric_dtype(column.dtype) or column.dtype.kind in "mM")


def _as_numbers(columns: Any) -> Any:
    """Floats (n, columns), with NaN for a gap and seconds for a date or a duration."""
    floats = []
    for name, column in pd.DataFrame(columns).items():
        if column.dtype.kind == "M":
            column = column - pd.Timestamp(0, tz=column.dt.tz)
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        try:
            floats.append(column.to_numpy(np.float64, na_value=np.nan))
        except (TypeError, ValueError) as error:
            raise InputError(f"Column {name!r} held numbers in fit, but now: {error}") from None
    return np.column_stack(floats)


def _as_names(columns: Any) -> Any:
    """Text (n, columns). The encoder cannot sort a mix of text, numbers and kinds of gap."""
    cells = pd.DataFrame(columns).astype(object)
    return cells.where(cells.notna(), "").map(_name).to_numpy(object)


def _name(cell: object) -> str:
    # A gap turns a column of integers into floats, and 3.0 must remain the category 3.
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
