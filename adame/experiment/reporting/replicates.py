"""What `evaluate` stored for each replicate. Every table is a function of these alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from adame.data.examples import Examples
from adame.data.names import listing
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.evaluation.figures import measure
from adame.evaluation.measures import Outcomes
from adame.evaluation.predictions import Predictions, load_predictions
from adame.evaluation.summary import ADAME, FILE, Evaluation
from adame.experiment.project.paths import Project
from adame.experiment.project.pipeline import Step
from adame.experiment.project.records import Record, read_record, require_record
from adame.storage import read_json


@dataclass(frozen=True, eq=False)
class Evaluated:
    record: Record
    evaluation: Evaluation
    predictions: Predictions

    @property
    def replicate(self) -> int:
        return self.record.replicate or 0

    def outcomes(self, method: str) -> Outcomes:
        own = self.evaluation
        if method not in own.methods:
            known = listing(own.methods, 20)
            raise InputError(f"{method} was not evaluated. Choose one of: {known}.")
        return self.predictions.outcomes(method, own.class_names, own.domain_names)

    def run_id(self, method: str) -> str:
        """The method's own run, by the id that was recorded for it."""
        for child in self.record.run.children:
            if child.tags.get("adame.method") == method:
                return child.id
        step = self.record.step
        raise InputError(f"The record of {step.name} has no run of {method}. Run `{step.command}`.")


def load_evaluation(folder: Path) -> Evaluation:
    try:
        return TypeAdapter(Evaluation).validate_python(read_json(folder / FILE))
    except ValidationError:
        raise InputError(f"{folder / FILE} is damaged. Run `adame evaluate`.") from None


def load_replicate(folder: Path) -> Evaluated:
    return Evaluated(read_record(folder), load_evaluation(folder), load_predictions(folder))


def load_replicates(project: Project, replicates: Iterable[int]) -> list[Evaluated]:
    steps = [Step("evaluate", replicate) for replicate in replicates]
    for step in steps:
        require_record(project, step)
    return [load_replicate(step.folder(project)) for step in steps]


def remeasured(evaluated: Evaluated, examples: Examples, partition: Partition) -> Evaluated:
    """With every split's figures counted again, from the predictions and the examples' labels."""
    evaluation, predictions = evaluated.evaluation, evaluated.predictions
    named = predictions.methods.tolist()
    if named != list(evaluation.methods) or predictions.rows.max() >= len(examples):
        step = evaluated.record.step
        raise InputError(
            f"The predictions of {step.name} are of other methods or examples. "
            f"Run `{step.command}`."
        )
    rows = predictions.rows
    predictions = replace(
        predictions,
        labels=examples.labels[rows],
        domains=examples.domains[rows],
        groups=examples.groups[rows],
        weights=None if examples.weights is None else examples.weights[rows],
    )
    measured = measure(predictions, examples, partition, evaluation.delta)
    methods = {
        name: replace(own, splits=measured[name]) for name, own in evaluation.methods.items()
    }
    return Evaluated(evaluated.record, replace(evaluation, methods=methods), predictions)


def check_alike(replicates: Sequence[Evaluated]) -> None:
    """Refuse to average replicates that answer different questions."""
    first = replicates[0]
    for other in replicates[1:]:
        for what, same in {
            "data": other.record.data_hash == first.record.data_hash,
            "params": other.record.params_hash == first.record.params_hash,
            "methods": list(other.evaluation.methods) == list(first.evaluation.methods),
            "splits": other.evaluation.split_names == first.evaluation.split_names,
        }.items():
            if not same:
                raise InputError(
                    f"Replicates {first.replicate} and {other.replicate} were evaluated with "
                    f"different {what}. Run `adame run` to bring them up to date."
                )


def short_splits(evaluated: Evaluated) -> dict[str, tuple[int, int]]:
    """Our rows and WILDS' own, in each official split of which we lack some."""
    official, splits = evaluated.evaluation.official, evaluated.predictions.splits
    sizes = official.rows.items() if official else ()
    counts = {split: (int((splits == split).sum()), size) for split, size in sizes}
    return {split: (ours, theirs) for split, (ours, theirs) in counts.items() if ours != theirs}


def featured_method(evaluation: Evaluation) -> str:
    """The method that plots and the page look into: AdaME, or else the last one listed."""
    return ADAME if ADAME in evaluation.methods else list(evaluation.methods)[-1]
