"""A table's features, and the linear heads and networks that read them."""

from typing import Any

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.learners.tabular.numbers import bounds
from adame.learners.tabular.table_features import TableFeatures
from adame.model.onnx.graph import Value
from adame.model.onnx.source import Source


def standardised(table: TableFeatures, source: Source) -> Value:
    """(n, numbers) rounded from float64 as in training, so that each meets a threshold alike."""
    centres, scales = (
        source.graph.constant([getattr(number, name) for number in table.numbers], np.float64)
        for name in ("centre", "scale")
    )
    numbers = source.numbers([number.name for number in table.numbers])
    return ((numbers - centres) / scales).floats()


def filled(numbers: Value, limit: float) -> Value:
    return numbers.IsNaN().Where(0.0, numbers).Clip(-limit, limit)


def _bounded(table: TableFeatures, numbers: Value) -> Value:
    """As `bounded` of the learners."""
    low, high, lowest, highest = bounds(table.numbers)
    believed = numbers.GreaterOrEqual(lowest).And(numbers.LessOrEqual(highest))
    return believed.Where(numbers.Max(low).Min(high), 0.0)


def _places(table: TableFeatures) -> list[Ints]:
    """For each category, the feature that each code sets. `table.width` stands for none."""
    gaps = {name: at for at, name in enumerate(table.with_gaps, table.width - len(table.with_gaps))}
    places, start = [], len(table.numbers)
    for category in table.categories:
        # A column of integer codes is a number too, and as that it marks its missing values.
        gap = table.width if category.integers else gaps.get(category.name, table.width)
        places.append(np.array([*range(start, start + len(category.values)), gap, table.width]))
        start += len(category.values)
    return places


def _hot(table: TableFeatures, source: Source) -> Value:
    """(n, columns) the indicator that each cell sets."""
    places, first = _places(table), table.width - len(table.with_gaps)
    starts = np.cumsum([0, *map(len, places)])[:-1]
    hot = source.graph.constant(np.concatenate([*places, [0]]))[source.codes(table) + starts]
    names = [number.name for number in table.numbers if number.name in table.with_gaps]
    gaps = np.array([first + table.with_gaps.index(name) for name in names], int)
    return source.graph.join([hot, source.numbers(names).IsNaN().Where(gaps, table.width)])


def product(table: TableFeatures, source: Source, numbers: Value, weight: Floats) -> Value:
    """The indicators times their rows of `weight`, plus `numbers` times all of its other rows."""
    count = len(table.numbers)
    rows = np.vstack([weight[: table.width], np.zeros(weight.shape[1])])
    total = source.graph.constant(rows)[_hot(table, source)].ReduceSum([1], keepdims=0)
    total += numbers @ np.vstack([weight[:count], weight[table.width :]])
    if not source.asked:
        return total
    by_code = source.graph.constant(rows[_places(table)[-1]])
    return source.per_question(total) + by_code[source.domains(table)]


def linear(table: TableFeatures, source: Source, weight: Floats) -> Value:
    return product(table, source, _bounded(table, standardised(table, source)), weight)


def mlp(model: Any, source: Source, weight: Floats) -> Value:
    """The last hidden layer times `weight`. All views of an example share the first layer."""
    numbers = filled(standardised(model.table, source), 1e4)
    columns, middles, halves = model.ramps
    smooth = numbers / (numbers * numbers / 9.0 + 1.0).Sqrt()
    if any(followed := [number.long_tailed for number in model.table.numbers]):
        smooth = source.graph.constant(followed).Where(_bounded(model.table, numbers), smooth)
    ramps = ((numbers.Gather(columns.astype(int), axis=1) - middles) / halves).Clip(-1.0, 1.0)
    layers = [*model.weights[:-2], weight]
    units = product(model.table, source, source.graph.join([smooth, ramps / 2.0]), layers[0])
    for bias, matrix in zip(layers[1::2], layers[2::2], strict=True):
        units = (units + bias).Relu() @ matrix
    return units


def with_nan(table: TableFeatures, source: Source) -> Value:
    """As the method of `table`, with one more column that means nothing."""
    hot, wide = _hot(table, source), table.width + 1
    empty = standardised(table, source).Pad([0, 0, 0, wide - len(table.numbers)])
    features = empty.ScatterElements(hot, hot.floats() * 0.0 + 1.0, axis=1)
    if not source.asked:
        return features
    hot_domain = source.graph.constant(_places(table)[-1][:, None])[source.domains(table)]
    return source.per_question(features).ScatterElements(
        hot_domain, hot_domain.floats() * 0.0 + 1.0, axis=1
    )
