"""What `evaluate` stored for each replicate."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from adame.data.examples import Examples
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.evaluation.figures import measure
from adame.evaluation.predictions import HELD_OUT_FILE, load_predictions
from adame.evaluation.report.measured import Measured
from adame.evaluation.summary import FILE, Evaluation
from adame.experiment.params.validation import load_typed
from adame.experiment.project.layout import Project, Step
from adame.experiment.project.records import Record, read_record, require_record


@dataclass(frozen=True, eq=False)
class Evaluated(Measured):
    record: Record

    def run_id(self, method: str) -> str:
        """The method's own run, by the id that was recorded for it."""
        for child in self.record.run.children:
            if child.tags.get("adame.method") == method:
                return child.id
        step = self.record.step
        raise InputError(f"The record of {step.name} has no run of {method}. Run `{step.command}`.")


def load_evaluation(folder: Path) -> Evaluation:
    return load_typed(Evaluation, folder / FILE, "evaluate")


def load_replicate(folder: Path) -> Evaluated:
    stored = read_record(folder), load_evaluation(folder), load_predictions(folder)
    judged = (folder / HELD_OUT_FILE).exists()
    return Evaluated(*stored, load_predictions(folder, HELD_OUT_FILE) if judged else None)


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
        groups=(examples.groups if partition.groups is None else partition.groups)[rows],
        weights=None if examples.weights is None else examples.weights[rows],
    )
    measured = measure(
        predictions, examples, partition, evaluation.delta, evaluation.positive, evaluation.tuned_on
    )
    methods = {
        name: replace(before, splits=measured[name]) for name, before in evaluation.methods.items()
    }
    return replace(
        evaluated, evaluation=replace(evaluation, methods=methods), predictions=predictions
    )
