"""What an ensemble needs to give sets or intervals: its misfits on held-out training rows."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adame.arrays import Ints
from adame.core.answers.conformal import Misfits, covering
from adame.core.answers.decision import Answers
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.methods.ensemble import Ensemble


def calibrate(ensemble: Ensemble, partition: Partition) -> dict[str, Any]:
    """As JSON: with the gate, and with the domain if it is told. Empty with no held-out rows."""
    halves = tuple(replace(half, told=False) for half in ensemble.halves)
    ways = {"gate": replace(ensemble, told=False, halves=halves)}
    rows, found = partition.fit_rows, {}
    groups = rows if partition.groups is None else partition.groups[rows]
    for name, one in (ways | {"told": ensemble} if ensemble.told else ways).items():
        if answers := one.held_out(partition):
            truth = partition.labels[rows], partition.domains[rows], groups
            found[name] = asdict(Misfits.of(answers, *truth))
    return found


def cover(
    calibration: Mapping[str, Any],
    coverage: float,
    answers: Answers,
    domains: Ints | None,
    warn: Callable[[str], None] = warnings.warn,
) -> NDArray[Any]:
    """Sets or intervals. A row whose domain is unknown gets the widest threshold of any."""
    if not calibration:
        raise InputError(
            "This model has no held-out rows to calibrate a coverage on. Export a row that has a "
            "held-out figure with this release, from a project whose split.scheme is not train."
        )
    widest = Misfits(**calibration["gate"]).thresholds(coverage).max()
    thresholds = np.full(len(answers.predicted), widest)
    if "told" in calibration and domains is not None:
        thresholds = np.append(Misfits(**calibration["told"]).thresholds(coverage), widest)[domains]
    if np.isinf(thresholds).any():
        warn(
            f"A domain has too few training rows for a coverage of {coverage}, so some answers "
            "rule nothing out. Ask for less."
        )
    return covering(answers, thresholds)
