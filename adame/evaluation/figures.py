"""A method's errors and certificate on each split, from its predictions and the examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adame.arrays import Bools, Floats, Ints
from adame.core.certificate import certify, effective_rows
from adame.data.examples import Examples
from adame.data.names import listing
from adame.data.splits.partition import Partition
from adame.data.splits.splitting import UNSEEN
from adame.evaluation.predictions import Predictions


@dataclass(frozen=True)
class DomainError:
    n: int
    errors: int
    error: float
    limit: float | None = None
    """U_k, where the certificate covers the domain."""


@dataclass(frozen=True)
class Figures:
    """One method on one set of rows. `worst` and `uniform` leave out minor domains."""

    worst: float
    uniform: float
    average: float
    worst_domain: str
    domains: dict[str, DomainError]
    """Each domain that has rows here."""
    certificate: float | None = None
    certificate_note: str | None = None
    """Why the certificate is withheld, or what limits it here."""


def measure(
    predictions: Predictions, examples: Examples, partition: Partition, delta: float
) -> dict[str, dict[str, Figures]]:
    """Figures by method, then by split.

    Labels, domains and groups come from `examples`, not from their copies in `predictions`, so
    this also rechecks a stored evaluation.
    """
    methods: list[str] = predictions.methods.tolist()
    measured: dict[str, dict[str, Figures]] = {method: {} for method in methods}
    for split in predictions.split_names:
        own = predictions.splits == split
        rows = predictions.rows[own]
        domains = examples.domains[rows]
        counted = counted_domains(domains, examples.domain_names, examples.minor_domains)
        withheld = _why_withheld(split, counted, examples, partition)
        groups, covered = examples.groups[rows], np.isin(domains, counted)
        independent = effective_rows(domains, groups, len(examples.domain_names))
        note = withheld or _limits(domains, counted, independent, examples, partition)
        for method, predicted in zip(methods, predictions.predicted, strict=True):
            wrong = predicted[own] != examples.labels[rows]
            figures = errors(wrong, domains, examples.domain_names, examples.minor_domains)
            if not withheld:
                names = [examples.domain_names[domain] for domain in counted]
                limits = certify(wrong[covered], domains[covered], groups[covered], delta)
                figures = _certified(figures, dict(zip(names, limits.tolist(), strict=True)))
            measured[method][split] = replace(figures, certificate_note=note)
    return measured


def errors(wrong: Bools, domains: Ints, names: Sequence[str], minor: Sequence[str] = ()) -> Figures:
    """The figures of rows that are `wrong` (n,), whose `domains` (n,) index `names`."""
    sizes = np.bincount(domains, minlength=len(names))
    counts = np.bincount(domains[wrong], minlength=len(names))
    shares = counts / np.maximum(sizes, 1)
    counted = counted_domains(domains, names, minor)
    worst = counted[np.argmax(shares[counted])]
    return Figures(
        worst=float(shares[worst]),
        uniform=float(shares[counted].mean()),
        average=float(wrong.mean()),
        worst_domain=names[worst],
        domains={
            names[k]: DomainError(int(sizes[k]), int(counts[k]), float(shares[k]))
            for k in np.flatnonzero(sizes).tolist()
        },
    )


def counted_domains(domains: Ints, names: Sequence[str], minor: Sequence[str]) -> Ints:
    """The domains that can be the worst: those present, less minor ones if that leaves any."""
    present = np.unique(domains)
    major: Ints = present[[names[domain] not in minor for domain in present]]
    return major if len(major) else present


def _certified(figures: Figures, limits: dict[str, float]) -> Figures:
    domains = {name: replace(own, limit=limits.get(name)) for name, own in figures.domains.items()}
    return replace(figures, domains=domains, certificate=max(limits.values()))


def _why_withheld(
    split: str, counted: Ints, examples: Examples, partition: Partition
) -> str | None:
    if split in (*examples.shifted_splits, UNSEEN):
        return (
            f"The certificate is withheld on {split}: "
            "its rows are not drawn from the domains as they were in training."
        )
    if unseen := [examples.domain_names[d] for d in counted if partition.clusters[d] < 0]:
        return (
            f"The certificate is withheld on {split}: "
            f"it has domains that were not trained on ({listing(unseen, 4)})."
        )
    return None


def _limits(
    domains: Ints, counted: Ints, independent: Floats, examples: Examples, partition: Partition
) -> str | None:
    notes = []
    rows, worth = int(np.isin(domains, counted).sum()), int(independent[counted].sum())
    if worth < rows:
        notes.append(
            f"Rows of one group may err together, so the certificate counts {rows:,} rows as "
            f"{worth:,} independent ones."
        )
    trained = np.flatnonzero(np.array(partition.clusters) >= 0)
    if absent := [examples.domain_names[d] for d in np.setdiff1d(trained, counted)]:
        notes.append(f"The certificate leaves out domains with no rows here: {listing(absent, 4)}.")
    return " ".join(notes) or None
