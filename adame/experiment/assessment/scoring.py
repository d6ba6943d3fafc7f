"""Reads the assessed rows, and has every model and column answer them."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from adame.core.arrays import Floats, Ints
from adame.data.names import fold, listing
from adame.data.positive import named_class, positive_class
from adame.data.schema import Feature, Schema
from adame.data.streams import Warn, stream_inputs
from adame.errors import InputError
from adame.evaluation.measures import OF_DECISION, Outcomes
from adame.experiment.assessment.answers import PredictionColumn, column_outcomes, model_outcomes
from adame.experiment.assessment.entrants import Entrant, requirement_of
from adame.experiment.assessment.rows import Sample, Sheet, open_sheet
from adame.experiment.assessment.truth import (
    NO_CLASS,
    Named,
    Places,
    are_numbers,
    class_indices,
    find_places,
    people_column,
    read_classes,
    read_domains,
    read_numbers,
    times_of,
    wanted_columns,
    without_empty_label,
)
from adame.model.loading import BATCH

TASKS = ("classification", "regression")
_UNKNOWN_SHARE = 0.25
_MANY_CLASSES = 10  # of more, the labels of some rows may well lack one that was predicted


@dataclass(frozen=True)
class Question:
    """What the caller said of the rows. Whatever is None comes from the last model."""

    columns: Mapping[str, str | Sequence[str] | None]
    """By role: `label`, `domain`, `group`, `weight` and `time`."""
    predictions: Sequence[str]
    task: str | None
    positive: str | None
    decimal: str | None
    required: Sequence[str]
    """The roles whose columns must be there."""


@dataclass(frozen=True, eq=False)
class Scored:
    sheet: Sheet
    places: Places
    sample: Sample
    frame: pd.DataFrame
    """The sample's columns that a slice may name, even those that no model reads."""
    domain_names: tuple[str, ...]
    domains: Ints
    groups: Ints
    times: Floats | None
    times_are_dates: bool
    outcomes: dict[str, Outcomes] = field(default_factory=dict)
    """Of each model and then each column, by name. It is empty if the rows have no labels."""
    measure: str = ""


def score(data: object, entrants: Sequence[Entrant], question: Question, warn: Warn) -> Scored:
    """The columns are checked first, since that is quick, and a model may be slow."""
    schemas = [entrant.model.schema for entrant in entrants]
    params = next((entrant.params for entrant in reversed(entrants) if entrant.params), {})
    wanted = wanted_columns(question.columns, params)
    sheet = open_sheet(data, schemas, wanted["label"] + wanted["domain"], question.predictions)
    table, places = sheet.table, find_places(sheet, wanted, question.required, warn)
    columns = [PredictionColumn.find(sheet, name) for name in question.predictions]
    singles = [places.label, places.time, *(column.position for column in columns)]
    count, named = sheet.names([p for p in (*singles, *places.domains) if p is not None])
    domains, domain_names = read_domains(table, named, places.domains, count)
    sample = sheet.sample(count)
    frame, features = _parsed(sheet, sample, schemas, places, columns)
    places = without_empty_label(table, places, named, question.required, warn)
    if people := people_column(table, places, frame, features):
        frame = frame.drop(columns=people)
        if places.group is None and not question.columns["group"]:
            places = replace(places, group=table.positions(people)[0])
    is_regression = _is_regression(entrants, question, named, places, columns)
    values, weights, groups = read_numbers(sheet, places, count, is_regression, question.decimal)
    times = (None, False) if places.time is None else times_of(sheet, named, places.time, features)
    scored = Scored(sheet, places, sample, frame, domain_names, domains, groups, *times)

    if places.label is None:  # no model runs, but each must be able to
        for part, schema in product(sheet.parts, schemas):
            deque(stream_inputs(part, schema, BATCH[schema.kind], warn), maxlen=0)
        return scored
    labels: NDArray[Any] | None = values
    classes: tuple[str, ...] = ()
    if labels is None:
        labels, classes = read_classes(table, named, places.label, _known(entrants, columns))
        classes += () if entrants else _only_predicted(named, columns, classes)
    measure, positive, costs = _objective(entrants, question, classes, labels, places)
    truth = Outcomes(
        classes,
        domain_names,
        labels,
        domains,
        groups,
        weights,
        costs,
        predicted=labels,
        confidence=np.broadcast_to(np.float32(1), count),
        positive=positive,
        required=positive if requirement_of(entrants) else None,
    )
    others = {
        column.name: column_outcomes(truth, sheet, named, column, question.decimal, warn)
        for column in columns
    }
    ours = {e.name: model_outcomes(truth, sheet, e.model, bool(places.domains)) for e in entrants}
    return replace(scored, outcomes=ours | others, measure=measure)


