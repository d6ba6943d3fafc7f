"""What each model, and each column of someone else's predictions, says of the assessed rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.core.tasks import Answers, ClassAnswers, ValueAnswers
from adame.data.names import column_key, fold, listing
from adame.data.streams import Warn
from adame.errors import InputError
from adame.evaluation.measures import Outcomes
from adame.experiment.assessment.rows import Sheet
from adame.experiment.assessment.truth import (
    NO_CLASS,
    Named,
    are_numbers,
    class_indices,
    filled,
    number_reader,
    refuse_unknown,
)
from adame.model.loading import LoadedModel


@dataclass(frozen=True)
class PredictionColumn:
    """One column of classes, values or probabilities, or the columns `NAME_CLASS`."""

    name: str
    position: int | None
    by_class: Mapping[str, int]

    @classmethod
    def find(cls, sheet: Sheet, name: str) -> "PredictionColumn":
        table, prefix = sheet.table, f"{column_key(name)}_"
        by_class = {
            title.split("_", prefix.count("_"))[-1]: position
            for position, title in enumerate(map(table.title, range(len(table.header))))
            if column_key(title).startswith(prefix)
        }
        if len(by_class) > 1 and not table.positions(name):
            return cls(name, None, by_class)
        position = sheet.position(name, "--predictions")
        return cls(table.title(position), position, {})

    @property
    def positions(self) -> list[int]:
        return list(self.by_class.values()) if self.position is None else [self.position]


def model_outcomes(
    truth: Outcomes, sheet: Sheet, model: LoadedModel, has_domains: bool
) -> Outcomes:
    """`truth` is outcomes with nothing predicted yet."""
    places = _places(model.class_names, truth.class_names)
    needs_domains = model.predictor.domains.required and has_domains

    def batches() -> Iterator[Answers]:
        done = 0
        for table in sheet.parts:
            domains = None
            if needs_domains and not all(map(table.positions, model.schema.domain)):
                count = sum(map(len, table.chunks([0], 8192)))
                domains = np.array(truth.domain_names, object)[truth.domains[done : done + count]]
            for part in model.stream(table, domains):
                done += len(part.classes)
                if truth.task.is_regression:
                    yield ValueAnswers(part.classes, part.probabilities, part.gate)
                else:
                    chances = _spread(part.probabilities, places, len(truth.class_names))
                    yield ClassAnswers(places[part.classes], chances, part.gate)

    return _answered(truth, batches())


def column_outcomes(
    truth: Outcomes,
    sheet: Sheet,
    named: Named,
    column: PredictionColumn,
    decimal: str | None,
    warn: Warn,
) -> Outcomes:
    table, classes, position = sheet.table, truth.class_names, column.position
    if position is None:
        return _answered(truth, _by_class(sheet, column, classes, decimal))
    if truth.task.is_regression:
        values = sheet.values({position: number_reader(table, "prediction", decimal)})[position]
        return replace(truth, predicted=values)
    if position in named:
        is_whole = are_numbers(named, position, whole=True)
        predicted = class_indices(filled(table, named[position], "prediction"), classes)
        if (predicted != NO_CLASS).all():
            return replace(truth, predicted=predicted)
        if not are_numbers(named, position) or (len(classes) != 2 and is_whole):
            refuse_unknown(table, named[position], predicted, classes)
    if len(classes) != 2:
        raise InputError(
            f"{table.name}, column {column.name!r} holds numbers, and one probability serves only "
            f"two classes. The labels have {len(classes)}: {listing(map(repr, classes), 20)}. "
            "Correct them, or give each class's probability in a column called NAME_CLASS."
        )
    return _of_one_class(truth, sheet, column, decimal, warn)


def _of_one_class(
    truth: Outcomes, sheet: Sheet, column: PredictionColumn, decimal: str | None, warn: Warn
) -> Outcomes:
    """Of two classes, the probability of the one that ends the column's name, or the positive."""
    (position,), classes = column.positions, list(truth.class_names)
    meant = [name for name in classes if fold(column.name).endswith(f"_{fold(name)}")]
    index = classes.index(max(meant, key=len, default=str(truth.positive)))
    read = number_reader(sheet.table, "class or probability from 0 to 1", decimal, (0, 1))
    chances = (read(chunk[position]) for chunk in sheet.chunks([position]))
    pairs = (
        np.c_[1 - chance, chance] if index else np.c_[chance, 1 - chance] for chance in chances
    )
    outcomes = _answered(truth, map(_likeliest, pairs))
    if outcomes.pooled().estimate("auroc").by_domain[0] > 0.5:
        warn(
            f"{column.name} was read as the probability of {classes[index]!r}, and does worse "
            f"than chance. If it is that of {classes[1 - index]!r}, name that with --positive."
        )
    return outcomes


def _by_class(
    sheet: Sheet, column: PredictionColumn, classes: Sequence[str], decimal: str | None
) -> Iterator[Answers]:
    table, places = sheet.table, _places(list(column.by_class), classes)
    readers = {p: number_reader(table, "probability", decimal, (0, 1)) for p in column.positions}
    for chunk in sheet.chunks(column.positions):
        chances = np.column_stack([read(chunk[position]) for position, read in readers.items()])
        totals = chances.sum(axis=1, keepdims=True)
        if (off := np.abs(totals[:, 0] - 1) > 0.005 * len(readers)).any():  # more than rounding
            raise InputError(
                f"{table.name}, row {table.row_name(chunk.index[off][0])}: the probabilities "
                f"{listing(map(table.title, readers))} add up to {totals[off][0, 0]:.3g}. Give "
                "one for each class, so that they add up to 1."
            )
        yield _likeliest(_spread(chances / totals, places, len(classes)))


def _places(names: Sequence[str], classes: Sequence[str]) -> Ints:
    """Where each of one model's classes stands among those of all."""
    loose = [fold(name) for name in classes]
    found = [classes.index(name) if name in classes else loose.index(fold(name)) for name in names]
    return np.array(found, np.int32)


def _spread(chances: Floats, places: Ints, classes: int) -> Floats:
    """A class that only other models know has no chance."""
    spread = np.zeros((len(chances), classes))
    spread[:, places] = chances
    return spread


def _likeliest(chances: Floats) -> Answers:
    return ClassAnswers(chances.argmax(axis=1), chances, chances[:, :0])


def _answered(truth: Outcomes, batches: Iterable[Answers]) -> Outcomes:
    """Of each batch, only what the measures need is kept."""
    kept, done = [], 0
    is_ranked = truth.positive is not None and len(truth.class_names) > 2
    for answers in batches:
        summary = answers.summarised(truth.labels[done : done + len(answers.predicted)])
        if is_ranked:
            summary += (answers.log_odds(truth.class_names.index(truth.positive)),)
        kept.append(summary)
        done += len(answers.predicted)
    names = "predicted", "confidence", "log_odds", "positive_log_odds"
    arrays: Iterable[Any] = map(np.concatenate, zip(*kept, strict=True))
    return replace(truth, **dict(zip(names, arrays, strict=False)))
