"""Which examples train each model, which fit the weights, and which are evaluated.

It also says which domains share an expert: small ones are pooled, and too many are clustered.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Bools, Floats, Ints
from adame.core.tasks import PredictionTask, task_of
from adame.data.examples import Examples
from adame.errors import InputError

Scheme: TypeAlias = Literal["crossfit", "holdout", "train"]

TRAIN = "train"
UNUSED = ""
_FEWEST_FIT_ROWS = 500

SMALL = "(small domains)"


@dataclass(frozen=True, eq=False)
class Partition:
    """One replicate's view of the examples. It holds no label of an evaluated row."""

    scheme: Scheme
    seeds: int
    """How many models stand behind each member. Under `crossfit` they are the folds."""
    splits: NDArray[np.str_]
    """(n,) `TRAIN`, `UNUSED`, or the name of a split to evaluate."""
    labels: NDArray[Any]
    """(n,) the class or value of each training row, and -1 elsewhere."""
    domains: Ints
    """(n,) for each training row, the index into `domain_names`; -1 elsewhere and in minor domains.

    These are the p domains that get an expert. Where the data has too many, each stands for a
    cluster of the data's own domains.
    """
    folds: Ints
    """(n,) the fold of each row that fits the weights, and -1 elsewhere.

    There are `max(seeds, 2)` folds. Under `holdout` they divide the held-out rows, as they do under
    the params' `mixed`, which is `crossfit` here. Otherwise they divide all training rows.
    """
    class_names: tuple[str, ...]
    domain_names: tuple[str, ...]
    clusters: tuple[int, ...]
    """For each of the data's own domains, the index into `domain_names`, or -1 if it has none."""
    groups: Ints | None = None
    weights: Floats | None = None
    """(n,) how much each row counts. None counts all alike."""
    most_fit_rows: int | None = None
    copied_splits: tuple[str, ...] = ()
    """Evaluated splits that may hold near copies of training rows, and so get no certificate."""
    by_median: bool = False
    """Whether values are scaled so that outliers have no say, as the absolute loss needs."""
    too_late: Bools | None = None
    """(n,) if the folds are blocks of time, the rows of other folds that the last one's model may
    not learn: those in the gap before that block, and those that are no earlier than it."""

    @property
    def task(self) -> PredictionTask:
        return task_of(self.class_names)

    @cached_property
    def scaling(self) -> Floats | None:
        """The centre and the spread of the training values. None for classes."""
        return self.task.scaling(self.labels[self.train_rows], self.by_median)

    @cached_property
    def targets(self) -> NDArray[Any]:
        """(n,) what models learn: the classes, or the standardised values."""
        return self.task.targets(self.labels, self.scaling)

    def weights_of(self, rows: Ints) -> Floats:
        """Of training rows, with mean 1."""
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        return weights / (weights.mean() if len(rows) else 1)

    @property
    def train_rows(self) -> Ints:
        return np.flatnonzero(self.splits == TRAIN)

    @cached_property
    def fit_rows(self) -> Ints:
        """The training rows whose scores fit the weights and the gate."""
        rows = np.flatnonzero((self.folds >= 0) & (self.domains >= 0))
        if self.most_fit_rows is None or len(rows) <= self.most_fit_rows:
            return rows
        # Domains keep their shares, for Q's sake, unless that leaves one too few rows.
        sizes = np.bincount(self.domains[rows])
        kept = np.maximum(self.most_fit_rows / len(rows), _FEWEST_FIT_ROWS / sizes.clip(1))
        drawn: Ints = rows[np.random.default_rng(0).random(len(rows)) < kept[self.domains[rows]]]
        return drawn

    @property
    def by_time(self) -> bool:
        return self.too_late is not None

    @property
    def last_fold(self) -> int:
        return max(self.seeds, 2) - 1

    @property
    def judged(self) -> Bools:
        """(fit rows,) those whose held-out answers may choose among settings and methods.

        Of blocks of time, only the last is later than all that its model learnt.
        """
        judged: Bools = (self.folds[self.fit_rows] == self.last_fold) | (not self.by_time)
        return judged

    @property
    def judged_rows(self) -> Ints:
        return self.fit_rows[self.judged]

    def hidden_from(self, part: int, parts: int) -> Bools:
        """(n,) what a fit may not learn, to answer the folds that leave the remainder `part`."""
        hidden: Bools = (self.folds >= 0) & (self.folds % parts == part)
        if self.too_late is not None and self.last_fold % parts == part:
            return hidden | self.too_late
        return hidden

    @property
    def prior(self) -> list[float]:
        """Each domain's share of the rows that Q learns from, which `fit_rows` may not keep."""
        domains = self.domains[self.domains >= 0]
        return [int(size) / len(domains) for size in np.bincount(domains)]

    @property
    def eval_rows(self) -> Ints:
        return np.flatnonzero((self.splits != TRAIN) & (self.splits != UNUSED))

    def rows_trained(self, seed: int) -> Ints:
        """The rows that model number `seed` of a member learns from."""
        rows = self.train_rows
        if self.scheme == "crossfit":
            seen: Ints = rows[~self.hidden_from(seed, self.last_fold + 1)[rows]]
            return seen
        return rows[self.folds[rows] < 0] if self.scheme == "holdout" else rows

    def rows_scored(self, seed: int) -> Ints:
        """The `fit_rows` that model number `seed` of a member scores."""
        rows = self.fit_rows
        return rows[self.folds[rows] == seed] if self.scheme == "crossfit" else rows


