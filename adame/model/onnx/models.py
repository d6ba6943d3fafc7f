"""Each format of model as part of the graph."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from adame.core.arrays import Floats
from adame.learners import stumps
from adame.learners.heads.model import LinearModel
from adame.learners.tfidf import COLUMN_SCALE
from adame.methods.members import Member
from adame.model.ensemble import SharedFeatures
from adame.model.onnx import images, tables, texts
from adame.model.onnx.graph import NoConverterError, Value
from adame.model.onnx.source import Source

# By name, so that a table's model imports neither PyTorch nor skl2onnx.
_SCORES = {
    "trees": "trees:forest",
    "forest": "trees:forest",
    "lightgbm": "trees:boosted",
    "sklearn": "scikit:estimator",
}
_PRODUCTS = {
    "linear": "tables:linear",
    "mlp": "tables:mlp",
    "hog": "images:described",
    "patches": "images:described",
    "tfidf": "texts:tfidf",
    "frozen": "networks:frozen",
    "network": "networks:network",
}


def mean_scores(members: Sequence[Member], source: Source) -> Value:
    """(n, members, outputs). A member that cannot be converted is noted in `source.failed`."""
    alike = defaultdict(list)  # the heads on one featuriser are one product
    for member in members:
        for model in (trained.load() for trained in member.models):
            key = model.featuriser if isinstance(model, SharedFeatures) else id(model)
            alike[key].append((member, model))
    owners: list[Member] = []
    parts, outputs = [], members[0].outputs
    for sharing, models in (zip(*pairs, strict=True) for pairs in alike.values()):
        owners += sharing
        try:
            parts.append(_side_by_side(sharing, models, source))
        except NoConverterError as error:
            source.failed.setdefault(str(error), set()).update(member.name for member in sharing)
    made = source.graph.join(parts).Reshape([0, len(owners), outputs])
    if outputs > 1:
        clips = np.array([[1.0 * member.clip] for member in owners])
        made = (made @ (np.eye(outputs) - 1 / outputs)).Min(clips).Max(-clips)
    shares = [[(owner is member) / len(member.models) for owner in owners] for member in members]
    return source.graph.constant(shares) @ made


def _side_by_side(members: Sequence[Member], models: Sequence[Any], source: Source) -> Value:
    if isinstance(models[0], SharedFeatures):
        weights, biases = zip(*(vars(part.model.head).values() for part in models), strict=True)
        return times(models[0].model, source, np.hstack(weights)).Add(np.hstack(biases))
    starts = [0 if source.asked else member.outputs * member.block for member in members]
    columns = np.add.outer(starts, range(members[0].outputs)).ravel()
    return scores(models[0], source).Gather(columns, axis=1)


def scores(model: Any, source: Source) -> Value:
    """`model.scores`. A domain-conditioned model gives only those that `source.asked` lists."""
    if isinstance(model, LinearModel):
        return times(model, source, model.head.weight) + model.head.bias
    if model.format == "told":
        return scores(model.model, source)
    if model.format == "constant":
        return source.per_question(source.zeros(1) + model.answer)
    if model.format == "mlp":
        return times(model, source, model.weights[-2]).Add(model.weights[-1])
    if model.format == "network":
        head = model.network.head
        return times(model, source, head.weight.numpy().T).Add(head.bias.numpy())
    if model.format not in _SCORES:
        raise NoConverterError("it runs Python code of its own")
    return _call(_SCORES[model.format], model, source)


def times(model: Any, source: Source, weight: Floats) -> Value:
    """`model.features` @ `weight`. Features that are sparse or wide are never spelt out."""
    reader: Any = model.featuriser if isinstance(model, LinearModel) else model
    if reader.format == "told":
        rows = (source.zeros(1).Squeeze([1]) + 1.0).ints().CumSum(0) - 1
        return times(reader.model, replace(source, asked=(rows, rows * 0)), weight)
    if reader.format == "last-layer":
        scaled = weight / reader.scale
        return times(reader.base, source, scaled).Sub(reader.centre @ scaled)
    if reader.format == "whole-row":
        words, columns = np.split(weight, [len(reader.words.terms)])
        from_columns = times(reader.table, source, columns * COLUMN_SCALE)
        return times(reader.words, source, words) + from_columns
    if reader.format == "stumps":
        return _raw(reader, source).Greater(reader.thresholds).floats() @ weight
    if reader.format in _PRODUCTS:
        return _call(_PRODUCTS[reader.format], reader, source, weight)
    return scores(reader, source) @ weight


def _raw(questions: stumps.Questions, source: Source) -> Value:
    """(n, stumps) the feature that each stump asks about."""
    table, terms = questions.raw.table, questions.raw.terms
    if table is not None:
        features = tables.filled(tables.with_nan(table, source), 1e30)
    elif terms is not None:
        places, counts = texts.terms(source, stumps.NGRAMS, terms)
        features = source.zeros(len(terms) + 1).ScatterElements(places, counts, axis=1)
    else:
        features = images.pixels(source, stumps.SIDE).Transpose(perm=[0, 2, 3, 1]).Flatten()
    return features.Gather(questions.columns, axis=1)


def _call(name: str, *arguments: Any) -> Value:
    made: Value = resolve_name(f"{__package__}.{name}")(*arguments)
    return made
