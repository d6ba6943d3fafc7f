"""Each replicate's evaluation and predictions, and the paired difference between two methods.

Every table is a function of these alone.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Protocol

import numpy as np
import pandas as pd

from adame.core.arrays import Floats, Ints
from adame.core.intervals import Interval
from adame.core.tasks import task_of
from adame.data.names import listing
from adame.errors import InputError
from adame.evaluation.figures import counted_domains
from adame.evaluation.measures import GAINS, Outcomes
from adame.evaluation.predictions import Predictions
from adame.evaluation.recommendation import Recommendation, recommend
from adame.evaluation.summary import Evaluation

_FEWEST_FOR_A_SIGN = 6
"""Fewer groups all favour one side by chance more often than once in twenty."""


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
    """On training examples. The recommendation is made from these alone."""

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
    """The row to ship, and a sentence for each method that clearly lost.

    An estimator predicts with `adame` alone, so its other rows are there only to be compared with.
    """
    return recommend(
        [measured.evaluation for measured in replicates],
        [measured.held_out for measured in replicates],
        only=replicates[0].evaluation.adame if isinstance(replicates[0].record, InMemory) else None,
    )


def short_splits(evaluated: Measured) -> dict[str, tuple[int, int]]:
    """Our examples and WILDS' own, in each official split of which we lack some."""
    official, splits = evaluated.evaluation.official, evaluated.predictions.splits
    sizes = official.rows.items() if official else ()
    counts = {split: (int((splits == split).sum()), size) for split, size in sizes}
    return {split: (ours, theirs) for split, (ours, theirs) in counts.items() if ours != theirs}


def featured_method(evaluation: Evaluation) -> str:
    """The method that plots and the page look into: AdaME, or else the last one listed."""
    return evaluation.adame or list(evaluation.methods)[-1]


@dataclass(frozen=True)
class Difference:
    """The figure of a minus that of b, each a mean over its replicates."""

    worst: Interval
    uniform: Interval
    average: Interval
    domains: dict[str, Interval]
    rows: int
    """How many examples both sides have. The others count for nothing here."""


def on_shared_rows(
    a: Sequence[Measured], b: Sequence[Measured], methods: tuple[str, str], split: str
) -> tuple[list[Outcomes], list[Outcomes]]:
    """What a method of the replicates `a`, and one of `b`, said of the rows that both have."""
    in_a, in_b = _rows(a[0], split), _rows(b[0], split)
    in_a, in_b = (in_a, in_b) if a[0] is b[0] else _shared(a[0], in_a, b[0], in_b)
    if not len(in_a):
        raise InputError(
            f"The two sides share no row of {split}, so their errors cannot be paired. "
            "Evaluate both on the same data and split."
        )
    left = [measured.outcomes(methods[0]).take(in_a) for measured in a]
    names, domains, groups = left[0].domain_names, left[0].domains, left[0].groups
    right = [measured.outcomes(methods[1]).take(in_b) for measured in b]
    right = [replace(side, domain_names=names, domains=domains, groups=groups) for side in right]
    return left, right


def differences(
    left: Sequence[Outcomes],
    right: Sequence[Outcomes],
    measures: Sequence[str],
    minor: Sequence[str] = (),
) -> dict[str, Difference]:
    """Each side's replicates on the same rows, by each measure that is defined."""
    names, domains = left[0].domain_names, left[0].domains
    sizes, found = pd.Series(left[0].groups).groupby(domains).nunique(), {}
    for name in measures:
        defined, counted = _measurable(left[0], name, minor)
        if len(counted):
            gaps = _drawn(left, name, counted) - _drawn(right, name, counted)
            gaps = (-gaps if name.startswith(GAINS) else gaps).T
            worst, uniform, average = map(Interval.of, gaps[-3:])
            each = {names[k]: _allowing_for(sizes[k], gaps[k]) for k in defined.tolist()}
            found[name] = Difference(worst, uniform, average, each, len(domains))
    return found


def _allowing_for(groups: int, draws: Floats) -> Interval:
    """A bootstrap of a few groups that agree has no spread, so their interval must reach zero."""
    found = Interval.of(draws)
    if groups >= _FEWEST_FOR_A_SIGN:
        return found
    return replace(found, low=min(found.low, 0.0), high=max(found.high, 0.0))


def difference(
    a: Sequence[Measured],
    b: Sequence[Measured],
    method: str,
    split: str,
    method_b: str | None = None,
) -> Difference:
    """By the objective's own measure. Below zero, a is better."""
    measure = a[0].predictions.measure
    sides = on_shared_rows(a, b, (method, method_b or method), split)
    return differences(*sides, [measure], a[0].evaluation.minor_domains)[measure]


def resampled_worst(replicates: Sequence[Measured], method: str, split: str) -> Floats:
    """(1 + draws,) a method's worst-domain figure, then draws that all methods on `split` share."""
    first, rows = replicates[0], _rows(replicates[0], split)
    outcomes = [measured.outcomes(method).take(rows) for measured in replicates]
    measure = first.predictions.measure
    _, counted = _measurable(outcomes[0], measure, first.evaluation.minor_domains)
    return _drawn(outcomes, measure, counted)[:, -3]


def _measurable(outcomes: Outcomes, name: str, minor: Sequence[str]) -> tuple[Ints, Ints]:
    """The domains in which a measure is defined, and those of them that can be the worst."""
    defined = np.flatnonzero(np.isfinite(outcomes.estimate(name).by_domain))
    major = counted_domains(outcomes.domains, outcomes.domain_names, minor)
    return defined, np.intersect1d(defined, major)


def _drawn(replicates: Sequence[Outcomes], name: str, counted: Ints) -> Floats:
    """(draws, p + 3) each domain's loss, then the worst, uniform and average, over `replicates`."""
    total = np.zeros(())
    for outcomes in replicates:
        each, average = (part.estimate(name).resampled() for part in (outcomes, outcomes.pooled()))
        total = total + np.c_[each, each[:, counted].max(1), each[:, counted].mean(1), average]
    return total / len(replicates)


def _rows(evaluated: Measured, split: str) -> Ints:
    splits = evaluated.predictions.split_names
    if split not in splits:
        raise InputError(f"The split {split} was not evaluated. Choose one of: {listing(splits)}.")
    return np.flatnonzero(evaluated.predictions.splits == split)


def _shared(a: Measured, rows_a: Ints, b: Measured, rows_b: Ints) -> tuple[Ints, Ints]:
    of_a, of_b = _by_content(a, rows_a), _by_content(b, rows_b)
    shared = [key for key in of_a if key in of_b]
    return np.array([of_a[key] for key in shared]), np.array([of_b[key] for key in shared])


def _by_content(evaluated: Measured, rows: Ints) -> dict[tuple[object, int], int]:
    """Each example by its input, domain and label, and by which copy of those it is."""
    predictions, evaluation = evaluated.predictions, evaluated.evaluation
    labels = task_of(evaluation.class_names).decoded(predictions.labels)
    domains = np.take(evaluation.domain_names, predictions.domains)
    contents = list(zip(predictions.digests, domains, labels, strict=True))
    copies: defaultdict[object, Iterator[int]] = defaultdict(count)
    return {(contents[row], next(copies[contents[row]])): row for row in rows.tolist()}
