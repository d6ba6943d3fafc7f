"""`table.json`: one row per method and split, with means and deviations over the replicates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, mean, stdev
from typing import Any

from adame.core.intervals import Interval
from adame.core.requirement import Flagging
from adame.data.names import unknown_name
from adame.errors import InputError
from adame.evaluation.display import interval, title
from adame.evaluation.figures import DomainError, Metric, Ranged, Spread
from adame.evaluation.periods import Period, PeriodError
from adame.evaluation.recommendation import (
    MAJORITY,
    NO_ADVICE,
    RECOMMENDED,
    Recommendation,
    curve_note,
    missed_class,
)
from adame.evaluation.report.measured import (
    Measured,
    advice,
    check_alike,
    difference,
    featured_method,
    short_splits,
)
from adame.evaluation.report.published import Published, published_for
from adame.evaluation.summary import adame_row
from adame.provenance.hashing import digest

FILE = "table.json"
_BUILT_IN = "Trained on the built-in network, as erm-network is, since no family is a network"
_UNJUDGED = (
    "It has no held-out figure, as under split.scheme: train, or for a model of all rows under "
    "time_limit or baselines.cross_fit: false."
)


@dataclass(frozen=True)
class DomainSpread:
    n: int
    mean: float
    std: float | None
    limit: float | None
    """The largest U_k of any replicate."""


@dataclass(frozen=True)
class Row:
    id: str
    method: str
    split: str
    worst: Spread
    uniform: Spread
    average: Spread
    domains: dict[str, DomainSpread]
    certificate: float | None
    """The largest of any replicate, so that it holds for whichever is used."""
    certificate_note: str | None
    networks: int
    """The most of any replicate."""
    flops: float
    held_out: Spread | None
    """The worst domain's `measure` on held-out training examples, the same for every split."""
    adame_less_this: dict[str, Interval] | None
    """In `measure`, for `worst`, `uniform` and `average`. Below zero, AdaME is better."""
    official: dict[str, Spread]
    """WILDS' own figures, by its names."""
    runs: list[str]
    data_hash: str
    params_hash: str
    code_hash: str
    measure: str = "error"
    """The objective's own, which the certificate bounds."""
    metrics: dict[str, Metric] = field(default_factory=dict)
    held_out_note: str | None = None
    """Why `held_out` is missing, or whom the method is clearly behind there."""
    positive: str | None = None
    """The class that AUROC and average precision are about."""
    learner_note: str | None = None
    """That the method trained another learner than the families of the pool."""
    periods: list[Period] = field(default_factory=list)
    """Of dated rows: each domain's figure by `measure`, in each period of the split."""
    algorithm: str = ""
    """The method that ran. `method` is the row's name, which may be another."""
    params: list[dict[str, Any]] = field(default_factory=list)
    """For each replicate, the row's own: those of its entry, and those that tuning chose."""
    trials: int = 0
    tuning_flops: float = 0.0
    """The cost of the trials, which `flops` leaves out."""
    prediction_cost: float | None = None
    """The counted operations of one prediction: the most of any replicate."""
    requirement: Flagging | None = None
    """Under `require`, the rule of the replicate that promises least."""

    @property
    def lead(self) -> "Metric | Row":
        """The figures by `measure`. A row that stores no `metrics` has its plain figures."""
        return self.metrics.get(self.measure, self)


