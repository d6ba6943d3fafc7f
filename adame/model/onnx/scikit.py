"""scikit-learn's estimators on a table, through skl2onnx."""

from typing import Any

import numpy as np
import onnx_ir as ir
import pandas as pd
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from adame.core.ensemble import LEAST_PROBABILITY
from adame.data.inputs import Features
from adame.learners.rare_values import DOMAIN_COLUMN
from adame.learners.tabular.table_features import Category, TableFeatures
from adame.model.onnx.graph import OPSETS, NoConverterError, Value
from adame.model.onnx.images import pixels
from adame.model.onnx.source import Source


def estimator(model: Any, source: Source) -> Value:
    fitted, sample = model.estimator, source.sample
    fitted = fitted.estimator if isinstance(fitted, FrozenEstimator) else fitted
    first = fitted[0] if isinstance(fitted, Pipeline) else None
    if model.size and sample.kind == "image":
        features = pixels(source, model.size).Transpose(perm=[0, 2, 3, 1]).Flatten() / 255.0
    elif isinstance(first, ColumnTransformer) and _is_ours(first) and not model.columns:
        fitted, features = fitted[1], _encoded(first, source)
    elif isinstance(sample, Features) and all(dtype.kind == "f" for dtype in sample.frame.dtypes):
        features = source.per_question(source.numbers(list(sample.frame)).floats())
    else:
        raise NoConverterError("it reads categories or texts in its own way")
    try:
        types = [("features", FloatTensorType([None, fitted.n_features_in_]))]
        options = {"zipmap": False} if hasattr(fitted, "predict_proba") else None
        made = to_onnx(fitted, initial_types=types, target_opset=OPSETS, options=options)
    except Exception as error:  # each of its converters has errors of its own
        raise NoConverterError(f"skl2onnx says: {error!s:.200}") from error
    answer = source.graph.inline(ir.from_proto(made), features).floats()
    if model.scaling:
        return answer.Sub(model.scaling[0]).Div(model.scaling[1])
    if model.classes is None:
        return answer
    if not hasattr(fitted, "predict_proba"):
        pair = answer.Flatten().Gather([-1], axis=1) * [-0.5, 0.5]
        answer = (pair if len(fitted.classes_) == 2 else answer).Softmax()
    seen = np.eye(model.outputs)[model.classes]
    logs: Value = (answer @ seen + LEAST_PROBABILITY / model.outputs).Log()
    return logs - logs.ReduceMean([1])


def _is_ours(encoder: ColumnTransformer) -> bool:
    names = [name for name, *_ in encoder.transformers]
    return names == ["simpleimputer", "onehotencoder"] and encoder.transformers[0][1].add_indicator


def _encoded(encoder: ColumnTransformer, source: Source) -> Value:
    """What `with_encoder` puts first. skl2onnx knows neither its indicators nor missing values."""
    (_, imputer, numeric), (_, one_hot, others) = encoder.transformers_[:2]
    parts: list[Value] = []
    if numeric:
        numbers = source.numbers(imputer.feature_names_in_).floats()
        gaps = numbers.IsNaN().floats().Gather(imputer.indicator_.features_, axis=1)
        parts += map(
            source.per_question, [numbers.IsNaN().Where(imputer.statistics_, numbers), gaps]
        )
    names = one_hot.feature_names_in_ if others else ()
    for index, name in enumerate(names):
        values = [value for value in one_hot.categories_[index] if isinstance(value, str)]
        cells = pd.DataFrame(dict.fromkeys(names, (*values, np.nan, "\0")), dtype=object)
        matrix = np.split(one_hot.transform(cells), np.cumsum(one_hot._n_features_outs), 1)[index]
        table = TableFeatures([], [Category(name, values)], [])
        codes = source.per_question(source.codes(table).Squeeze([1]))
        parts.append(
            source.graph.constant(matrix)[source.domains(table) if name == DOMAIN_COLUMN else codes]
        )
    return source.graph.join(parts)
