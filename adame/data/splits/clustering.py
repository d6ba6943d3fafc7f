"""Which domains share an expert: small ones are pooled, and too many are clustered."""

import numpy as np

from adame.core.arrays import Ints
from adame.data.examples import Examples
from adame.data.splits.partition import TRAIN
from adame.errors import InputError

SMALL = "(small domains)"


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
