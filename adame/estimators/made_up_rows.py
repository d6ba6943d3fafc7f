"""Rows made from a schema, on which `save` checks `model.onnx`. An estimator keeps no real one."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from adame.data.inputs import Features, Inputs
from adame.data.tables.schema import CATEGORIES, ORDERED, Feature, Schema

_ROWS, _HEAVY_ROWS = 500, 32
_LEVELS = np.linspace(0.02, 0.98, 25)
_SHARED_BY = 3
_WORDS = "a and bad but good great i in is it no not of so the this very was 1 20 café"


def typical_values(table: Inputs, schema: Schema) -> dict[str, list[float]]:
    """Quantiles of each ordered column, and NaN if it has missing values.

    A quantile is rounded to three digits unless several rows share it, so none is one row's value.
    """
    if not isinstance(table, Features):
        return {}
    typical = {}
    for feature in schema.features:
        if feature.type in ORDERED:
            cells = table.frame[feature.frame_name].to_numpy()
            filled = np.sort(cells[~np.isnan(cells)])
            levels = filled[(_LEVELS * len(filled)).astype(int)] if len(filled) else filled
            rows = filled.searchsorted(levels, "right") - filled.searchsorted(levels)
            rounded = [float(f"{level:.3g}") for level in levels]
            values = np.where(rows >= _SHARED_BY, levels, rounded).tolist()
            typical[feature.name] = values + [np.nan] * (len(filled) < len(cells))
    return typical


def made_up_rows(schema: Schema, typical: Mapping[str, Sequence[float]]) -> pd.DataFrame:
    """Each column is drawn on its own, from its `typical` values or its known categories."""
    random = np.random.default_rng(0)
    is_heavy = any(feature.type in ("image", "text") for feature in schema.columns)
    rows = _HEAVY_ROWS if is_heavy else _ROWS
    return pd.DataFrame(
        {feature.name: _column(feature, typical, rows, random) for feature in schema.columns}
    )


def _column(
    feature: Feature, typical: Mapping[str, Sequence[float]], rows: int, random: np.random.Generator
) -> Any:
    if feature.type == "image":
        return [_picture(random) for _ in range(rows)]
    if feature.type == "text":
        lengths = random.integers(1, 30, rows)
        return [" ".join(random.choice(_WORDS.split(), count)) for count in lengths]
    if feature.type in CATEGORIES:
        return random.choice(feature.known or ["other"], rows)
    values = random.choice(typical[feature.name], rows)
    if feature.type == "date":
        minutes = random.integers(0, 1440, rows) * feature.timed
        return pd.to_datetime(values.round() * 1440 + minutes, unit="m")
    return values if feature.type == "number" else [_clock(seconds) for seconds in values]


def _clock(seconds: float) -> str:
    if np.isnan(seconds):
        return ""
    minutes, rest = divmod(int(abs(seconds)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _picture(random: np.random.Generator) -> bytes:
    """Smooth patches of colour, which are more like a photograph than noise is."""
    coarse, file = Image.fromarray(random.integers(0, 256, (6, 6, 3), np.uint8)), io.BytesIO()
    coarse.resize((64, 64), Image.Resampling.BICUBIC).save(file, "PNG")
    return file.getvalue()
