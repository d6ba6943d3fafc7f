"""What differs between two results: the data, the params, the code, and each domain's error."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from statistics import fmean
from typing import Any

from adame.core.intervals import LEVEL, RANKING, Interval
from adame.errors import InputError
from adame.evaluation import predictions, summary
from adame.evaluation.figures import figures_of
from adame.evaluation.report.measured import differences, featured_method, on_shared_rows
from adame.evaluation.report.table import Row, build_table
from adame.experiment.audit.links import SOURCE, differing, read_source
from adame.experiment.audit.origins import Archive, Subject
from adame.experiment.params.sections import PLACES
from adame.experiment.project.records import Record
from adame.experiment.reporting.replicates import Evaluated, load_evaluation

_SAME_ROWS = ("split.folds", "split.max_domains", "split.min_domain_rows")


@dataclass(frozen=True)
class Side:
    name: str
    method: str
    replicates: list[int]
    runs: list[str]
    data: dict[str, Any]
    data_hash: str
    params_hash: str
    code_hash: str
    measure: str
    held_out: float | None
    """The worst domain's `measure` on held-out training rows, by which to choose."""
    refitted: bool
    """Whether that is from stored predictions of a fit without each fold."""
    positive: str | None
    """The class that its ranking measures are about. They are compared only if it is the same."""


@dataclass(frozen=True)
class PairedFigure:
    """On the rows that both sides have. Where there are none, there is no figure."""

    a: float | None
    b: float | None
    b_less_a: Interval | None


@dataclass(frozen=True)
class Contrast:
    a: Side
    b: Side
    params: dict[str, tuple[Any, Any]]
    code: list[str]
    """The files that differ, among those that decide a figure."""
    environment: dict[str, tuple[Any, Any]]
    split: str
    level: float
    measure: str
    """Of `overall` and `domains`: the objective's own if both have the same, or the plain one."""
    overall: dict[str, PairedFigure]
    domains: dict[str, PairedFigure]
    metrics: dict[str, PairedFigure]
    """The worst domain by each other measure that both have."""
    shared_rows: int
    only_a: int
    only_b: int
    same_held_out_rows: bool
    """Whether the two `held_out` figures are of the same rows, so that they can be compared."""


def compare(archive: Archive, a: Subject, b: Subject, row: str | None) -> Contrast:
    """`row` is a row's id or a method. Without it, each side's own method is used, or AdaME."""
    left, right = _evaluated(archive, a), _evaluated(archive, b)
    named_a, named_b = (side.row.id if side.row else side.method for side in (a, b))
    row_a, row_b = _row(left, row or named_a or named_b), _row(right, row or named_b or named_a)
    if row_a.split != row_b.split:
        names = (set(side[0].evaluation.split_names) for side in (left, right))
        both = sorted(set.intersection(*names))
        fix = f"Choose with --row {row_b.method}/{both[0]}" if both else "Give both the same splits"
        raise InputError(f"One side ends with {row_a.id}, the other {row_b.id}. {fix}.")
    plain = "rmse" if "rmse" in row_b.metrics else "error"
    if plain not in row_a.metrics:
        raise InputError("One side predicts classes and the other values. Compare two of a kind.")
    measure = row_b.measure if row_a.measure == row_b.measure else plain
    others = [name for name in row_b.metrics if name in row_a.metrics and name != measure]
    if row_a.positive != row_b.positive:
        others = [name for name in others if name not in RANKING]
    try:
        of_b, of_a = on_shared_rows(right, left, (row_b.method, row_a.method), row_a.split)
    except InputError:  # no row is shared, which leaves the causes to show
        of_b, of_a = [], []
    minor, shared = right[0].evaluation.minor_domains, len(of_a[0].labels) if of_a else 0
    gaps = differences(of_b, of_a, [measure, *others], minor) if shared else {}
    figures = [[figures_of(each, measure, minor) for each in side] for side in (of_a, of_b)]

    def change(name: str, part: Callable[[Any], Any]) -> PairedFigure:
        """`part` picks the same figure from a `Metric` and from a `Difference`."""
        if name not in gaps:
            return PairedFigure(None, None, None)
        first, second = (fmean(part(f.metrics[name]).mean for f in side) for side in figures)
        return PairedFigure(first, second, part(gaps[name]))

    def in_domain(domain: str) -> PairedFigure:
        if not gaps or domain not in gaps[measure].domains:
            return PairedFigure(None, None, None)
        return change(measure, lambda found: found.domains[domain])

    params = _changes(_params(left), _params(right))
    return Contrast(
        a=_side(a, left, row_a),
        b=_side(b, right, row_b),
        params=params,
        code=sorted(differing(_code(archive, a), _code(archive, b))),
        environment=_changes(_environment(left[0].record), _environment(right[0].record)),
        split=row_a.split,
        level=LEVEL,
        measure=measure,
        overall={p: change(measure, attrgetter(p)) for p in ("worst", "uniform", "average")},
        domains={domain: in_domain(domain) for domain in row_a.domains | row_b.domains},
        metrics={name: change(name, attrgetter("worst")) for name in others},
        shared_rows=shared,
        only_a=sum(domain.n for domain in row_a.domains.values()) - shared,
        only_b=sum(domain.n for domain in row_b.domains.values()) - shared,
        same_held_out_rows=row_a.data_hash == row_b.data_hash and not any(map(_moves_rows, params)),
    )


