"""What an ensemble needs to give sets or intervals: its misfits on held-out training rows."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adame.core.answers.conformal import Misfits
from adame.core.arrays import Bools, Floats, Ints
from adame.core.tasks import Answers
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.methods.ensemble import Ensemble

_SMALL_CELL = 10
"""With fewer rows of a class in a domain, the objective does not weigh them on their own either."""


def calibrate(ensemble: Ensemble, partition: Partition) -> dict[str, Any]:
    """The misfits as JSON: with the gate, and with the domain given if the ensemble takes it.

    They are kept by domain. Where the objective or its costs protect classes, they are also kept
    by class within each domain. With no held-out rows, the result is empty.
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
    """Sets or intervals. A row whose domain is unknown gets the widest thresholds of any."""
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
    """A class's rows in each domain, with none where they are few, and last all of its rows."""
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
