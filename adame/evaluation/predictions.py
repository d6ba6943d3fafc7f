"""`predictions.npz`: what each method said of each evaluated example, and the truth beside it."""

import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Bools, Floats, Ints
from adame.core.tasks import Answers
from adame.data.examples import Examples
from adame.data.positive import positive_class
from adame.data.splits.partition import Partition
from adame.data.splits.strata import codes
from adame.errors import InputError
from adame.evaluation.measures import Outcomes, measure_of
from adame.methods.objective import cost_matrix
from adame.methods.params import ObjectiveParams
from adame.migrations import newest_version, upgrade
from adame.provenance.storage import atomic, newer_format

if TYPE_CHECKING:
    from adame.methods.ensemble import Ensemble

FILE = "predictions.npz"
HELD_OUT, HELD_OUT_FILE = "held_out", "held_out.npz"
"""The same of the fit examples, each answered by a fit that did not see it."""
SPLIT_ORDER = ("dev", "id_val", "val", "id_test", "test")


@dataclass(frozen=True, eq=False)
class Predictions:
    """The truth is stored too, so that two evaluations can be compared without their data."""

    rows: Ints
    """(n,) indices into the examples."""
    digests: NDArray[np.bytes_]
    """(n,) the content hash of each example's input."""
    splits: NDArray[np.str_]
    labels: NDArray[Any]
    domains: Ints
    """(n,) indices into the data's own domains."""
    groups: Ints
    methods: NDArray[np.str_]
    """(methods,)"""
    predicted: NDArray[Any]
    """(methods, n) class indices, or values."""
    confidence: Floats
    """(methods, n) the probability that the method gave its predicted class; 1 for a value."""
    log_odds: Floats | None = None
    """(methods, n) of the true class. Unlike a probability, it keeps sure answers apart."""
    weights: Floats | None = None
    costs: Floats | None = None
    """(C, C) by true and then predicted class."""
    measure: str = "error"
    """The name of the objective's own."""
    positive_log_odds: Floats | None = None
    """(methods, n) of the positive class, if it is one of more than two."""
    required: str | None = None
    """The class that a requirement is about."""

    @property
    def split_names(self) -> list[str]:
        """Validation splits before test splits."""
        found: list[str] = np.unique(self.splits).tolist()
        unknown = [name for name in found if name not in SPLIT_ORDER]
        return unknown + [name for name in SPLIT_ORDER if name in found]

    def index(self, method: str) -> int:
        return int(self.methods.tolist().index(method))

    def wrong(self, method: str) -> Bools:
        return np.asarray(self.predicted[self.index(method)] != self.labels)

    def outcomes(
        self,
        method: str,
        classes: Sequence[str],
        domains: Sequence[str],
        positive: str | None = None,
    ) -> Outcomes:
        truth = self.labels, self.domains, self.groups, self.weights, self.costs
        place = self.index(method)
        answers = self.predicted[place], self.confidence[place]
        log_odds, ranked = (
            None if odds is None else odds[place]
            for odds in (self.log_odds, self.positive_log_odds)
        )
        return Outcomes(
            classes, domains, *truth, *answers, log_odds, ranked, positive, self.required
        )


def positive_of(partition: Partition, objective: ObjectiveParams) -> str | None:
    """The positive class. Only training examples have a say in its default."""
    labels = partition.labels[partition.train_rows]
    return positive_class(partition.class_names, labels, objective.positive)


def eval_answers(ensemble: "Ensemble", examples: Examples, partition: Partition) -> Answers:
    """On the evaluated examples. An ensemble that takes the domain gets each example's."""
    given = np.array(partition.clusters)[examples.domains[partition.eval_rows]]
    return ensemble.answer(lambda member: member.eval_scores, given)


def predict(
    ensembles: Mapping[str, "Ensemble"],
    examples: Examples,
    partition: Partition,
    objective: ObjectiveParams = ObjectiveParams(),  # noqa: B008
) -> Predictions:
    rows = partition.eval_rows
    answers = (
        (name, eval_answers(ensemble, examples, partition)) for name, ensemble in ensembles.items()
    )
    identity = examples.inputs.digests[rows], partition.splits[rows]
    groups = examples.groups if partition.groups is None else partition.groups
    positive = positive_of(partition, objective)
    return _gathered(answers, rows, *identity, examples, groups, objective, positive)


