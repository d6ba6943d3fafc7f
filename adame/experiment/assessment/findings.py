"""What an assessment says beyond its figures: weak slices, changes, and rows seen before."""

from dataclasses import replace

import numpy as np
import pandas as pd

from adame.data.inputs import Features
from adame.data.streams import stream_inputs
from adame.data.tables.features import parse_columns
from adame.data.tables.inference import infer_feature
from adame.data.tables.numbers import NumberReader
from adame.errors import InputError
from adame.evaluation.changes import Change
from adame.evaluation.slices import domain_columns, weak_slices
from adame.experiment.assessment.entrants import Entrant
from adame.experiment.assessment.results import AssessedTable
from adame.experiment.assessment.scoring import Scored
from adame.model.monitoring import changes_in


def with_findings(table: AssessedTable, scored: Scored, subject: Entrant | None) -> AssessedTable:
    """Both are found on the sample. `subject` is None if it is a column."""
    rows = scored.sample.rows
    if outcomes := scored.outcomes.get(table.subject):
        task, frame = outcomes.task, _other_columns(scored, subject)
        losses = outcomes.take(rows).losses(task.measures[0])
        slices = weak_slices(frame, losses, scored.groups[rows], task.power, len(scored.groups))
        table = replace(table, slices=slices, serving=domain_columns(slices, table.data["domain"]))
    if subject is None:
        return table
    try:
        return replace(table, changes=_changes(scored, subject))
    except InputError as error:
        if not scored.outcomes:
            raise InputError(f"The rows have no labels to measure an error by. {error}") from None
        return replace(table, changes_note=str(error))


def _other_columns(scored: Scored, subject: Entrant | None) -> pd.DataFrame:
    """All that a rule may name, even those that no model reads. An unfit cell is empty."""
    whole, places = scored.sheet.table, scored.places
    table = replace(scored.sample.table, problems=[], notes=[])
    taken = [places.label, places.group, places.weight]
    taken += [position for column in scored.columns for position in column.positions]
    names = {whole.header[position] for position in taken if position is not None}
    schema = subject and subject.model.schema
    known = {at: f for f in (schema.columns if schema else ()) for at in table.positions(f.name)}
    cells, features = table.read(range(len(table.header))), {}
    for at in (at for at, name in enumerate(table.header) if name not in names):
        feature = known.get(at) or infer_feature(table, cells[at], at, None)
        if feature and feature.identifies != "surely":
            features[at] = replace(feature, name=table.title(at))
    parsed = parse_columns(cells, features, NumberReader(table, None, True)) if features else None
    return parsed.frame if isinstance(parsed, Features) else pd.DataFrame(index=range(len(cells)))


def _changes(scored: Scored, subject: Entrant) -> list[Change]:
    schema, rows, frame = subject.model.schema, scored.sample.rows, pd.DataFrame()
    features = tuple(feature for feature in schema.features if feature.type != "image")
    if any(feature.type != "text" for feature in features):
        read = replace(schema, features=features)
        (batch,) = stream_inputs(scored.sample.table, read, len(rows), lambda _: None)
        assert isinstance(batch.inputs, Features)
        frame = batch.inputs.frame
    domains = np.array(scored.domain_names, object)[scored.domains[rows]].tolist()
    named = domains if scored.places.domains else None
    return changes_in(subject.model, frame, named, scored.groups[rows])


def seen_rows(entrant: Entrant, scored: Scored, data_hash: str) -> str | None:
    """Why the model may have been trained on these rows, as far as that can be told."""
    if not scored.outcomes:
        return None
    if data_hash in entrant.training_files:
        return (
            f"{entrant.name} was trained on this very data, which flatters its figures. Assess it "
            "on new rows."
        )
    if scored.times is None or (last := entrant.last_time) is None:
        return None
    if scored.times_are_dates != ("-" in last[1:]):
        return None
    end = np.datetime64(last, "D").astype(float) if scored.times_are_dates else float(last)
    if not (earlier := int((scored.times < end).sum())):
        return None
    return (
        f"{entrant.name} learnt from rows up to {last}, and {earlier:,} of these rows are earlier, "
        "which may flatter its figures. Assess it on later rows, or give `--time none` if it has "
        "seen none of them."
    )