def _parsed(
    sheet: Sheet,
    sample: Sample,
    schemas: Sequence[Schema],
    places: Places,
    columns: Sequence[PredictionColumn],
) -> tuple[pd.DataFrame, list[Feature]]:
    """The sample's columns that describe a row, and neither answer nor identify it."""
    taken = [places.label, places.group, places.weight]
    taken += [position for column in columns for position in column.positions]
    names = [sheet.table.header[position] for position in taken if position is not None]
    names += [schema.id for schema in schemas if schema.id]
    return sample.parsed([feature for schema in schemas for feature in schema.columns], names)


def _is_regression(
    entrants: Sequence[Entrant],
    question: Question,
    named: Named,
    places: Places,
    columns: Sequence[PredictionColumn],
) -> bool:
    """With no model: whether the labels are over two numbers, with fractions here or predicted."""
    tasks = {f"{e.name} is a": TASKS[not e.model.class_names] for e in entrants}
    tasks |= {"--task is": question.task} if question.task else {}
    if len(set(tasks.values())) > 1:
        said = listing(f"{who} {task}" for who, task in tasks.items())
        raise InputError(f"Classes and values cannot be assessed together: {said}. Keep one kind.")
    if tasks or places.label is None:
        return "regression" in tasks.values()
    label, positions = places.label, [column.position for column in columns]
    if None in positions or not are_numbers(named, label):
        return False
    if label in named and len(set(map(fold, named[label].cat.categories))) <= 2:
        return False
    return not all(are_numbers(named, p, whole=True) for p in (label, *positions) if p is not None)


def _known(entrants: Sequence[Entrant], columns: Sequence[PredictionColumn]) -> list[str]:
    """The classes that any model knows, those of the last one first."""
    each = [e.model.class_names for e in reversed(entrants)] + [[*c.by_class] for c in columns]
    known: list[str] = []
    for names in each:
        taken = set(map(fold, known))
        known += [name for name in names if fold(name) not in taken]
    return known


def _only_predicted(
    named: Named, columns: Sequence[PredictionColumn], classes: Sequence[str]
) -> tuple[str, ...]:
    """The classes that only some predictions have. Among few classes, that would be a fault."""
    found: set[str] = set()
    for cells in (named[p] for column in columns for p in column.positions if p in named):
        unknown = class_indices(cells, classes) == NO_CLASS
        if len(classes) > _MANY_CLASSES and unknown.mean() < _UNKNOWN_SHARE:
            found.update(cells[unknown].unique())
    return tuple(sorted(found))


def _objective(
    entrants: Sequence[Entrant],
    question: Question,
    classes: Sequence[str],
    labels: NDArray[Any],
    places: Places,
) -> tuple[str, str | None, Floats | None]:
    """The measure, the positive class and the costs: those that the last model was fitted for."""
    figures = entrants[-1].figures if entrants else {}
    measure = figures.get("measure", "error" if classes else "rmse").removeprefix("weighted_")
    measure = measure if classes or measure != "error" else "rmse"
    if measure in OF_DECISION:  # by these, a model would win by breaking its requirement
        measure = "balanced_error"
    positive = figures.get("positive")
    if question.positive is not None:
        positive = named_class(classes, question.positive, "--positive")
    if requirement := requirement_of(entrants):
        required = named_class(classes, requirement.positive, "The requirement's class")
        if question.positive is not None and positive != required:
            raise InputError(f"A model's requirement is about {required!r}. Leave out --positive.")
        positive = required
    costs = None
    if entrants and (stored := entrants[-1].model.ensemble.rule.costs) is not None:
        costs = 1 - np.eye(len(classes))
        costs[: len(stored), : len(stored)] = stored
    weighted = "weighted_" * (places.weight is not None)
    return weighted + measure, positive_class(classes, labels, positive), costs
