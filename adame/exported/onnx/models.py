"""Each format of model as part of the graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from adame.arrays import Floats
from adame.exported.ensemble import SharedFeatures
from adame.exported.onnx import tables, trees
from adame.exported.onnx.graph import NoConverterError, Value
from adame.exported.onnx.source import Source
from adame.learners.heads.model import LinearModel
from adame.methods.members import Member


def mean_scores(members: Sequence[Member], source: Source) -> Value:
    """(n, members, outputs). A member that cannot be converted is noted in `source.failed`."""
    parts, owners, outputs = [], [], members[0].outputs
    for member in members:
        owners += [member] * len(member.models)
        try:
            parts += [scores(trained.load(), source) for trained in member.models]
        except NoConverterError as error:
            source.failed.setdefault(str(error), set()).add(member.name)
    made = source.graph.join(parts).Reshape([0, len(owners), outputs])
    if outputs > 1:
        clips = np.array([[1.0 * member.clip] for member in owners])
        made = (made @ (np.eye(outputs) - 1 / outputs)).Min(clips).Max(-clips)
    shares = [[(owner is one) / len(one.models) for owner in owners] for one in members]
    return source.graph.constant(shares) @ made


def scores(model: Any, source: Source) -> Value:
    """`model.scores`. A told model gives only those that `source.asked` lists."""
    if isinstance(model, LinearModel):
        return times(model, source, model.head.weight) + model.head.bias
    if isinstance(model, SharedFeatures) or model.format == "told":
        return scores(model.model, source)
    if model.format == "constant":
        return source.told(source.zeros(1) + model.answer)
    if model.format == "mlp":
        return times(model, source, model.weights[-2]).Add(model.weights[-1])
    if model.format not in ("trees", "forest", "lightgbm"):
        raise NoConverterError(f"a model of the format {model.format!r} has no converter")
    return (trees.boosted if model.format == "lightgbm" else trees.forest)(model, source)


def times(model: Any, source: Source, weight: Floats) -> Value:
    """`model.features` @ `weight`. Features that are sparse or wide are never spelt out."""
    own: Any = model.featuriser if isinstance(model, LinearModel) else model
    if own.format == "stumps":
        features = tables.filled(tables.with_nan(own.raw.table, source), 1e30)
        return features.Gather(own.columns, axis=1).Greater(own.thresholds).floats() @ weight
    if own.format in ("linear", "mlp"):
        return (tables.linear if own.format == "linear" else tables.mlp)(own, source, weight)
    raise NoConverterError(f"a model of the format {own.format!r} has no converter")
