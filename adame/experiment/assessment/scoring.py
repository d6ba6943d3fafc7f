"""Reads the assessed rows, and has every model and column answer them."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Floats, Ints
from adame.data.names import fold, listing
from adame.data.positive import named_class, positive_class
from adame.data.streams import Warn, stream_inputs
from adame.errors import InputError
from adame.evaluation.measures import OF_DECISION, Outcomes
from adame.experiment.assessment.answers import PredictionColumn, column_outcomes, model_outcomes
from adame.experiment.assessment.entrants import Entrant
from adame.experiment.assessment.rows import Sample, Sheet, open_sheet
from adame.experiment.assessment.truth import (
    NO_CLASS,
    Named,
    Places,
    are_numbers,
    class_indices,
    find_places,
    group_hashes,
    number_reader,
    read_classes,
    read_domains,
    times_of,
    wanted_columns,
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
    domain_names: tuple[str, ...]
    domains: Ints
    groups: Ints
    times: Floats | None
    times_are_dates: bool
    columns: Sequence[PredictionColumn]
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

    readers: dict[int, Any] = {}
    is_regression = _is_regression(entrants, question, named, places, columns)
    if places.label is not None and is_regression:
        readers[places.label] = number_reader(table, "label", question.decimal)
    if places.weight is not None:
        readers[places.weight] = number_reader(table, "weight", question.decimal, (0, np.inf))
    if places.group is not None:
        readers[places.group] = group_hashes
    values: dict[Any, NDArray[Any]] = sheet.values(readers)
    groups = np.arange(count, dtype=np.int32)
    if places.group is not None:
        groups = np.unique(values.pop(places.group), return_inverse=True)[1].astype(np.int32)
    features = [feature for schema in reversed(schemas) for feature in schema.features]
    times: tuple[Floats | None, bool] = None, False
    if places.time is not None:
        times = times_of(sheet, named, places.time, sample, features)
    scored = Scored(sheet, places, sample, domain_names, domains, groups, *times, columns)
    if places.label is None:
        for part, schema in product(
            sheet.parts, schemas
        ):  # no model runs, but each must be able to
            deque(stream_inputs(part, schema, BATCH[schema.kind], warn), maxlen=0)
        return scored

    labels, classes = values.get(places.label), tuple[str, ...]()
    if labels is None:
        labels, classes = read_classes(table, named, places.label, _known(entrants, columns))
        classes += () if entrants else _only_predicted(named, columns, classes)
    measure, positive, costs = _objective(entrants, question, classes, labels, places)
    known = labels, domains, groups, values.get(places.weight), costs
    sure = np.broadcast_to(np.float32(1), count)
    truth = Outcomes(classes, domain_names, *known, labels, sure, positive=positive)
    if entrants and entrants[-1].model.ensemble.rule.flagging:
        truth = replace(truth, required=positive)
    others = {
        column.name: column_outcomes(truth, sheet, named, column, question.decimal, warn)
        for column in columns
    }
    ours = {e.name: model_outcomes(truth, sheet, e.model, bool(places.domains)) for e in entrants}
    return replace(scored, outcomes=ours | others, measure=measure)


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
    costs = None
    if entrants and (stored := entrants[-1].model.ensemble.rule.costs) is not None:
        costs = 1 - np.eye(len(classes))
        costs[: len(stored), : len(stored)] = stored
    weighted = "weighted_" * (places.weight is not None)
    return weighted + measure, positive_class(classes, labels, positive), costs
