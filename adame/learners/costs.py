"""What one prediction costs a model, counted from its size and never timed.

The unit is one operation of a dense matrix product. Other work is converted at round rates, which
only have to be right within a small factor: the counts rank members that differ by far more.
"""

from typing import Any, TypeAlias

Costs: TypeAlias = dict[str, float]
"""By part. Parts other than these three are shared by all models that name them."""

PASS = "pass"
"""Paid by each model, and by a domain-conditioned one each time that it is asked."""
WHOLE = "whole"
"""Paid once by each model, however often it is asked: a trunk's pass gives every branch."""
FEATURES = "features"
"""Paid once for a model and the experts that were adapted from it."""

_CELL = 200.0  # to encode one feature of a table
_BOOSTED_TREE, _DEEP_TREE = 500.0, 3000.0
_WORDS = 2e6  # to count a text's n-grams
_ENCODER_RATES = {"image": 1e5, "text": 1e7}  # of a small encoder, for each pixel or token allowed
_USES_OF_A_WEIGHT = 128  # a network applies most of its weights at each place or token
_UNKNOWN = 1e5  # about a boosted model's


def prediction_costs(model: Any) -> Costs:
    """Models are told apart by their format, so that counting imports no learner's libraries."""
    match model.format:
        case "told":
            return prediction_costs(model.model)
        case "lightgbm":
            trees = sum(part.text.count("\nTree=") for part in model.parts)
            return {FEATURES: _CELL * len(model.table.numbers), PASS: _BOOSTED_TREE * trees}
        case "forest" | "trees":
            trees = sum(len(part.roots) for part in model.parts)
            return {FEATURES: _CELL * model.table.width, PASS: _DEEP_TREE * trees}
        case "mlp":
            products = 2.0 * sum(array.size for array in model.weights)
            return {FEATURES: _CELL * len(model.weights[0]), PASS: products}
        case "network":
            weights = sum(weight.numel() for weight in model.network.parameters())
            body = model.network.body
            if body.kind == "table" or body.settings.get("columns"):
                return {PASS: 2.0 * weights}
            return {WHOLE: 2.0 * _USES_OF_A_WEIGHT * weights}
        case "last-layer":
            return prediction_costs(model.featuriser.base)
        case "constant":
            return {PASS: 1.0}
        case "linear":
            return {FEATURES: _CELL * model.featuriser.width, PASS: 2.0 * model.head.weight.size}
        case "tfidf" | "whole-row":
            return {FEATURES: _WORDS, PASS: _CELL * len(model.head.bias)}
        case "hog" | "patches":
            return {FEATURES: model.featuriser.flops(1), PASS: 2.0 * model.head.weight.size}
        case "frozen":
            spec = model.featuriser.spec
            places = spec.length**2 if spec.kind == "image" else spec.length
            encoder = f"{spec.model}, {spec.length}, {spec.pooling}, {spec.layers}, {spec.prefix}"
            return {
                encoder: _ENCODER_RATES[spec.kind] * places,
                FEATURES: model.featuriser.flops(1),
                PASS: 2.0 * model.head.weight.size,
            }
    return {PASS: _UNKNOWN}
