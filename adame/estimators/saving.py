"""A fitted estimator as a predictor, and as the folder that `adame export` writes."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from adame.data.inputs import Inputs
from adame.data.tables.schema import Schema
from adame.estimators.fitting import Fitted
from adame.estimators.made_up_rows import made_up_rows
from adame.estimators.reading import read_inputs
from adame.evaluation.coverage import calibrate
from adame.evaluation.summary import held_out_figures
from adame.learners.base import Workspace
from adame.model.destination import reserved
from adame.model.domains import Domains, domain_names
from adame.model.labels import labels_of
from adame.model.manifest import Summary
from adame.model.predictor import Predictor
from adame.model.profile import profile_of
from adame.model.writing import export_model

HELD_OUT = "held-out training rows"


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


def summary_of(fitted: Fitted, as_q_reads: Inputs, titles: Sequence[str]) -> Summary:
    """What a folder says of the training rows, which the estimator does not keep."""
    trainer, q = fitted.context.trainer, fitted.context.q
    partition, ensemble = trainer.partition, fitted.ensemble
    figures = held_out_figures(ensemble, partition, trainer.objective_params)
    assert figures is not None
    inputs = as_q_reads if q else trainer.inputs
    return Summary(
        q=q and q.unscored(),
        profile=profile_of(ensemble, q, inputs, partition, Workspace()),
        prior=partition.prior,
        errors=[figures.domains[name].error for name in partition.domain_names],
        limits=[None] * len(partition.domain_names),
        splits={HELD_OUT: figures},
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
        rows = read_inputs(made_up_rows(schema, onnx_values), replace(schema, header=()))
    if predictor.ensemble.domain_known:
        predictor = replace(predictor, schema=replace(schema, domain=("domain",)))
    summary = replace(summary, titles=summary.titles or [column.name for column in schema.features])
    with reserved(folder) as destination:
        warn = partial(warnings.warn, stacklevel=5)
        exported = export_model(destination, predictor, summary, rows, warn)
    if exported.onnx_error:
        raise exported.onnx_error
