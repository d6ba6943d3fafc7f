"""Fits a scikit-learn estimator to a task, and turns what it predicts into scores."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import _safe_indexing  # public, despite its name
from sklearn.utils.validation import has_fit_parameter

from adame.core.arrays import Floats, Ints
from adame.core.ensemble import probability_scores
from adame.core.losses import softmax
from adame.data.inputs import Features, Images, Inputs, Texts
from adame.errors import InputError
from adame.learners.base import Fit, Labels, Model, Task, Values, Workspace, WorstDomain
from adame.learners.objectives import Adversary, losses_and_slopes, row_weights, targets
from adame.learners.plugins.prefitted import frozen_labels, frozen_predictors, spelling, thawed
from adame.learners.rare_values import common_values, common_words, groups_of
from adame.provenance.storage import read_json, write_json

_MAX_CATEGORIES = 64
_MAX_WORDS = 200_000
_DRO_ROUNDS = 5


@dataclass(frozen=True, eq=False)
class AsGiven:
    """Inputs that only a caller's own estimators read: whatever was passed as `X`."""

    kind: ClassVar[str] = "table"
    X: Any

    def __len__(self) -> int:
        return int(self.X.shape[0]) if hasattr(self.X, "shape") else len(self.X)


@dataclass(frozen=True, eq=False)
class ScikitModel(Model):
    format = "sklearn"
    estimator: Any
    outputs: int
    classes: list[int] | None
    """The output of each of the estimator's `classes_`. None for a regressor."""
    size: int = 0
    """The side of images."""
    columns: dict[str, Any] = field(default_factory=dict)
    """How a Python caller's `X` differed from the table that an exported model reads."""
    scaling: list[float] | None = None
    """The centre and the spread of the labels, for a regressor that predicts in their units."""

    def scores(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        """A class that the estimator never saw gets the least score."""
        if not len(rows):
            return np.empty((0, self.outputs), np.float32)
        X = _rows_of(inputs, rows, self.size, workspace)
        X = _as_fitted(X, self.columns) if isinstance(inputs, Features) else X
        if self.classes is None:
            centre, spread = self.scaling or (0, 1)
            values = np.asarray(self.estimator.predict(X), np.float64).reshape(len(rows), 1)
            return ((values - centre) / spread).astype(np.float32)
        probabilities = np.zeros((len(rows), self.outputs))
        probabilities[:, self.classes] = _probabilities(self.estimator, X)
        return probability_scores(probabilities).astype(np.float32)

    def save(self, folder: Path) -> None:
        from adame.learners.plugins import scikit_files  # skops imports every estimator, and torch

        about = {name: value for name, value in vars(self).items() if name != "estimator"}
        write_json(folder / "estimator.json", about)
        scikit_files.save(self.estimator, folder)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        from adame.learners.plugins import scikit_files

        return cls(scikit_files.load(folder), **read_json(folder / "estimator.json"))


def with_encoder(estimator: Any, task: Task, form: str) -> Any:
    """`estimator` behind what turns the task's inputs into numbers, unless it reads them itself.

    The encoders are given their words and categories, since they would store every one they met.
    """
    inputs, groups = task.inputs, groups_of(task)
    if form == "auto" and isinstance(estimator, Pipeline):
        reads = isinstance(inputs, Texts) or isinstance(estimator[0], ColumnTransformer)
        form = "raw" if reads else form
    if form == "raw" or isinstance(inputs, Images) or frozen_predictors(estimator):
        return estimator
    if isinstance(inputs, Texts):
        texts = map(TfidfVectorizer().build_analyzer(), _rows_of(inputs, task.rows, 0, Workspace()))
        words = sorted(common_words(texts, groups, _MAX_WORDS)) or [""]  # it refuses an empty list
        return make_pipeline(TfidfVectorizer(sublinear_tf=True, vocabulary=words), estimator)
    numeric = np.array([dtype.kind == "f" for dtype in inputs.frame.dtypes], bool)
    numbers = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    columns = (cells for _, cells in inputs.frame.iloc[task.rows, ~numeric].items())
    values = [[*common_values(cells, groups, _MAX_CATEGORIES), np.nan] for cells in columns]
    categories = OneHotEncoder(categories=values, handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer(
        (numbers, np.flatnonzero(numeric).tolist()), (categories, np.flatnonzero(~numeric).tolist())
    )
    return make_pipeline(encoder, estimator)


def fit_estimator(estimator: Any, task: Task, workspace: Workspace, size: int = 0) -> Fit:
    """Soft targets are met by drawing a label for each row, and group DRO by refitting."""
    random, objective = np.random.default_rng(task.seed), task.objective
    X, weights = _rows_of(task.inputs, task.rows, size, workspace), row_weights(task)
    classes, y = _classes_and_y(task, random)
    if classes is not None and is_regressor(estimator):
        raise InputError(f"{estimator!r} is a regressor, and the labels are classes.")
    if classes is None and is_classifier(estimator):
        raise InputError(f"{estimator!r} is a classifier. For a regression, name a regressor.")
    if classes is not None and not task.class_names:  # it is Q, and learns the domains
        estimator = thawed(estimator)
    labels, scaling = frozen_labels(estimator, task.class_names), None
    prepared = _prepared(estimator, task.class_names, classes, random)
    if classes is not None and labels is not None:
        y = labels[classes][y]
    if (
        isinstance(objective, Values)
        and objective.scaling is not None
        and frozen_predictors(estimator)
    ):
        scaling = objective.scaling.tolist()
        y = scaling[0] + scaling[1] * y

    def fitted(weights: Floats) -> ScikitModel:
        trained = _fit_weighted(clone(prepared), X, y, weights, random)
        seen = classes if labels is None else [*map(labels.tolist().index, trained.classes_)]
        return ScikitModel(trained, task.outputs, seen, size, _columns(task.inputs), scaling)

    if isinstance(objective, WorstDomain):
        adversary = Adversary(objective, weights, _DRO_ROUNDS)
        for _ in range(_DRO_ROUNDS - 1):
            scores = fitted(adversary.weights()).scores(task.inputs, task.rows, workspace)
            adversary.update(losses_and_slopes(objective, scores)[0])
        weights = adversary.weights()
    return Fit(fitted(weights))


def _classes_and_y(task: Task, random: np.random.Generator) -> tuple[list[int] | None, Any]:
    """The classes that have rows are numbered from 0 with no gap, as some estimators demand."""
    objective = task.objective
    if isinstance(objective, Values):
        return None, objective.values
    if isinstance(objective, Labels | WorstDomain):
        labels = objective.labels
    else:
        labels = (targets(task).cumsum(axis=1)[:, :-1] < random.random((len(task.rows), 1))).sum(1)
    classes, y = np.unique(labels, return_inverse=True)
    return classes.tolist(), y


def _prepared(
    estimator: Any, names: tuple[str, ...], classes: list[int] | None, random: np.random.Generator
) -> Any:
    """A copy with a seed wherever its owner left one open, and class weights by our numbers."""
    if "" in frozen_predictors(estimator):
        return estimator
    if classes and len(classes) == 1:  # most estimators refuse a single class
        return DummyClassifier()
    changes: dict[str, Any] = {}
    for key, value in estimator.get_params().items():
        name = key.rpartition("__")[2]
        if name == "random_state" and value is None:
            changes[key] = int(random.integers(2**31))
        elif (
            name == "class_weight" and isinstance(value, dict) and not frozen_predictors(estimator)
        ):
            changes[key] = _class_weights(value, names, classes or [])
    return clone(estimator).set_params(**changes)


def _class_weights(given: dict[Any, float], names: tuple[str, ...], classes: list[int]) -> Any:
    """Keys are class names, or else their numbers from 0. Q has no classes, and takes none."""
    if not names:
        return None
    weights = {spelling(key): weight for key, weight in given.items()}
    for keys in ([spelling(name) for name in names], [str(n) for n in range(len(names))]):
        if weights.keys() <= set(keys):
            return {place: weights.get(keys[output], 1.0) for place, output in enumerate(classes)}
    raise InputError(f"class_weight names {list(given)}, and the classes are {list(names)}.")


def _fit_weighted(
    estimator: Any, X: Any, y: Any, weights: Floats, random: np.random.Generator
) -> Any:
    """An estimator that takes no weights gets each row as often as its weight asks."""
    last, prefix, given = estimator, "", {}
    while isinstance(last, Pipeline):
        prefix, last = f"{prefix}{last.steps[-1][0]}__", last[-1]
    if np.ptp(weights) > 0 and has_fit_parameter(last, "sample_weight"):
        given = {f"{prefix}sample_weight": weights}
    elif np.ptp(weights) > 0:
        copies = np.floor(weights + random.random(len(weights))).astype(int)
        if y.dtype.kind != "f":  # no class may drop out
            copies[np.unique(y, return_index=True)[1]] += 1
        rows = np.repeat(np.arange(len(y)), copies)
        X, y = _safe_indexing(X, rows), y[rows]
    with warnings.catch_warnings(), config_context(enable_metadata_routing=False):
        warnings.simplefilter("ignore")  # each would be repeated for every fold and domain
        return estimator.fit(X, y, **given)


def _probabilities(estimator: Any, X: Any) -> Any:
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(X)
    if hasattr(estimator, "decision_function"):
        margins = np.asarray(estimator.decision_function(X), np.float64)
        return softmax(np.c_[-margins, margins] / 2 if margins.ndim == 1 else margins)
    return np.asarray(estimator.predict(X))[:, None] == estimator.classes_


def _rows_of(inputs: Inputs | AsGiven, rows: Ints, size: int, workspace: Workspace) -> Any:
    if isinstance(inputs, AsGiven):
        return _safe_indexing(inputs.X, rows)
    if isinstance(inputs, Features):
        return inputs.frame.iloc[rows]
    if isinstance(inputs, Texts):
        return [inputs.items[row] for row in rows.tolist()]
    from adame.learners.neural.pixels import pixel_reader

    return pixel_reader(inputs, size, workspace)(rows).reshape(len(rows), -1) / np.float32(255)


def _columns(inputs: Inputs | AsGiven) -> dict[str, Any]:
    if not isinstance(inputs, AsGiven):
        return {}
    if not isinstance(inputs.X, pd.DataFrame):
        return {"names": None}
    categorical = [isinstance(dtype, pd.CategoricalDtype) for dtype in inputs.X.dtypes]
    return {"names": inputs.X.columns.tolist(), "categorical": categorical}


def _as_fitted(frame: pd.DataFrame, columns: dict[str, Any]) -> Any:
    if not columns:
        return frame
    if columns["names"] is None:
        return frame.to_numpy()
    frame = frame.set_axis(columns["names"], axis=1)
    return frame.astype(dict.fromkeys(frame.columns[columns["categorical"]], "category"))
