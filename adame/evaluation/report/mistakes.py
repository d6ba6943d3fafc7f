"""A domain's most confident or largest mistakes, in a form that one HTML file can hold."""

import base64
import io
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from adame.data.images.decoding import UnreadableImageError, open_image
from adame.data.inputs import Images, Inputs, Texts
from adame.evaluation.display import shortened
from adame.evaluation.report.measured import Measured

MOST = 12
_PIXELS = 192
_LETTERS = 420
_COLUMNS = 16


@dataclass(frozen=True)
class Mistake:
    example: int
    """Counted from 1."""
    label: str
    predicted: str
    confidence: float | None
    picture: str | None = None
    """A data URI."""
    text: str | None = None
    cells: list[tuple[str, str]] = field(default_factory=list)


def confident_mistakes(
    evaluated: Measured, inputs: Inputs, method: str, split: str, domain: str
) -> list[Mistake]:
    evaluation, predictions = evaluated.evaluation, evaluated.predictions
    outcomes, classes = evaluated.outcomes(method), evaluation.class_names
    own = (predictions.splits == split) & (outcomes.domains == outcomes.domain_names.index(domain))
    wrong = np.flatnonzero(own & (outcomes.predicted != outcomes.labels))
    gravity = outcomes.confidence if classes else outcomes.losses("mae")
    found = []
    for place in wrong[np.argsort(-gravity[wrong], kind="stable")[:MOST]]:
        pair = outcomes.labels[place], outcomes.predicted[place]
        label, predicted = (classes[one] if classes else f"{one:.6g}" for one in pair)
        confidence = float(gravity[place]) if classes else None
        found.append(Mistake(int(predictions.rows[place]) + 1, label, predicted, confidence))
    return [_with_input(mistake, inputs) for mistake in found]


def _with_input(mistake: Mistake, inputs: Inputs) -> Mistake:
    row = mistake.example - 1
    if isinstance(inputs, Texts):
        return replace(mistake, text=shortened(" ".join(inputs.items[row].split()), _LETTERS))
    if isinstance(inputs, Images):
        try:
            return replace(mistake, picture=_thumbnail(inputs.items[row]))
        except UnreadableImageError:  # linked images may be on another machine
            return replace(mistake, text="(The image cannot be read here.)")
    values = inputs.frame.iloc[row, :_COLUMNS]
    cells = [(str(name), _cell(value)) for name, value in values.items()]
    if (rest := inputs.frame.shape[1] - len(cells)) > 0:
        cells.append((f"and {rest:,} more", ""))
    return replace(mistake, cells=cells)


def _thumbnail(item: bytes | Path) -> str:
    image = open_image(item)
    image.thumbnail((_PIXELS, _PIXELS))
    image.info = {}  # no camera, place or comment leaves with the page
    kind = "png" if max(image.size) <= 64 else "jpeg"
    content = io.BytesIO()
    image.save(content, kind)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "(empty)" if np.isnan(value) else f"{value:.7g}"
    return shortened(str(value), 40)
