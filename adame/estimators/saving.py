"""A fitted estimator as a predictor, and as the folder that `adame export` writes.

An estimator keeps no real example, so `model.onnx` is checked on ones made up from the schema.
"""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from adame.data.examples import Examples
from adame.data.inputs import Features, Inputs
from adame.data.schema import CATEGORIES, ORDERED, Feature, Schema
from adame.estimators.fitting import Fitted
from adame.estimators.reading import read_inputs
from adame.evaluation.coverage import calibrate
from adame.evaluation.summary import held_out_figures
from adame.model.destination import reserved
from adame.model.manifest import Summary
from adame.model.monitoring import reference_of
from adame.model.names import Domains, domain_names, labels_of
from adame.model.predictor import Predictor
from adame.model.writing import export_model

HELD_OUT = "held-out training rows"
LATEST = "the latest training rows, by a fit of the earlier ones alone"
_ROWS, _HEAVY_ROWS = 500, 32
_LEVELS = np.linspace(0.02, 0.98, 25)
_SHARED_BY = 3
_WORDS = "a and bad but good great i in is it no not of so the this very was 1 20 café"


def predictor_of(
    fitted: Fitted, schema: Schema | None, classes: NDArray[Any], domains: NDArray[Any]
) -> Predictor:
    """`classes` and `domains` are all those of the training data, in the caller's types."""
    partition, ensemble = fitted.context.trainer.partition, fitted.ensemble
    gates = dict(zip(domain_names(domains), partition.clusters, strict=True))
    return Predictor(
        ensemble.unscored(),
        schema,
        partition.class_names,
        labels_of(classes),
        Domains(partition.domain_names, gates, required=ensemble.domain_known),
        calibrate(ensemble, partition),
    )


def summary_of(
    fitted: Fitted, examples: Examples, table: Inputs | None, titles: Sequence[str]
) -> Summary:
    """What a folder says of the training examples, which the estimator does not keep."""
    trainer, q = fitted.context.trainer, fitted.context.q
    partition, ensemble = trainer.partition, fitted.ensemble
    figures = held_out_figures(ensemble, partition, trainer.objective_params)
    assert figures is not None
    errors = {name: domain.error for name, domain in figures.domains.items()}
    return Summary(
        q=q and q.unscored(),
        reference=reference_of(table, examples, partition),
        prior=partition.prior,
        errors=[errors.get(name) for name in partition.domain_names],
        limits=[None] * len(partition.domain_names),
        splits={LATEST if partition.by_time else HELD_OUT: figures},
        delta=None,
        provenance={"row": "adame", "method": "adame", "replicate": trainer.number},
        titles=titles,
    )


def save(
    folder: Path,
    predictor: Predictor,
    summary: Summary,
    onnx_values: Mapping[str, Sequence[float]] | None,
) -> None:
    """With `onnx_values`, the typical values of each column, also write `model.onnx`."""
    schema = predictor.schema
    assert schema is not None
    rows = None
    if onnx_values is not None:
        rows = read_inputs(made_up_examples(schema, onnx_values), replace(schema, header=()))
    if predictor.ensemble.domain_known:
        predictor = replace(predictor, schema=replace(schema, domain=("domain",)))
    summary = replace(summary, titles=summary.titles or [column.name for column in schema.features])
    with reserved(folder) as destination:
        warn = partial(warnings.warn, stacklevel=5)
        exported = export_model(destination, predictor, summary, rows, warn)
    if exported.onnx_error:
        raise exported.onnx_error


def typical_values(table: Inputs, schema: Schema) -> dict[str, list[float]]:
    """Quantiles of each ordered column, and NaN if it has missing values.

    A quantile is rounded to three digits unless several examples share it, so none is one example's
    value.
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


def made_up_examples(schema: Schema, typical: Mapping[str, Sequence[float]]) -> pd.DataFrame:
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