def judged_answers(ensemble: "Ensemble", partition: Partition) -> Answers | None:
    """The held-out answers that may choose among methods, if there are any."""
    if (answers := ensemble.held_out(partition)) is None:
        return None
    kept = partition.judged
    predicted, chances, gate = answers.predicted, answers.probabilities, answers.gate
    return replace(answers, predicted=predicted[kept], probabilities=chances[kept], gate=gate[kept])


def held_out_predictions(
    ensembles: Mapping[str, "Ensemble"], partition: Partition, objective: ObjectiveParams
) -> Predictions | None:
    """Of the methods that have any, on the judged rows, with the partition's domains."""
    rows, groups = partition.judged_rows, partition.groups
    answers = [
        (name, found)
        for name, ensemble in ensembles.items()
        if (found := judged_answers(ensemble, partition))
    ]
    blank = np.zeros(len(rows), "S1"), np.full(len(rows), HELD_OUT)
    groups = np.arange(len(partition.splits)) if groups is None else codes(groups)
    if not answers:
        return None
    positive = positive_of(partition, objective)
    return _gathered(answers, rows, *blank, partition, groups, objective, positive)


def _gathered(
    answers: Iterable[tuple[str, Answers]],
    rows: Ints,
    digests: NDArray[np.bytes_],
    splits: NDArray[np.str_],
    truth: Examples | Partition,
    groups: Ints,
    objective: ObjectiveParams,
    positive: str | None,
) -> Predictions:
    classes, weights = truth.class_names, truth.weights
    labels = truth.labels[rows].astype(truth.task.compact_type)
    summaries, ranked = {}, []
    for name, answered in answers:
        summaries[name] = answered.summarised(labels)
        if positive is not None and len(classes) > 2:
            ranked.append(answered.log_odds(classes.index(positive)))
    predicted, confidence, *log_odds = map(np.stack, zip(*summaries.values(), strict=True))
    return Predictions(
        rows=rows.astype(np.int64),
        digests=digests,
        splits=splits,
        labels=labels,
        domains=truth.domains[rows].astype(np.int32),
        groups=groups[rows].astype(np.int64),
        methods=np.array(list(summaries), np.str_),
        predicted=predicted,
        confidence=confidence,
        log_odds=next(iter(log_odds), None),
        weights=None if weights is None else weights[rows],
        costs=cost_matrix(objective.costs, classes),
        measure=measure_of(objective, truth.task, weights is not None),
        positive_log_odds=np.stack(ranked) if ranked else None,
        required=positive if objective.require else None,
    )


def joined(fits: Sequence[Predictions]) -> Predictions:
    """Those of several fits of the same methods, one after the other."""
    arrays: dict[str, Any] = {
        name: np.concatenate([vars(fit)[name] for fit in fits], axis=-1)
        for name, array in vars(fits[0]).items()
        if array is not None and name not in ("methods", "costs", "measure", "required")
    }
    return replace(fits[0], **arrays)


def save_predictions(predictions: Predictions, folder: Path, name: str = FILE) -> None:
    arrays = {name: array for name, array in vars(predictions).items() if array is not None}
    with atomic(folder / name) as scratch:
        np.savez_compressed(scratch, format=newest_version(FILE), **arrays)


def load_predictions(folder: Path, name: str = FILE) -> Predictions:
    path = folder / name
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if (found := int(stored["format"])) <= newest_version(FILE):
                arrays = upgrade(
                    FILE, {key: stored[key] for key in stored if key != "format"}, found
                )
                arrays |= {key: str(arrays[key]) for key in arrays.keys() & {"measure", "required"}}
                return Predictions(**arrays)
    except FileNotFoundError:
        raise InputError(f"{path} is missing. Run `adame evaluate`.") from None
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is damaged. Run `adame evaluate`.") from None
    raise newer_format(path, found, newest_version(FILE))
