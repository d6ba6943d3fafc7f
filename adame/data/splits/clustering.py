"""Groups many domains into a few, so that the number of experts stays bounded."""

import numpy as np

from adame.arrays import Ints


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
