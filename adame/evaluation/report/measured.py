"""One replicate's evaluation and predictions. Every table is a function of these alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from adame.data.names import listing
from adame.errors import InputError
from adame.evaluation.measures import Outcomes
from adame.evaluation.predictions import Predictions
from adame.evaluation.recommendation import Recommendation, recommend
from adame.evaluation.summary import ADAME, Evaluation


class Provenance(Protocol):
    """What a table says of where its figures came from. A project's record of a stage has it."""

    @property
    def replicate(self) -> int | None: ...

    @property
    def params(self) -> dict[str, Any]: ...

    @property
    def data_hash(self) -> str: ...

    @property
    def params_hash(self) -> str: ...

    @property
    def code_hash(self) -> str: ...


@dataclass(frozen=True)
class InMemory:
    """The provenance of an estimator's fit, which has no project and so no hashes."""

    replicate: int
    params: dict[str, Any]
    data_hash: str = ""
    params_hash: str = ""
    code_hash: str = ""


@dataclass(frozen=True, eq=False)
class Measured:
    record: Provenance
    evaluation: Evaluation
    predictions: Predictions
    held_out: Predictions | None = None
    """On training rows. The recommendation is made from these alone."""

    @property
    def replicate(self) -> int:
        return self.record.replicate or 0

    def outcomes(self, method: str) -> Outcomes:
        evaluation = self.evaluation
        if method not in evaluation.methods:
            known = listing(evaluation.methods, 20)
            raise InputError(f"{method} was not evaluated. Choose one of: {known}.")
        return self.predictions.outcomes(
            method, evaluation.class_names, evaluation.domain_names, evaluation.positive
        )

    def run_id(self, method: str) -> str:
        return ""


def check_alike(replicates: Sequence[Measured]) -> None:
    """Refuse to average replicates that answer different questions."""
    first = replicates[0]
    for other in replicates[1:]:
        for what, same in {
            "data": other.record.data_hash == first.record.data_hash,
            "params": other.record.params_hash == first.record.params_hash,
            "methods": list(other.evaluation.methods) == list(first.evaluation.methods),
            "positive classes": other.evaluation.positive == first.evaluation.positive,
            "splits": other.evaluation.split_names == first.evaluation.split_names,
        }.items():
            if not same:
                raise InputError(
                    f"Replicates {first.replicate} and {other.replicate} were evaluated with "
                    f"different {what}. Run `adame run` to bring them up to date."
                )


def advice(replicates: Sequence[Measured]) -> tuple[Recommendation | None, dict[str, str]]:
    """The row to ship, and a sentence for each method that clearly lost."""
    return recommend(
        [measured.evaluation for measured in replicates],
        [measured.held_out for measured in replicates],
    )


def short_splits(evaluated: Measured) -> dict[str, tuple[int, int]]:
    """Our rows and WILDS' own, in each official split of which we lack some."""
    official, splits = evaluated.evaluation.official, evaluated.predictions.splits
    sizes = official.rows.items() if official else ()
    counts = {split: (int((splits == split).sum()), size) for split, size in sizes}
    return {split: (ours, theirs) for split, (ours, theirs) in counts.items() if ours != theirs}


def featured_method(evaluation: Evaluation) -> str:
    """The method that plots and the page look into: AdaME, or else the last one listed."""
    return ADAME if ADAME in evaluation.methods else list(evaluation.methods)[-1]
