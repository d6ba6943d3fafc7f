"""What a Python caller passes to `fit` and `predict`, as the examples that a project holds."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.utils import indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from adame.arrays import Ints
from adame.classifier.defaults import _as_names, _as_numbers
from adame.data.examples import Examples
from adame.data.inputs import Features, Inputs
from adame.data.splits.partition import TRAIN
from adame.data.tables.columns import Columns
from adame.data.tables.schema import Schema, schema_of
from adame.errors import InputError
from adame.estimators.metadata import encode, encode_groups

ALL = "all"


def checked(estimator: Any, X: Any, reset: bool) -> Any:
    """`X` in a form whose rows can be selected. What it may hold is up to the members."""
    if estimator.members is None and not isinstance(X, pd.DataFrame):
        return validate_data(
            estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
        )
    (X,) = indexable(X)
    if not isinstance(X, list | pd.DataFrame | pd.Series) and not issparse(X):
        X = np.asarray(X)
        if X.ndim == 1 and not reset and hasattr(estimator, "n_features_in_"):
            raise InputError("X has one axis. Reshape your data to (rows, features).")
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


def decide_schema(X: Any) -> Schema | None:
    """None if `X` is no table, so that only the caller's own members can read it."""
    if issparse(X) or np.ndim(X) != 2:
        return None
    kinds = ("integer", "floating", "mixed-integer-float", "decimal")
    frame = pd.DataFrame(X)
    numeric = [
        column.dtype.kind in "biufmM" or pd.api.types.infer_dtype(column) in kinds
        for _, column in frame.items()
    ]
    return schema_of(_features(frame, [str(name) for name in frame], numeric), Columns())


def read_inputs(X: Any, schema: Schema) -> Inputs:
    names = [feature.name for feature in schema.features]
    X = X.toarray() if issparse(X) else X
    return _features(pd.DataFrame(X), names, [one.type == "number" for one in schema.features])


def _features(frame: pd.DataFrame, names: list[str], numeric: list[bool]) -> Features:
    columns = {}
    for place, (name, is_number) in enumerate(zip(names, numeric, strict=True)):
        cells = (_as_numbers if is_number else _as_names)(frame.iloc[:, [place]])[:, 0]
        columns[name] = cells if is_number else pd.Series(cells).mask(cells == "")
    return Features(np.zeros(len(frame), "S32"), pd.DataFrame(columns))


def read_examples(
    inputs: Any, y: NDArray[Any], sample_domain: ArrayLike | None, groups: ArrayLike | None
) -> tuple[Examples, NDArray[Any], NDArray[Any]]:
    """The examples, all for training, and the classes and domains in the caller's own types."""
    check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError("y holds one class, and a classifier needs two or more.")
    names, domains = np.array([ALL]), np.zeros(len(y), int)
    if sample_domain is not None:
        names, domains = encode(sample_domain, "sample_domain", len(y))
    own = _divisible(encode_groups(groups, len(y)), domains, names)
    splits = np.full(len(y), TRAIN)
    texts = (tuple(map(str, values.tolist())) for values in (classes, names))
    return Examples(inputs, labels, domains, own, splits, *texts), classes, names


def _divisible(groups: Ints, domains: Ints, names: NDArray[Any]) -> Ints:
    """A domain that is one group would lie in one fold, where nothing could learn it."""
    if groups.max() == 0:
        raise InputError("All rows are in one group, and cross-fitting needs two or more.")
    spans = pd.Series(groups).groupby(domains).agg(["nunique", "size"])
    whole = ((spans["nunique"] == 1) & (spans["size"] > 1)).to_numpy()
    if whole.any():
        warnings.warn(
            f"Each of these domains is a single group, so its rows are divided among the folds "
            f"one by one: {names[whole][:10].tolist()}. Pass as groups what lies within a domain, "
            "such as the patient, or leave groups out.",
            stacklevel=4,
        )
    return np.where(whole[domains], groups.max() + 1 + np.arange(len(groups)), groups)
