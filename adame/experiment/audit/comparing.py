"""What differs between two results: the data, the params, the code, and each domain's error."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from adame.core.intervals import LEVEL, RANKING, Interval
from adame.errors import InputError
from adame.evaluation import predictions, summary
from adame.evaluation.report.measured import differences, featured_method
from adame.evaluation.report.table import Row, build_table
from adame.experiment.audit.links import SOURCE, differing, read_source
from adame.experiment.audit.origins import Archive, Subject
from adame.experiment.params.sections import PLACES
from adame.experiment.project.records import Record
from adame.experiment.reporting.replicates import Evaluated, load_evaluation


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
class Change:
    a: float | None
    b: float | None
    """Like `a`, on all of that side's rows. None if it lacks the domain."""
    b_less_a: Interval | None
    """On the rows that both sides have."""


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
    overall: dict[str, Change]
    domains: dict[str, Change]
    metrics: dict[str, Change]
    """The worst domain by each other measure that both have."""
    shared_rows: int
    only_a: int
    only_b: int


def compare(archive: Archive, a: Subject, b: Subject, row: str | None) -> Contrast:
    """`row` is a row's id or a method. Without it, each side's own method is used, or AdaME."""
    left, right = _evaluated(archive, a), _evaluated(archive, b)
    row_a, row_b = _row(left, row or a.method or b.method), _row(right, row or b.method or a.method)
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
        methods = row_b.method, row_a.method
        gaps = differences(right, left, methods, row_a.split, [measure, *others])
    except InputError:  # no row is shared, which leaves all else to show
        gaps = {}

    def change(name: str, part: str) -> Change:
        sides = (getattr(side_row.metrics[name], part).mean for side_row in (row_a, row_b))
        return Change(next(sides), next(sides), getattr(gaps.get(name), part, None))

    of_a, of_b = (
        {name: spread.mean for name, spread in side_row.metrics[measure].domains.items()}
        for side_row in (row_a, row_b)
    )
    each, shared = (gaps[measure].domains, gaps[measure].rows) if gaps else ({}, 0)
    return Contrast(
        a=_side(a, left, row_a),
        b=_side(b, right, row_b),
        params=_changes(_params(left), _params(right)),
        code=sorted(differing(_code(archive, a), _code(archive, b))),
        environment=_changes(_environment(left[0].record), _environment(right[0].record)),
        split=row_a.split,
        level=LEVEL,
        measure=measure,
        overall={part: change(measure, part) for part in ("worst", "uniform", "average")},
        domains={d: Change(of_a.get(d), of_b.get(d), each.get(d)) for d in of_a | of_b},
        metrics={name: change(name, "worst") for name in others},
        shared_rows=shared,
        only_a=sum(domain.n for domain in row_a.domains.values()) - shared,
        only_b=sum(domain.n for domain in row_b.domains.values()) - shared,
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


def _params(replicates: Sequence[Evaluated]) -> dict[str, Any]:
    values = {k: v for k, v in replicates[0].record.params.items() if k not in PLACES}
    return {"replicates": [evaluated.replicate for evaluated in replicates], **values}


def _code(archive: Archive, origin: Subject) -> dict[str, str]:
    chain = archive.chain(origin.heads[0])
    return {name: found for record in chain for name, found in record.code.items()}


def _environment(record: Record) -> dict[str, str]:
    return {k: v for k, v in record.run.tags.items() if k.startswith(("version.", "hardware."))}