@dataclass(frozen=True)
class ResultsTable:
    recipe: str
    smoke: bool
    replicates: list[int]
    delta: float
    minor_domains: list[str]
    rows: list[Row]
    published: Published | None
    subset: bool = False
    """A benchmark's official splits were sampled or filtered."""
    warning: str | None = None
    """That the featured method does not clearly beat `majority`, or a rare class is missed."""
    recommended: Recommendation | None = None
    curve_note: str | None = None
    """Whether the worst domain is short of data, in the first replicate."""
    positive: str | None = None
    """The positive class of every row."""

    @property
    def advice(self) -> list[str]:
        """What to ship and why, and then what more data would buy."""
        chosen = self.recommended
        first = f"Recommended: {chosen.row}. {chosen.why}" if chosen else NO_ADVICE
        return [first, *filter(None, [self.curve_note])]

    @property
    def splits(self) -> list[str]:
        """Validation splits before test splits."""
        return list(dict.fromkeys(row.split for row in self.rows))

    def on(self, split: str) -> list[Row]:
        return [row for row in self.rows if row.split == split]

    @property
    def adame(self) -> str | None:
        """The name of AdaME's row."""
        return adame_row({row.method: row.algorithm for row in self.rows})

    def featured(self, split: str) -> Row:
        """AdaME's row, or else the last."""
        rows, adame = self.on(split), self.adame
        return next((row for row in rows if row.method == adame), rows[-1])

    @property
    def shipped(self) -> Row:
        """The recommended row, or else the featured one of the last split."""
        return self.select(RECOMMENDED)[0] if self.recommended else self.featured(self.splits[-1])

    def major_domains(self, row: Row) -> list[str]:
        """Those that can be the worst, from the hardest down."""
        names = [name for name in row.domains if name not in self.minor_domains] or row.domains
        return sorted(names, key=lambda name: -row.lead.domains[name].mean)

    def select(self, name: str | None, option: str = "ROW") -> list[Row]:
        """A row by its id, a method's rows by its name, or all of them."""
        if name == RECOMMENDED:
            if self.recommended is None:
                raise InputError(f"{NO_ADVICE} Name a row, such as {self.rows[-1].id}.")
            name = self.recommended.row
        rows = [row for row in self.rows if row.id == name]
        if not (rows := rows or [row for row in self.rows if name in (None, row.method)]):
            raise unknown_name(option, str(name), [row.id for row in self.rows])
        return rows


def build_table(
    recipe: str,
    replicates: Sequence[Measured],
    run_id: Callable[[str], str] = lambda recorded: recorded,
) -> ResultsTable:
    """`run_id` gives the id that the store uses for a recorded run."""
    check_alike(replicates)
    first, (recommended, lost) = replicates[0], advice(replicates)
    held_out = first.held_out
    missed = (
        missed_class(recommended, first.evaluation, held_out) if recommended and held_out else None
    )
    return ResultsTable(
        recipe=recipe,
        smoke=bool(first.record.params.get("smoke")),
        replicates=[measured.replicate for measured in replicates],
        delta=first.evaluation.delta,
        minor_domains=first.evaluation.minor_domains,
        rows=[
            _row(replicates, method, split, run_id, lost.get(method))
            for split in first.evaluation.split_names
            for method in first.evaluation.methods
        ],
        published=published_for(recipe),
        subset=bool(short_splits(first)),
        warning=_unmet(first) or _warning(replicates) or missed,
        recommended=recommended,
        positive=first.evaluation.positive,
        curve_note=curve_note(curve) if (curve := first.evaluation.curve) else None,
    )


def _unmet(first: Measured) -> str | None:
    """Where the featured method cannot promise the requirement."""
    method = featured_method(first.evaluation)
    rule = first.evaluation.methods[method].requirement
    return f"{method}: {rule.note}" if rule and rule.unmet else None


def _warning(replicates: Sequence[Measured]) -> str | None:
    evaluation, measure = replicates[0].evaluation, replicates[0].predictions.measure
    method, split = featured_method(evaluation), evaluation.split_names[-1]
    if MAJORITY not in evaluation.methods or method == MAJORITY:
        return None
    if (gap := difference(replicates, replicates, method, split, MAJORITY).worst).high < 0:
        return None
    return (
        f"{method} does not clearly beat the row {MAJORITY}, which ignores the input: their "
        f"worst-domain {title(measure)} on {split} differs by {interval(gap)}."
    ) + " If a rare class matters, set objective: balanced." * (measure == "error")