def choose_experts(
    examples: Examples, rows: Ints, least_rows: int, most: int
) -> tuple[Ints, tuple[str, ...]]:
    """The expert of each of the data's domains, or -1, and the experts' names."""
    minor = np.array([name in examples.minor_domains for name in examples.domain_names])
    rows = rows[~minor[examples.domains[rows]]]
    if not len(rows):
        found = ", ".join(repr(name) for name in np.unique(examples.splits).tolist())
        raise InputError(
            f"No domain has rows to train on: the data's splits are {found}. "
            f"Mark some rows {TRAIN!r}, and check data.domains."
        )
    sizes = np.bincount(examples.domains[rows], minlength=len(minor))
    large = sizes >= (least_rows if np.count_nonzero(sizes) > 1 else 1)
    clusters = np.where(large, np.cumsum(large) - 1, -1)
    names = [name for name, is_large in zip(examples.domain_names, large, strict=True) if is_large]
    if sizes[~large].sum() >= least_rows or not names:
        clusters[~large & (sizes > 0)] = len(names)
        names.append(SMALL)
    if len(names) <= most:
        return clusters, tuple(names)
    rows = rows[clusters[examples.domains[rows]] >= 0]
    classes = examples.task.bins(examples.labels[rows])
    counts = np.zeros((len(names), classes.max() + 1), dtype=np.int64)
    np.add.at(counts, (clusters[examples.domains[rows]], classes), 1)
    merged = np.append(cluster_domains(counts, most), -1)
    return merged[clusters], tuple(f"cluster-{n + 1}" for n in range(most))


def cluster_domains(counts: Ints, clusters: int) -> Ints:
    """(domains,) a cluster for each domain, given its training rows by class: (domains, classes).

    The domains are cut in two along the direction in which their label distributions differ most,
    at the point that balances the rows, and each side is cut again. No cluster is empty.
    """
    if clusters == 1:
        return np.zeros(len(counts), dtype=np.int64)
    order = _order_by_labels(counts)
    lower = clusters // 2
    filled = np.cumsum(counts[order].sum(axis=1))
    balanced = 1 + np.argmin(np.abs(filled - filled[-1] * lower / clusters))
    cut = np.clip(balanced, lower, len(counts) - (clusters - lower))
    result = np.empty(len(counts), dtype=np.int64)
    result[order[:cut]] = cluster_domains(counts[order[:cut]], lower)
    result[order[cut:]] = lower + cluster_domains(counts[order[cut:]], clusters - lower)
    return result


def _order_by_labels(counts: Ints) -> Ints:
    counts = counts[:, counts.any(axis=0)]
    # Between square roots of distributions, Euclidean distance is Hellinger distance.
    points = np.sqrt(counts / counts.sum(axis=1, keepdims=True))
    points -= points.mean(axis=0)
    direction = np.linalg.svd(points, full_matrices=False)[2][0]
    # Neither the sign of a singular vector nor its last digits are the same on every machine.
    direction = direction * np.sign(direction[np.argmax(np.abs(direction).round(9))])
    return np.argsort((points @ direction).round(9), kind="stable")
