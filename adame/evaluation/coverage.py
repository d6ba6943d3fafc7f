"""Sets and intervals by split conformal prediction, from misfits on held-out training examples.

Each domain, and each class that the objective protects, has a threshold of its own.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Bools, Floats, Ints
from adame.core.certificate import effective_rows
from adame.core.tasks import Answers
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.methods.ensemble import Ensemble

_KEPT = 500
_CAUTION = 1.0  # standard errors: one sample of examples calibrates all later predictions
_SMALL_CELL = 10
"""With fewer examples of a class in a domain, the objective does not weigh them apart either."""


@dataclass(frozen=True)
class Misfits:
    """How far from the truth the answers were, on examples that fitted nothing behind them."""

    ranked: list[list[float]]
    """By part of the examples, in rising order. Of a large part, the last of `_KEPT` equal runs."""
    worth: list[float]
    """The independent examples behind each."""

    @classmethod
    def of(cls, misfits: Floats, parts: Sequence[Bools], groups: Ints) -> Self:
        """Each of `parts` (n,) marks the examples that get a threshold of their own."""
        ranked, worth = [], []
        for part in parts:
            size = int(part.sum())
            count = min(size, _KEPT)
            ends = -(-np.arange(1, count + 1) * size // max(count, 1))
            ranked.append(np.sort(misfits[part])[ends - 1].tolist())
            worth.append(float(effective_rows(np.zeros(size, int), groups[part], 1)[0]))
        return cls(ranked, worth)

    def thresholds(self, coverage: float) -> Floats:
        """(parts,) infinite for a part with too few examples to promise so much."""
        if not 0 < coverage < 1:
            raise InputError(f"coverage is {coverage}; give a share between 0 and 1, such as 0.9.")
        found = []
        for ranked, worth in zip(self.ranked, self.worth, strict=True):
            cautious = coverage + _CAUTION * math.sqrt(coverage * (1 - coverage) / max(worth, 1))
            rank = max((len(ranked) + 1) * coverage, min(cautious, 1) * len(ranked))
            found.append([*ranked, math.inf][math.ceil(rank - 1e-9) - 1])
        return np.array(found)


def calibrate(ensemble: Ensemble, partition: Partition) -> dict[str, Any]:
    """The misfits as JSON: with the gate, and with the domain given if the ensemble takes it.

    They are kept by domain. Where the objective or its costs protect classes, they are also kept
    by class within each domain. With no held-out examples, the result is empty.
    """
    halves = tuple(replace(half, domain_known=False) for half in ensemble.halves)
    ways = {"gate": replace(ensemble, domain_known=False, halves=halves)}
    if ensemble.domain_known:
        ways["told"] = ensemble
    rows = partition.fit_rows
    labels, groups = (
        partition.labels[rows],
        rows if partition.groups is None else partition.groups[rows],
    )
    domains = [partition.domains[rows] == domain for domain in range(len(partition.domain_names))]
    protects_classes = ensemble.rule.offsets is not None or ensemble.rule.costs is not None
    found: dict[str, Any] = {}
    for way, fitted in ways.items():
        if answers := fitted.held_out(partition):
            misfits = answers.misfits(labels)
            found[way] = asdict(Misfits.of(misfits, domains, groups))
            if protects_classes:
                found[f"{way}_by_class"] = [
                    asdict(Misfits.of(misfits, _cells(labels == label, domains), groups))
                    for label in range(len(partition.class_names))
                ]
    return found


def cover(
    calibration: Mapping[str, Any],
    coverage: float,
    answers: Answers,
    domains: Ints | None,
    warn: Callable[[str], None] = warnings.warn,
) -> NDArray[Any]:
    """Sets or intervals. An example whose domain is unknown gets the widest thresholds of any."""
    if not calibration:
        raise InputError(
            "This model has no held-out rows to calibrate a coverage on. Export a row that has a "
            "held-out figure with this release, from a project whose split.scheme is not train."
        )
    widest = _thresholds(calibration, "gate", coverage).max(axis=0)
    thresholds = np.tile(widest, (len(answers.predicted), 1))
    if "told" in calibration and domains is not None:
        thresholds = np.vstack([_thresholds(calibration, "told", coverage), widest])[domains]
    if np.isinf(thresholds).any():
        warn(
            f"A domain or a class has too few training rows for a coverage of {coverage}, so some "
            "answers cannot be ruled out. Ask for less."
        )
    return answers.covering(thresholds)


def _cells(of_class: Bools, domains: Sequence[Bools]) -> list[Bools]:
    """A class's examples in each domain, with none where they are few, and last all of them."""
    cells = (of_class & domain for domain in domains)
    return [*(cell & (cell.sum() >= _SMALL_CELL) for cell in cells), of_class]


def _thresholds(calibration: Mapping[str, Any], way: str, coverage: float) -> Floats:
    """(p, 1) each domain's, or (p, C) raised where that would leave a class uncovered."""
    by_domain, columns = Misfits(**calibration[way]).thresholds(coverage), []
    for stored in calibration.get(f"{way}_by_class", ()):
        misfits = Misfits(**stored)
        by_cell = misfits.thresholds(coverage)
        by_cell = np.where(np.array(misfits.worth) > 0, by_cell, by_cell[-1])[:-1]
        columns.append(np.maximum(by_domain, by_cell))
    return np.column_stack(columns or [by_domain])
