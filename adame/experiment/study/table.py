"""The table that joins a study's projects: methods down, and data sets across."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.stats import rankdata

from adame.core.arrays import Floats
from adame.core.intervals import Interval
from adame.evaluation.report.measured import resampled_worst
from adame.evaluation.report.table import ResultsTable, Row
from adame.experiment.project.layout import Project
from adame.experiment.reporting.formats import load_table
from adame.experiment.reporting.replicates import load_replicates
from adame.experiment.study.file import Quoted, Study

_VALIDATION = ("val", "id_val")


@dataclass(frozen=True)
class Column:
    dataset: str
    split: str
    heading: str
    rows: dict[str, Row]
    """By method."""


@dataclass(frozen=True)
class Standing:
    """One method over all data sets, on the last split of each. None where it lacks one."""

    method: str
    mean_rank: float | None
    """By the worst domain, among the methods that every data set has. The best has rank 1."""
    reference_over_this: Interval | None
    """The geometric mean of the ratios in the worst domain. Below 1, the reference is better."""
    flops: float | None
    tuning_flops: float | None
    """Like `flops`, summed over the data sets, for one replicate."""
    networks: int
    trials: int
    """Like `networks`, the most of any data set."""


@dataclass(frozen=True)
class StudyTable:
    tables: dict[str, ResultsTable]
    """Of each data set that finished."""
    failed: list[str]
    reference: str
    columns: list[Column]
    standings: list[Standing]
    reference_less_this: dict[str, Interval]
    """In the worst domain, by the id of a cell."""
    published: list[Quoted]


def cell_id(dataset: str, row: Row) -> str:
    return f"{dataset}/{row.id}"


def join_tables(root: Project, study: Study, failed: Sequence[str]) -> StudyTable:
    """From the `results/` and the predictions of each project that has not `failed`."""
    finished = [name for name in study.datasets if name not in failed]
    tables = {name: load_table(root.member(name).results) for name in finished}
    columns = [column for name in finished for column in _columns(name, tables[name])]
    methods = _in_order([list(column.rows) for column in columns])
    reference = study.reference or next(
        filter(None, (t.adame for t in tables.values())), methods[-1]
    )

    replicates = {
        name: load_replicates(root.member(name), tables[name].replicates) for name in finished
    }
    gaps, last = {}, {}
    for column in columns:
        each = replicates[column.dataset]
        draws = {method: resampled_worst(each, method, column.split) for method in column.rows}
        last[column.dataset] = column, draws
        for method, row in column.rows.items():
            if reference in draws and method != reference:
                gaps[cell_id(column.dataset, row)] = Interval.of(draws[reference] - draws[method])

    ranks = _mean_ranks([column for column, _ in last.values()], methods)
    standings = []
    for method in methods:
        rows = [column.rows[method] for column, _ in last.values() if method in column.rows]
        ratio = _ratio([draws for _, draws in last.values()], reference, method)
        everywhere = len(rows) == len(last)
        standings.append(
            Standing(
                method,
                ranks.get(method),
                ratio,
                flops=sum(row.flops for row in rows) if everywhere else None,
                tuning_flops=sum(row.tuning_flops for row in rows) if everywhere else None,
                networks=max(row.networks for row in rows),
                trials=max(row.trials for row in rows),
            )
        )
    published = [
        quoted
        for name in finished
        for quoted in (*_of_recipe(name, tables[name]), *study.datasets[name].quoted)
    ]
    return StudyTable(tables, list(failed), reference, columns, standings, gaps, published)


def _columns(dataset: str, table: ResultsTable) -> list[Column]:
    """Validation splits only choose, so they are left to the project's own table."""
    splits = [split for split in table.splits if split not in _VALIDATION] or table.splits
    return [
        Column(
            dataset,
            split,
            dataset if splits == ["test"] else f"{dataset}/{split}",
            {row.method: row for row in table.on(split)},
        )
        for split in splits
    ]


def _in_order(lists: Sequence[Sequence[str]]) -> list[str]:
    """All their names. A new one goes before the next in its own list that is known."""
    merged: list[str] = []
    for names in lists:
        place = len(merged)
        for name in reversed(names):
            if name not in merged:
                merged.insert(place, name)
            place = merged.index(name)
    return merged


def _mean_ranks(columns: Sequence[Column], methods: Sequence[str]) -> dict[str, float]:
    shared = [method for method in methods if all(method in column.rows for column in columns)]
    if len(shared) < 2:  # `majority` is in every table, and would be the best of one
        return {}
    worst = [[column.rows[method].lead.worst.mean for method in shared] for column in columns]
    return dict(zip(shared, map(fmean, rankdata(worst, axis=1).T), strict=True))


def _ratio(datasets: Sequence[Mapping[str, Floats]], above: str, below: str) -> Interval | None:
    """Each draw's logarithm is taken to first order, since a draw may lie below zero."""
    sides = [[draws.get(method) for draws in datasets] for method in (above, below)]
    if above == below or any(drawn is None or drawn[0] <= 0 for side in sides for drawn in side):
        return None
    draws = np.array(sides)  # (2, data sets, 1 + draws)
    logarithms = np.log(draws[..., :1]) + draws / draws[..., :1]
    return Interval.of(np.exp((logarithms[0] - logarithms[1]).mean(axis=0)))


def _of_recipe(dataset: str, table: ResultsTable) -> Iterator[Quoted]:
    paper = table.published
    if paper is None or table.rows[0].measure != "error":
        return
    for row in paper.rows:
        if printed := row.figures.get("worst"):
            yield Quoted(
                dataset, row.split, "worst", row.name, printed.text, paper.source, paper.note
            )
