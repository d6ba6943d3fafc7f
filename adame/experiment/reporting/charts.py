"""What each chart shows. `plots` draws these as pictures, and the page draws them itself."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adame.evaluation.summary import Evaluation
from adame.experiment.reporting.replicates import Evaluated
from adame.experiment.reporting.table import Row, Table

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5195", "#8c8c2b")
"""For domains or methods; told apart by most colour-blind readers."""
INK, GREY = "#1b2430", "#8a94a3"

_MOST_LINES = 24
_MOST_PANELS = 6
_MOST_METHODS = 5


@dataclass(frozen=True)
class Axis:
    """From `low` to `high`. A square-root scale keeps good methods apart beside very bad ones."""

    low: float
    high: float
    ticks: list[float]
    root: bool = False

    @classmethod
    def over(cls, low: float, high: float) -> "Axis":
        span = (high - low) or abs(high) or 1.0
        unit = 10.0 ** math.floor(math.log10(span / 4))
        step = next(unit * size for size in (1, 2, 5, 10) if span / (unit * size) <= 5)
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        ticks = [round(number * step, 12) for number in range(first, last + 1)]
        return cls(ticks[0], ticks[-1], ticks)

    @classmethod
    def rooted(cls, high: float) -> "Axis":
        steps = (0.0, 0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0)
        top = next(step for step in steps if step >= high)
        return cls(0.0, top, [s for s in steps if s == 0 or top / 80 <= s <= top], root=True)

    def at(self, value: float) -> float:
        """From 0 to 1 along the axis."""
        share = (value - self.low) / (self.high - self.low)
        return math.sqrt(max(share, 0.0)) if self.root else share


@dataclass(frozen=True)
class Dots:
    """Each method's error on each domain."""

    split: str
    rows: list[Row]
    colours: dict[str, str]
    """By domain. Empty when there are too many to tell apart."""
    axis: Axis


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    points: list[tuple[float, float]]
    dashed: bool = False


@dataclass(frozen=True)
class Lines:
    title: str
    series: list[Series]
    x: Axis
    y: Axis


@dataclass(frozen=True)
class Heatmap:
    rows: list[str]
    columns: list[str]
    values: list[list[float]]
    top: float
    """The value that gets the full colour."""


def major_domains(table: Table, row: Row) -> list[str]:
    """Those that can be the worst."""
    return [name for name in row.domains if name not in table.minor_domains] or list(row.domains)


def error_by_domain(table: Table, split: str) -> Dots:
    rows = table.on(split)
    names = sorted(rows[0].domains, key=table.minor_domains.__contains__)  # as the experts are
    high = max(max(row.worst.mean, *(d.mean for d in row.domains.values())) for row in rows)
    wide = 0.02 < high <= 1 and high > 4 * min(row.worst.mean for row in rows)
    colours = dict(zip(names, COLOURS, strict=False)) if len(names) <= len(COLOURS) else {}
    return Dots(split, rows, colours, Axis.rooted(high) if wide else Axis.over(0, high))


def error_by_mixture(table: Table, split: str, featured: str) -> list[Lines]:
    """For each of the hardest domains, the error as its share λ grows and the rest stay equal."""
    rows = sorted(table.on(split), key=lambda row: (row.method != featured, row.worst.mean))
    rows, names = rows[:_MOST_METHODS], major_domains(table, rows[0])
    if len(names) < 2:
        return []
    curves = [
        (row.method, colour, {name: row.domains[name].mean for name in names}, False)
        for row, colour in zip(rows, (INK, *COLOURS), strict=False)
    ]
    if rows[0].certificate is not None:
        limits = {name: rows[0].domains[name].limit or 1.0 for name in names}
        curves.append((f"certificate of {featured}", INK, limits, True))
    hardest = sorted(names, key=lambda name: -rows[0].domains[name].mean)[:_MOST_PANELS]
    panels = {
        name: [
            Series(label, colour, [(0, _mean_of_rest(errors, name)), (1, errors[name])], dashed)
            for label, colour, errors, dashed in curves
        ]
        for name in hardest
    }
    high = max(y for panel in panels.values() for series in panel for _, y in series.points)
    shares = Axis(0, 1, [0, 0.25, 0.5, 0.75, 1])
    return [Lines(name, panel, shares, Axis.over(0, high)) for name, panel in panels.items()]


def objective_by_round(replicates: Sequence[Evaluated]) -> list[Lines]:
    """F in every replicate, then each domain's F_k in the first. Empty without `adame`."""
    rounds = replicates[0].evaluation.rounds
    if not rounds:
        return []
    objectives = [
        Series(
            f"replicate {one.replicate}",
            COLOURS[-number % len(COLOURS)] if number else INK,
            [(each.index, each.objective) for each in one.evaluation.rounds],
        )
        for number, one in enumerate(replicates)
    ]
    losses = [
        Series(
            name, COLOURS[k % len(COLOURS)], [(each.index, each.losses[name]) for each in rounds]
        )
        for k, name in enumerate(rounds[0].losses)
    ]
    return [
        _by_round("The objective F", objectives),
        _by_round(f"Each domain's loss, replicate {replicates[0].replicate}", losses),
    ]


def alpha(evaluation: Evaluation, method: str) -> Heatmap | None:
    """Members by gates. None if no member has weight."""
    weights = evaluation.methods[method].weights
    if not weights.members:
        return None
    values = np.array(weights.alpha).T
    gates = weights.gates or ["(no gate)"]
    return Heatmap(weights.members, gates, values.tolist(), float(values.max()))


def gate_by_domain(evaluation: Evaluation, method: str, split: str) -> Heatmap | None:
    """Domains by gates. Where there are many domains, those of one expert share a line."""
    own = evaluation.methods[method]
    if not own.weights.gates:
        return None
    means = own.weights.gate_by_domain[split]
    if len(means) > _MOST_LINES:
        together = defaultdict(list)
        for name in means:
            together[evaluation.experts[name] or "not trained on"].append(name)
        sizes = own.splits[split].domains
        means = {
            f"{expert} ({len(names):,} domains)": np.average(
                [means[name] for name in names], axis=0, weights=[sizes[name].n for name in names]
            ).tolist()
            for expert, names in sorted(together.items())
        }
    return Heatmap(list(means), own.weights.gates, list(means.values()), 1.0)


def _mean_of_rest(errors: dict[str, float], name: str) -> float:
    return (math.fsum(errors.values()) - errors[name]) / (len(errors) - 1)


def _by_round(title: str, series: list[Series]) -> Lines:
    xs, ys = zip(*(point for one in series for point in one.points), strict=True)
    last = max(int(max(xs)), 1)
    ticks: list[float] = list(range(0, last + 1, math.ceil(last / 8)))
    return Lines(title, series, Axis(0, last, ticks), Axis.over(min(ys), max(ys)))
