"""What a Python caller passes to `fit` and `predict`, as the examples that a project holds."""

import datetime
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.utils import check_array, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from adame.core.arrays import Ints
from adame.data.examples import Examples
from adame.data.images.decoding import IMAGE_SUFFIXES
from adame.data.inputs import Features, Inputs, schema_of
from adame.data.inspection import inspect, wild_labels
from adame.data.limits import MANY_NUMBERS
from adame.data.names import column_key, fold, listing
from adame.data.schema import ONE_DOMAIN, Columns, Schema
from adame.data.splits.partition import TRAIN, Partition
from adame.data.streams import stream_inputs
from adame.data.tables.chronology import times_of
from adame.data.tables.frames import as_frame, frame_table, is_arrow
from adame.data.tables.identifiers import without_useless
from adame.data.tables.inference import infer_inputs
from adame.errors import InputError, TableError
from adame.estimators.arguments import encode, encode_groups

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")


def checked(estimator: Any, X: Any, reset: bool) -> Any:
    """`X` in a form whose rows can be selected. What it may hold is up to the members."""
    X = as_frame(X, ()) if is_arrow(X) else X
    if isinstance(X, pd.DataFrame):
        _check_order(estimator, X.columns.tolist(), reset)
    elif estimator.members is None and not _holds_words(X):
        return validate_data(
            estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False
        )
    (X,) = indexable(X)
    if not isinstance(X, list | pd.DataFrame | pd.Series) and not issparse(X):
        X = np.asarray(X)
        if X.ndim == 1 and not reset and hasattr(estimator, "n_features_in_"):
            raise InputError("X has one axis. Reshape your data to (rows, features).")
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


def _holds_words(X: Any) -> bool:
    if issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biufc"):
        return False
    return any(isinstance(cell, str | datetime.date) for cell in np.asarray(X, object).flat)


def _check_order(estimator: Any, names: list[Any], reset: bool) -> None:
    """scikit-learn compares the columns' names only if they are strings."""
    if reset:
        estimator._columns = names
    fitted = getattr(estimator, "_columns", names)
    if names != fitted and not any(isinstance(name, str) for name in (*names, *fitted)):
        raise InputError(f"X has the columns {names}, and in fit it had {fitted}. Order them so.")


def checked_labels(estimator: Any, y: Any) -> NDArray[Any]:
    y = y.to_numpy() if hasattr(y, "to_numpy") else y  # scikit-learn makes nullable types floats
    if y is not None and not issparse(y) and (gaps := pd.isna(np.asarray(y, object))).any():
        raise InputError(f"y is missing (NaN) in row {gaps.argmax()}; give every row a value.")
    return np.asarray(validate_data(estimator, y=y))


def read_training(X: Any, as_given: bool) -> Inputs | None:
    """`X` with its schema, or None if it is no table.

    A saved model hands members that read `X` `as_given` the same cells, so these are not parsed.
    """
    cells = X if isinstance(X, pd.DataFrame | np.ndarray) or issparse(X) else np.asarray(X, object)
    is_table = not issparse(X) and cells.size and cells.ndim in (1, 2)
    if not is_table or (cells.ndim == 1 and not isinstance(next(iter(cells)), str)):
        if not as_given:
            raise InputError(f"X has the shape {cells.shape}. Give a table, or a list of texts.")
        return None
    frame = pd.DataFrame(cells)
    types = {place: _type(column, as_given) for place, (_, column) in enumerate(frame.items())}
    if cells.ndim == 1:
        frame, types = frame.set_axis(["text"], axis=1), {0: "text"}
    elif len({column_key(str(name)) for name in frame} - {""}) < len(types):
        frame = frame.set_axis(list(types), axis=1)
    table = frame_table(frame, "X")
    inputs = infer_inputs(table, table.read(list(types)), types, Columns())
    if table.problems and not as_given:
        advice = (
            " An estimator has no such keys: correct the cells, or convert the column first, as "
            "with pd.to_numeric(errors='coerce'), pd.to_datetime or astype('category')."
        )
        raise InputError(f"{TableError(table.problems)}{advice}")
    return None if table.problems else inputs


def _type(column: pd.Series, as_given: bool) -> str | None:
    """None leaves it to the cells, which also says whether the column is a feature."""
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    if as_given and is_declared:
        column = column.cat.categories.to_series()  # the category 1 must not come back as "1"
    kind, is_empty = pd.api.types.infer_dtype(column), column.isna().all()
    if as_given:
        holds_words = is_declared or isinstance(column.dtype, pd.StringDtype)
        return "number" if kind in _NUMBERS or (is_empty and not holds_words) else "cased"
    if is_declared:
        return "cased"
    if kind == "boolean":
        return "number"
    first = None if is_empty else column.dropna().iloc[0]
    is_file = column.name == "image" and PurePath(str(first)).suffix.lower() in IMAGE_SUFFIXES
    return "image" if isinstance(first, bytes) or is_file else None


