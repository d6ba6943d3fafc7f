"""What the pages show of one method in each domain: mix-ups, residuals, columns and mistakes."""

import base64
import io
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from adame.core.arrays import Ints
from adame.data.images.decoding import UnreadableImageError, open_image
from adame.data.inputs import Features, Images, Inputs, Texts
from adame.data.schema import Feature
from adame.evaluation.display import shortened
from adame.evaluation.measures import Outcomes
from adame.evaluation.summary import Evaluation

_POINTS, _BINS, _ROWS_PER_BIN, _COLUMNS = 300, 10, 20, 12
MOST = 12
_PIXELS = 192
_LETTERS = 420
MOST_COLUMNS = 16


@dataclass(frozen=True)
class Confusion:
    counts: Counter[tuple[int, int]]
    """By true and predicted class."""
    sizes: Counter[int]
    calibration: list[list[float]]
    """For each bin: its mean probability, how often that came true, and a 95% interval."""

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Confusion":
        """Of two classes, the probability is the positive one's. Of more, the predicted one's."""
        chance, true = outcomes.confidence.astype(float), outcomes.predicted == outcomes.labels
        if len(outcomes.class_names) == 2:
            positive = outcomes.class_names.index(outcomes.positive)
            chance, true = (
                np.where(outcomes.predicted == positive, chance, 1 - chance),
                outcomes.labels == positive,
            )
        count = min(max(len(chance) // _ROWS_PER_BIN, 3), _BINS)
        bins = np.unique((chance * count).astype(int).clip(0, count - 1), return_inverse=True)[1]
        n, hits = np.bincount(bins), np.bincount(bins, true)
        low, high = (betaincinv(hits + 0.5, n - hits + 0.5, level) for level in (0.025, 0.975))
        points = np.c_[np.bincount(bins, chance) / n, hits / n, low, high].tolist()
        labels = outcomes.labels.tolist()
        pairs = zip(labels, outcomes.predicted.tolist(), strict=True)
        return cls(Counter(pairs), Counter(labels), points)


@dataclass(frozen=True)
class Residuals:
    predicted: list[float]
    """Of a sample of the examples, like `misses`."""
    misses: list[float]
    """The truth less the prediction."""
    bias: float

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Residuals":
        misses = outcomes.labels - outcomes.predicted
        shown = np.random.default_rng(0).permutation(len(misses))[:_POINTS]
        return cls(
            outcomes.predicted[shown].tolist(), misses[shown].tolist(), -float(misses.mean())
        )


def leading_columns(evaluations: Iterable[Evaluation], method: str) -> dict[str, dict[str, float]]:
    """Those that matter most to some domain, by their mean over the replicates."""
    each = (pd.DataFrame(evaluation.importance.get(method)) for evaluation in evaluations)
    rises = pd.concat(each).groupby(level=0).mean()
    return {
        column: rises[column].to_dict()
        for column in rises.max().astype(float).nlargest(_COLUMNS).index
    }


@dataclass(frozen=True)
class Mistake:
    example: int
    """Counted from 1."""
    label: str
    predicted: str
    confidence: float
    picture: str | None = None
    """A data URI."""
    text: str | None = None
    cells: dict[str, str] | None = None


def confident_mistakes(outcomes: Outcomes, rows: Ints, inputs: Inputs) -> list[Mistake]:
    """Among the `outcomes`, which are those of `rows` of the `inputs`."""
    errors = outcomes.task.errors(outcomes.predicted, outcomes.labels)
    wrong, gravity, found = (
        np.flatnonzero(errors),
        outcomes.task.gravity(errors, outcomes.confidence),
        [],
    )
    for place in wrong[np.argsort(-gravity[wrong], kind="stable")[:MOST]]:
        pair, row = (outcomes.labels[place], outcomes.predicted[place]), int(rows[place])
        label, predicted = map(outcomes.task.spelt, pair)
        confidence = float(outcomes.confidence[place])
        found.append(Mistake(row + 1, label, predicted, confidence, **_shown(inputs, row)))
    return found


def _shown(inputs: Inputs, row: int) -> dict[str, Any]:
    if isinstance(inputs, Texts):
        return {"text": shortened(" ".join(inputs.items[row].split()), _LETTERS)}
    if isinstance(inputs, Images):
        try:
            return {"picture": _thumbnail(inputs.items[row])}
        except UnreadableImageError:  # linked images may be on another machine
            return {"text": "(The image cannot be read here.)"}
    # The frame also holds what was derived from the user's columns, and lacks their texts.
    plain = [Feature(str(name), "number") for name in inputs.frame]
    features = inputs.schema.features if inputs.schema else plain
    return {
        "cells": {feature.name: _cell(inputs, feature, row) for feature in features[:MOST_COLUMNS]}
    }


def _thumbnail(item: bytes | Path) -> str:
    image = open_image(item)
    image.thumbnail((_PIXELS, _PIXELS))
    image.info = {}  # no camera, place or comment leaves with the page
    kind = "png" if max(image.size) <= 64 else "jpeg"
    content = io.BytesIO()
    image.save(content, kind)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _cell(inputs: Features, feature: Feature, row: int) -> str:
    if part := inputs.parts.get(feature.name):
        return shortened(part.items[row], 80) if isinstance(part, Texts) else "(an image)"
    if not isinstance(value := inputs.frame[feature.frame_name].iloc[row], float):
        return shortened(str(value), 40)
    if feature.type == "date" and not np.isnan(value):
        return str(np.datetime64(round(value * 86400), "s")).removesuffix("T00:00:00")
    return "–" if np.isnan(value) else f"{value:.7g}"