def code_diff(archive: Archive, a: Subject, b: Subject, files: Sequence[str]) -> Iterator[str]:
    """A unified diff of the stored source code, whether or not it was ever committed."""
    old, new = (read_source(archive.folder(side.heads[0], SOURCE) / SOURCE) for side in (a, b))
    for name in files:
        before, after = (s.get(name, b"").decode(errors="replace").splitlines() for s in (old, new))
        yield from difflib.unified_diff(before, after, f"a/{name}", f"b/{name}", lineterm="")


def _evaluated(archive: Archive, origin: Subject) -> list[Evaluated]:
    found = []
    for head in origin.heads:
        if (head.stage, head.status) != ("evaluate", "FINISHED"):
            raise InputError(
                f"{origin.name} is a {head.status.lower()} run of {head.stage}, which has no "
                "errors to compare. Give the run of a method, of `evaluate` or of `report`."
            )
        folder = archive.folder(head, summary.FILE, predictions.FILE)
        found.append(Evaluated(head, load_evaluation(folder), predictions.load_predictions(folder)))
    return found


def _row(replicates: Sequence[Evaluated], name: str | None) -> Row:
    name = name or featured_method(replicates[0].evaluation)
    return build_table("", replicates).select(name, "--row")[-1]


def _side(origin: Subject, replicates: Sequence[Evaluated], row: Row) -> Side:
    return Side(
        origin.name,
        row.method,
        [evaluated.replicate for evaluated in replicates],
        row.runs,
        replicates[0].record.dataset,
        row.data_hash,
        row.params_hash,
        row.code_hash,
        row.measure,
        row.held_out.mean if row.held_out else None,
        predictions.HELD_OUT_FILE in replicates[0].record.outputs,
        row.positive,
    )


def _changes(a: dict[str, Any], b: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    return {key: (a.get(key), b.get(key)) for key in differing(a, b)}


def _moves_rows(key: str) -> bool:
    """Whether a params key decides which examples of the same data are held out."""
    return key == "data.time" or (key.startswith("split.") and key not in _SAME_ROWS)


def _params(replicates: Sequence[Evaluated]) -> dict[str, Any]:
    values = {k: v for k, v in replicates[0].record.params.items() if k not in PLACES}
    return {"replicates": [evaluated.replicate for evaluated in replicates], **values}


def _code(archive: Archive, origin: Subject) -> dict[str, str]:
    chain = archive.chain(origin.heads[0])
    return {name: found for record in chain for name, found in record.code.items()}


def _environment(record: Record) -> dict[str, str]:
    return {k: v for k, v in record.run.tags.items() if k.startswith(("version.", "hardware."))}
