"""A domain's most confident or largest mistakes, in a form that one HTML file can hold."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from adame.core.arrays import Ints
from adame.data.images.decoding import UnreadableImageError, open_image
from adame.data.inputs import Features, Images, Inputs, Texts
from adame.data.tables.schema import Feature
from adame.evaluation.display import shortened
from adame.evaluation.measures import Outcomes

MOST = 12
_PIXELS = 192
_LETTERS = 420
MOST_COLUMNS = 16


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