def with_useful_columns(examples: Examples, read: Inputs) -> Examples:
    """Also warns of each useless column. `read` is the table before a time limit narrowed it."""
    rows = np.arange(len(examples))
    inputs = without_useless(examples.inputs, rows, examples.labels, examples.domains)
    assert inputs.schema and read.schema and examples.inputs.schema
    unaffordable = {*read.schema.columns} - {*examples.inputs.schema.columns}
    kept = {fold(feature.name) for feature in (*inputs.schema.columns, *unaffordable)}
    if left_out := [repr(name) for name in inputs.schema.header if name not in kept]:
        warnings.warn(
            f"These columns identify rows or are empty, and are left out: {listing(left_out, 40)}. "
            "To keep codes, give them the dtype category. To keep numbers, standardise them.",
            stacklevel=3,
        )
    return replace(examples, inputs=inputs)


def schema_to_keep(table: Inputs | None, partition: Partition) -> Schema | None:
    if table is None:
        return None
    return schema_of(table, Columns(), partition.train_rows, partition.groups)


def titles_of(schema: Schema | None, titles: Iterable[object]) -> list[str]:
    """The `titles` of the columns of `X` that became features."""
    if not (schema and schema.header):
        return list(map(str, titles))
    kept = {fold(feature.name) for feature in schema.columns}
    return [str(title) for title, name in zip(titles, schema.header, strict=False) if name in kept]


def altered(X: Any, table: Inputs | None) -> list[str]:
    """The columns of words in `table` whose cells are not those of `X`."""
    read = table.frame if isinstance(table, Features) else pd.DataFrame()
    return [
        str(name)
        for place, (name, cells) in enumerate(read.items())
        if cells.dtype.kind != "f"
        and list(cells.dropna()) != list(pd.DataFrame(X).iloc[:, place].dropna())
    ]


def read_inputs(X: Any, schema: Schema) -> Inputs:
    """`X` has been `checked`, so its columns are in the order of `fit`."""
    names = list(schema.header) or [feature.name for feature in schema.columns]
    frame = as_frame(X.toarray() if issparse(X) else X, names).set_axis(names, axis=1)
    if frame.empty:
        raise InputError("X has no rows. Give one or more.")
    (batch,) = stream_inputs(
        frame, schema, len(frame), lambda text: warnings.warn(text, stacklevel=8)
    )
    return replace(batch.inputs, schema=schema)


def classes_of(y: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    check_classification_targets(y)
    classes, labels, sizes = np.unique(y, return_inverse=True, return_counts=True)
    if len(classes) < 2:
        raise InputError("y holds one class, and a classifier needs two or more.")
    if y.dtype.kind == "f" and len(classes) > MANY_NUMBERS and (sizes == 1).mean() > 0.1:
        raise InputError(
            f"y holds {len(classes):,} different numbers, so it looks continuous. To predict the "
            "number, use AdaMERegressor. If each is a class, pass them as integers or text."
        )
    return classes, labels


def read_examples(
    inputs: Any,
    y: NDArray[Any],
    classes: NDArray[Any],
    sample_domain: ArrayLike | None,
    groups: ArrayLike | None,
    weights: ArrayLike | None,
) -> tuple[Examples, NDArray[Any]]:
    """The examples, all for training, and the domains in the caller's own types."""
    names, domains = np.array([ONE_DOMAIN]), np.zeros(len(y), int)
    if sample_domain is not None:
        names, domains = encode(sample_domain, "sample_domain", len(y))
    # Numbered as they first appear, like a file's, so that both get the same folds.
    divisible = _divisible(pd.factorize(encode_groups(groups, len(y)))[0], domains, names)
    class_names, domain_names = (tuple(map(str, values.tolist())) for values in (classes, names))
    examples = Examples(
        inputs, y, domains, divisible, np.full(len(y), TRAIN), class_names, domain_names
    )
    if weights is None:
        return examples, names
    counts = check_array(weights, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if counts.shape != y.shape or counts.min() < 0 or not counts.any():
        raise InputError(f"sample_weight needs {len(y)} weights of 0 or more, not all zero.")
    return replace(examples, weights=counts), names


def with_times(examples: Examples, sample_time: Any) -> Examples:
    """`sample_time` is read as a table's column would be."""
    if sample_time is None:
        return examples
    given = sample_time.to_numpy() if hasattr(sample_time, "to_numpy") else sample_time
    if np.shape(given) not in ((len(examples),), (len(examples), 1)):
        raise InputError(
            f"sample_time has the shape {np.shape(given)}. Give one time for each of the "
            f"{len(examples)} rows."
        )
    times, are_dates = times_of(given, "sample_time")
    return replace(examples, times=times, times_are_dates=are_dates)


def inspected(examples: Examples, table: Inputs) -> dict[str, Any]:
    """What `adame inspect` would say of the examples, whose inputs are `table`. It warns too."""
    unsplit = replace(examples, inputs=table, splits=np.full(len(examples), ""))
    if examples.task.is_regression:
        unsplit = replace(unsplit, skipped=(*wild_labels(examples.labels, lambda at: at + 1),))
    found = inspect(unsplit, tiny=0)  # fitting says what it does with small domains
    for text in found.warnings:
        warnings.warn(text, stacklevel=3)
    return found.as_json()


def known_classes(y: NDArray[Any], classes: NDArray[Any]) -> Ints:
    labels: Ints = pd.Index(classes.astype(object)).get_indexer(y.astype(object))
    if (labels < 0).any():
        raise InputError(
            f"y holds {y.tolist()[labels.argmin()]!r}, and fit saw only "
            f"{listing(map(repr, classes.tolist()))}. Leave out its rows, or fit again."
        )
    return labels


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
