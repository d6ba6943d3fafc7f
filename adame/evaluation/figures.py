"""A method's figures and certificate on each split, from its predictions and the examples."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.core.certificate import effective_rows
from adame.core.intervals import Estimate, Interval
from adame.data.examples import Examples
from adame.data.names import listing
from adame.data.splits.partition import Partition
from adame.data.splits.splitting import UNSEEN
from adame.evaluation.measures import GAINS, Outcomes
from adame.evaluation.periods import Period, by_period
from adame.evaluation.predictions import Predictions


@dataclass(frozen=True)
class Spread:
    mean: float
    std: float | None = None
    """Over replicates, with n − 1, so None for one."""


@dataclass(frozen=True)
class Ranged(Spread):
    low: float | None = None
    high: float | None = None
    """The 95% interval over the choice of examples. Of replicates, the mean of their limits."""


@dataclass(frozen=True)
class Metric:
    worst: Ranged
    uniform: Ranged
    average: Ranged
    domains: dict[str, Ranged]
    """Those where it is defined."""


@dataclass(frozen=True)
class DomainError:
    n: int
    errors: int | None
    """The wrong examples. None for values."""
    error: float
    limit: float | None = None
    """U_k, where the certificate covers the domain."""


@dataclass(frozen=True)
class Figures:
    """One method on one set of examples: its plain error or RMSE, and then every other measure.

    `worst` and `uniform` leave out minor domains.
    """

    worst: float
    uniform: float
    average: float
    worst_domain: str
    domains: dict[str, DomainError]
    """Each domain that has examples here."""
    certificate: float | None = None
    certificate_note: str | None = None
    """Why the certificate is withheld, or what limits it here."""
    measure: str = "error"
    """The objective's own, which the certificate and each `limit` bound."""
    metrics: dict[str, Metric] = field(default_factory=dict)
    positive: str | None = None
    """The class that AUROC and average precision are about."""
    periods: list[Period] = field(default_factory=list)
    """Of dated rows."""

    @property
    def lead(self) -> float:
        """The worst domain's figure by the objective's own measure."""
        return self.metrics[self.measure].worst.mean


Verdict: TypeAlias = Literal["short of data", "just hard", "cannot tell"]


@dataclass(frozen=True)
class Curve:
    """The worst domain's held-out `measure`, when one family learns from less of that domain."""

    domain: str
    family: str
    measure: str
    rows: list[int]
    """The domain's training examples at each point, of which a fold's model sees its share."""
    points: list[Interval]
    gain: Interval
    """How far twice the examples would lower the last point."""
    verdict: Verdict


def measure(
    predictions: Predictions,
    examples: Examples,
    partition: Partition,
    delta: float,
    positive: str | None,
    tuned_on: str | None = None,
) -> dict[str, dict[str, Figures]]:
    """Figures by method, then by split. The split `tuned_on` chose the methods' params."""
    names, minor = examples.domain_names, examples.minor_domains
    measured: dict[str, dict[str, Figures]] = {m: {} for m in predictions.methods.tolist()}
    for split in predictions.split_names:
        in_split = predictions.splits == split
        domains = predictions.domains[in_split]
        counted = counted_domains(domains, names, minor)
        withheld = _why_withheld(split, counted, examples, partition)
        if split == tuned_on:
            withheld = f"The certificate is withheld on {split}: its rows chose the params."
        independent = effective_rows(domains, predictions.groups[in_split], len(names))
        note = withheld or _limits(domains, counted, independent, examples, partition)
        for method, by_split in measured.items():
            outcomes = predictions.outcomes(method, examples.class_names, names, positive).take(
                in_split
            )
            figures = figures_of(outcomes, predictions.measure, minor)
            if examples.times is not None:
                times = examples.times[predictions.rows[in_split]]
                periods = by_period(outcomes, figures.measure, times, examples.times_are_dates)
                figures = replace(figures, periods=periods)
            if not withheld:
                limits = outcomes.take(np.isin(domains, counted)).limits(figures.measure, delta)
                pairs = zip(counted, limits.tolist(), strict=True)
                figures = _certified(figures, {names[k]: limit for k, limit in pairs})
            by_split[split] = replace(figures, certificate_note=note)
    return measured


