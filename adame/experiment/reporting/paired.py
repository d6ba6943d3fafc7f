"""The difference in error between two sets of predictions, on the rows that both have."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adame.arrays import Bools, Ints
from adame.core.metrics import Interval, paired_interval
from adame.data.names import listing
from adame.errors import InputError
from adame.evaluation.figures import counted_domains
from adame.experiment.reporting.replicates import Evaluated

LEVEL = 0.95


@dataclass(frozen=True)
class Difference:
    """The error of a minus that of b, each a mean over its replicates. Below zero, a is better."""

    worst: Interval
    uniform: Interval
    average: Interval
    domains: dict[str, Interval]
    rows: int
    """How many rows both sides have. The others count for nothing here."""


def difference(
    a: Sequence[Evaluated],
    b: Sequence[Evaluated],
    method: str,
    split: str,
    method_b: str | None = None,
) -> Difference:
    """Compare `method` in the replicates `a` with `method_b`, or else the same one, in `b`."""
    wrong_a, wrong_b = _wrong(a, method), _wrong(b, method_b or method)
    all_a, all_b = _rows(a[0], split), _rows(b[0], split)
    in_a, in_b = (all_a, all_b) if a[0] is b[0] else _shared(a[0], all_a, b[0], all_b)
    if not len(in_a):
        raise InputError(
            f"The two sides share no row of {split}, so their errors cannot be paired. "
            "Evaluate both on the same data and split."
        )
    wrong_a, wrong_b = wrong_a[:, in_a], wrong_b[:, in_b]
    domains, groups = a[0].predictions.domains[in_a], a[0].predictions.groups[in_a]
    names, minor = a[0].evaluation.domain_names, a[0].evaluation.minor_domains
    whole = major = paired_interval(wrong_a, wrong_b, domains, groups, LEVEL)
    own = np.isin(domains, counted_domains(domains, names, minor))
    if not own.all():
        major = paired_interval(wrong_a[:, own], wrong_b[:, own], domains[own], groups[own], LEVEL)
    return Difference(
        worst=major.worst,
        uniform=major.uniform,
        average=whole.average,
        domains={names[domain]: interval for domain, interval in whole.domains.items()},
        rows=len(in_a),
    )


def _wrong(replicates: Sequence[Evaluated], method: str) -> Bools:
    """(replicates, evaluated rows) All replicates share their splits."""
    methods = replicates[0].evaluation.methods
    if method not in methods:
        raise InputError(f"{method} was not evaluated. Choose one of: {listing(methods, 20)}.")
    return np.stack([one.predictions.wrong(method) for one in replicates])


def _rows(evaluated: Evaluated, split: str) -> Ints:
    splits = evaluated.predictions.split_names
    if split not in splits:
        raise InputError(f"The split {split} was not evaluated. Choose one of: {listing(splits)}.")
    return np.flatnonzero(evaluated.predictions.splits == split)


def _shared(a: Evaluated, rows_a: Ints, b: Evaluated, rows_b: Ints) -> tuple[Ints, Ints]:
    of_a, of_b = _by_content(a, rows_a), _by_content(b, rows_b)
    pairs = np.array([(row, of_b[key]) for key, row in of_a.items() if key in of_b], np.int64)
    return pairs.reshape(-1, 2)[:, 0], pairs.reshape(-1, 2)[:, 1]


def _by_content(evaluated: Evaluated, rows: Ints) -> dict[tuple[object, int], int]:
    """Each row by its input, domain and class, and by which copy of those it is."""
    predictions, evaluation = evaluated.predictions, evaluated.evaluation
    copies: Counter[object] = Counter()
    found = {}
    for row in rows.tolist():
        content: object = (
            predictions.digests[row],
            evaluation.domain_names[predictions.domains[row]],
            evaluation.class_names[predictions.labels[row]],
        )
        found[content, copies[content]] = row
        copies[content] += 1
    return found
