"""What an ensemble is made of: its weights, its gate's choices and the terms of Theorem 1."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from adame.core.bounds import Terms, theorem1
from adame.core.mixtures import Mixtures
from adame.data.examples import Examples
from adame.data.splits.partition import Partition

if TYPE_CHECKING:
    from adame.methods.ensemble import Ensemble


@dataclass(frozen=True)
class Weights:
    gates: list[str]
    """The domain that each gate stands for. Empty when there is no gate."""
    members: list[str]
    """Those with weight."""
    alpha: list[list[float]]
    """(gates, members), with one row when there is no gate."""
    pool: int
    """How many members they were chosen from."""
    gate_by_domain: dict[str, dict[str, list[float]]]
    """The mean weight (gates,) of each gate, by split and by the data's own domain."""


@dataclass(frozen=True)
class Bound:
    """An estimate of Theorem 1, on the rows that fitted the weights."""

    rho: float
    vacuous: bool
    worst: Terms
    """At `mixture`, the λ in Λ where the total is largest."""
    mixture: dict[str, float]
    domains: dict[str, Terms]


def weights_of(ensemble: "Ensemble", examples: Examples, partition: Partition) -> Weights:
    by_domain: dict[str, dict[str, list[float]]] = {}
    if gate := ensemble.gate:
        rows = partition.eval_rows
        weights = gate.weights(gate.member.eval_scores)
        for split in np.unique(partition.splits[rows]).tolist():
            in_split = partition.splits[rows] == split
            present, index = np.unique(examples.domains[rows[in_split]], return_inverse=True)
            totals = np.zeros((len(present), weights.shape[1]))
            np.add.at(totals, index, weights[in_split])
            means = (totals / np.bincount(index)[:, None]).round(6).tolist()
            names = (examples.domain_names[domain] for domain in present)
            by_domain[split] = dict(zip(names, means, strict=True))
    return Weights(
        gates=list(partition.domain_names) if gate else [],
        members=[ensemble.members[index].name for index in ensemble.active],
        alpha=ensemble.alpha[:, ensemble.active].tolist(),
        pool=len(ensemble.members),
        gate_by_domain=by_domain,
    )


def bound_of(
    ensemble: "Ensemble", partition: Partition, mixtures: Mixtures, delta: float
) -> Bound | None:
    """None for values, which have no margin, and with no rows that fitted the weights."""
    if partition.task.is_regression or not len(partition.fit_rows):
        return None
    rows, gate = partition.fit_rows, ensemble.gate
    bound = theorem1(
        [member.held_out for member in ensemble.members],
        gate.weights(gate.member.held_out) if gate else np.ones((len(rows), 1)),
        ensemble.alpha,
        partition.labels[rows],
        partition.domains[rows],
        [member.capacity for member in ensemble.members],
        gate.member.capacity if gate else 0.0,
        max(member.clip for member in ensemble.members),
        delta,
        mixtures,
    )
    names = partition.domain_names
    return Bound(
        rho=bound.rho,
        vacuous=bound.vacuous,
        worst=bound.worst,
        mixture=dict(zip(names, bound.mixture.tolist(), strict=True)),
        domains=dict(zip(names, bound.domains, strict=True)),
    )