def figures_of(outcomes: Outcomes, measure: str, minor: Sequence[str] = ()) -> Figures:
    names, wanted = outcomes.domain_names, outcomes.names
    major = counted_domains(outcomes.domains, names, minor)
    found = {name: _metric(outcomes, name, major) for name in dict.fromkeys([measure, *wanted])}
    metrics = {name: metric for name, metric in found.items() if metric}
    plain, sizes = metrics[wanted[0]], np.bincount(outcomes.domains).tolist()
    domains = {
        name: DomainError(n, outcomes.task.count_wrong(n, figure.mean), figure.mean)
        for n, (name, figure) in zip(filter(None, sizes), plain.domains.items(), strict=True)
    }
    worst = max((names[k] for k in major), key=lambda name: domains[name].error)
    overall = plain.worst.mean, plain.uniform.mean, plain.average.mean
    return Figures(
        *overall, worst, domains, measure=measure, metrics=metrics, positive=outcomes.positive
    )


def _metric(outcomes: Outcomes, name: str, major: Ints) -> Metric | None:
    def ranged(estimate: Estimate) -> list[Ranged]:
        found = estimate.intervals()
        found = 1 - found[:, [0, 2, 1]] if name.startswith(GAINS) else found
        return [
            Ranged(mean) if np.isnan(low + high) else Ranged(mean, None, low, high)
            for mean, low, high in found.tolist()
        ]

    estimate = outcomes.estimate(name)
    defined = np.isfinite(estimate.by_domain)
    if not (counted := defined & np.isin(np.arange(len(defined)), major)).any():
        return None
    overall = estimate.worst(counted), estimate.uniform(counted), outcomes.pooled().estimate(name)
    worst, uniform, average = (ranged(part)[0] for part in overall)
    each = zip(outcomes.domain_names, ranged(estimate), defined, strict=True)
    return Metric(
        worst, uniform, average, {domain: figure for domain, figure, kept in each if kept}
    )


def counted_domains(domains: Ints, names: Sequence[str], minor: Sequence[str]) -> Ints:
    """The domains that can be the worst: those present, less minor ones if that leaves any."""
    present = np.unique(domains)
    major: Ints = present[[names[domain] not in minor for domain in present]]
    return major if len(major) else present


def _certified(figures: Figures, limits: dict[str, float]) -> Figures:
    domains = {
        name: replace(error, limit=limits.get(name)) for name, error in figures.domains.items()
    }
    return replace(figures, domains=domains, certificate=max(limits.values()))


def _why_withheld(
    split: str, counted: Ints, examples: Examples, partition: Partition
) -> str | None:
    if examples.task.is_regression:
        return "A regression has no certificate and no Theorem 1: both need a loss with a limit."
    if split in (*examples.shifted_splits, UNSEEN):
        return (
            f"The certificate is withheld on {split}: "
            "its rows are not drawn from the domains as they were in training."
        )
    if partition.by_time or examples.times is not None:
        return (
            f"The certificate is withheld on {split}: the rows are divided by time, and the errors "
            "of one period are evidence for the next, but set no limit on it."
        )
    if split in partition.copied_splits:
        return (
            f"The certificate is withheld on {split}: it may hold training rows, or near copies of "
            "them such as other visits of one patient, which flatter its errors. Give copies one "
            "group (data.group, or `groups` in Python), and keep each group in one split."
        )
    if unseen := [examples.domain_names[d] for d in counted if partition.clusters[d] < 0]:
        return (
            f"The certificate is withheld on {split}: it has domains with too few training rows "
            f"for an expert, or none ({listing(unseen, 4)}). Lower split.min_domain_rows, or "
            "choose the others with data.domains."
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