def _row(
    replicates: Sequence[Measured],
    method: str,
    split: str,
    run_id: Callable[[str], str],
    lost: str | None,
) -> Row:
    results = [measured.evaluation.methods[method] for measured in replicates]
    figures = [result.splits[split] for result in results]
    held_out = [result.held_out.lead for result in results if result.held_out]
    rules = [result.requirement for result in results if result.requirement]
    record = replicates[0].record
    code = list(dict.fromkeys(measured.record.code_hash for measured in replicates))
    return Row(
        id=f"{method}/{split}",
        method=method,
        split=split,
        worst=_spread([replicate.worst for replicate in figures]),
        uniform=_spread([replicate.uniform for replicate in figures]),
        average=_spread([replicate.average for replicate in figures]),
        domains={
            name: _domain([replicate.domains[name] for replicate in figures])
            for name in figures[0].domains
        },
        certificate=_largest([replicate.certificate for replicate in figures]),
        certificate_note=figures[0].certificate_note,
        networks=max(result.networks for result in results),
        prediction_cost=_largest([result.prediction_cost for result in results]),
        flops=mean(result.flops for result in results),
        held_out=_spread(held_out) if len(held_out) == len(results) else None,
        held_out_note=lost if len(held_out) == len(results) else _UNJUDGED,
        learner_note=_BUILT_IN if any(result.built_in_network for result in results) else None,
        algorithm=results[0].algorithm or method,
        params=[result.params for result in results],
        trials=max(result.trials for result in results),
        tuning_flops=mean(result.tuning_flops for result in results),
        requirement=max(rules, key=lambda rule: rule.unmet, default=None),
        adame_less_this=_against_adame(replicates, method, split),
        official=_official(replicates, method, split),
        runs=[run_id(measured.run_id(method)) for measured in replicates],
        data_hash=record.data_hash,
        params_hash=record.params_hash,
        code_hash=code[0] if len(code) == 1 else digest(code),
        measure=figures[0].measure,
        positive=figures[0].positive,
        periods=[*map(_period, zip(*(replicate.periods for replicate in figures), strict=True))],
        metrics={
            name: _metric([replicate.metrics[name] for replicate in figures])
            for name in figures[0].metrics
        },
    )


def _spread(values: Sequence[float]) -> Spread:
    return Spread(mean(values), stdev(values) if len(values) > 1 else None)


def _metric(each: Sequence[Metric]) -> Metric:
    def joined(figures: Sequence[Ranged]) -> Ranged:
        limits = ([figure.low for figure in figures], [figure.high for figure in figures])
        low, high = (None if None in ends else fmean(end or 0 for end in ends) for ends in limits)
        return Ranged(**vars(_spread([figure.mean for figure in figures])), low=low, high=high)

    parts = zip(*((metric.worst, metric.uniform, metric.average) for metric in each), strict=True)
    worst, uniform, average = map(joined, parts)
    domains = {name: joined([metric.domains[name] for metric in each]) for name in each[0].domains}
    return Metric(worst, uniform, average, domains)


def _domain(errors: Sequence[DomainError]) -> DomainSpread:
    spread = _spread([domain.error for domain in errors])
    return DomainSpread(errors[0].n, spread.mean, spread.std, _largest([e.limit for e in errors]))


def _period(each: Sequence[Period]) -> Period:
    domains = {
        name: PeriodError(first.n, mean(period.domains[name].error for period in each))
        for name, first in each[0].domains.items()
    }
    return replace(each[0], domains=domains)


def _largest(limits: Sequence[float | None]) -> float | None:
    known = [limit for limit in limits if limit is not None]
    return max(known) if len(known) == len(limits) else None


def _against_adame(
    replicates: Sequence[Measured], method: str, split: str
) -> dict[str, Interval] | None:
    if (adame := replicates[0].evaluation.adame) is None or method == adame:
        return None
    found = difference(replicates, replicates, adame, split, method)
    return {"worst": found.worst, "uniform": found.uniform, "average": found.average}


def _official(replicates: Sequence[Measured], method: str, split: str) -> dict[str, Spread]:
    each = [
        official.metrics[method][split] if (official := measured.evaluation.official) else {}
        for measured in replicates
    ]
    names = [name for name in each[0] if all(name in figures for figures in each)]
    return {name: _spread([figures[name] for figures in each]) for name in names}
