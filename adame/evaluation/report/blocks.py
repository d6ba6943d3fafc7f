"""The table as titled blocks of text, which Markdown, LaTeX, the terminal and the page all show."""

import json
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from adame.evaluation.display import (
    NONE,
    SMOKE,
    capital,
    covered,
    interval,
    plus_minus,
    shortened,
    title,
    upper_limit,
    visible,
)
from adame.evaluation.figures import Ranged, Spread
from adame.evaluation.measures import GAINS, RECALL
from adame.evaluation.report.published import Published
from adame.evaluation.report.table import DomainSpread, ResultsTable, Row
from adame.evaluation.summary import ADAME

MOST_COLUMNS = 8
"""With more domains than this, they get a block of their own, one to a line."""

Kind: TypeAlias = Literal[
    "official",
    "errors",
    "requirement",
    "periods",
    "measures",
    "published",
    "params",
    "details",
    "domains",
]

_MOST_RECALLS = 3
_RECONSTRUCTED = ("dmsa", "multiboost")
_OFFICIAL_TITLES = {
    "acc_avg": "Average accuracy",
    "acc_worst_region": "Worst-region accuracy",
    "acc_worst_year": "Worst-year accuracy",
    "acc_wg": "Worst-group accuracy",
}


@dataclass(frozen=True)
class Line:
    cells: list[str]
    bold: frozenset[int] = frozenset()
    """The cells that hold the best of their column, or a difference that excludes zero."""
    row: str | None = None
    """The id of the row that it shows."""
    published: bool = False


@dataclass(frozen=True)
class Block:
    kind: Kind
    title: str
    header: list[str]
    lines: list[Line]
    notes: list[str]
    split: str | None = None
    domain_columns: range = range(0)


def blocks(table: ResultsTable) -> list[Block]:
    """In reading order, with test splits first. The text holds no control character."""
    splits = table.splits[::-1]
    found = [
        *_official(table),
        *(_errors(table, split) for split in splits),
        *(_requirement(table, split) for split in splits if table.shipped.requirement),
        *(block for split in splits for block in _periods(table, split)),
        *(_measures(table, split) for split in splits if len(table.rows[0].metrics) > 1),
        *_published(table.published),
        *(_intervals(table.featured(split)) for split in splits),
        *(block for split in splits for block in _differences(table, split)),
        _cost(table),
        *_params(table),
        *(_domains(table, s) for s in splits if len(table.on(s)[0].domains) > MOST_COLUMNS),
    ]
    return [displayed(block, table.smoke) for block in found]


def overview(table: ResultsTable) -> Block:
    """The one block that a terminal shows: the last split's errors beside the held-out figure."""
    split = table.splits[-1]
    block, rows = _errors(table, split), table.on(split)
    place = block.header.index("uniform")
    least = min((row.held_out.mean for row in rows if row.held_out), default=None)
    lines = []
    for line, row in zip(block.lines, rows, strict=True):
        cells, bold = list(line.cells), line.bold - {place}
        cells[place] = plus_minus(row.held_out.mean, row.held_out.std) if row.held_out else NONE
        if row.held_out and row.held_out.mean == least:
            bold |= {place}
        lines.append(replace(line, cells=cells, bold=bold))
    header = [*block.header[:place], "held-out", *block.header[place + 1 :]]
    notes = _promises(table)
    if least is not None:
        where = "the latest training rows" if rows[0].periods else "training rows"
        notes.append(f"Choose by held-out, the worst domain on {where}, and never by {split}.")
    if rows[0].certificate is not None:
        confidence = f"{100 * (1 - table.delta):.10g}%"
        notes.append(f"The certificate holds at {confidence} for {covered(rows[0].measure)}.")
    elif rows[0].certificate_note:
        notes.append(rows[0].certificate_note)
    return displayed(replace(block, header=header, lines=lines, notes=notes), table.smoke)


def caption(table: ResultsTable) -> str:
    seeds = ", ".join(map(str, table.replicates))
    text = f"One replicate (seed {seeds})."
    if len(table.replicates) > 1:
        text = f"Mean ± standard deviation over {len(table.replicates)} replicates (seeds {seeds})."
    if table.smoke:
        text = f"{SMOKE}: few rows and steps, and random weights. {text}"
    return text


def _errors(table: ResultsTable, split: str) -> Block:
    rows = table.on(split)
    sizes = {name: domain.n for name, domain in rows[0].domains.items()}
    names = list(sizes) if len(sizes) <= MOST_COLUMNS else []
    paper = {
        row.method: row.figures["worst"].text
        for row in (table.published.rows if table.published else ())
        if row.split == split and "worst" in row.figures and rows[0].measure == "error"
    }
    errors: list[list[Spread | DomainSpread]] = [
        [
            figures.worst,
            figures.uniform,
            figures.average,
            *(figures.domains[name] for name in names),
        ]
        for figures in (row.lead for row in rows)
    ]
    least = [min(figure.mean for figure in column) for column in zip(*errors, strict=True)]
    header = ["method", "worst", *(["worst, as published"] if paper else []), "uniform", "average"]
    header += ["certificate", "models"]
    columns = range(len(header), len(header) + len(names))
    places = [*map(header.index, ("worst", "uniform", "average")), *columns]
    lines = []
    for row, figures in zip(rows, errors, strict=True):
        worst, uniform, average, *each = (plus_minus(figure.mean, figure.std) for figure in figures)
        cells = [row.method, worst, *([paper.get(row.method, NONE)] if paper else [])]
        cells += [uniform, average, upper_limit(row.certificate), str(row.networks), *each]
        best = (
            places[k]
            for k, figure in enumerate(figures)
            if len(rows) > 1 and figure.mean == least[k]
        )
        lines.append(Line(cells, frozenset(best), row.id))
    heading = f"{title(rows[0].measure)} on {split}"
    return Block(
        "errors", heading, [*header, *names], lines, _notes(table, rows[0]), split, columns
    )


def _requirement(table: ResultsTable, split: str) -> Block:
    """The required measure of every method, in the worst domain and in each."""
    rows, rule = table.on(split), table.shipped.requirement
    assert rule is not None
    measure = f"{RECALL}{table.positive}" if rule.measure == "recall" else rule.measure
    names = list(rows[0].domains) if len(rows[0].domains) <= MOST_COLUMNS else []
    lines = []
    for row in (row for row in rows if measure in row.metrics):
        figures = row.metrics[measure].worst, *map(row.metrics[measure].domains.get, names)
        lines.append(
            Line([row.method, *(plus_minus(f.mean, f.std) if f else NONE for f in figures)])
        )
    notes = [*_promises(table), "A domain with few rows here can fall short by chance."]
    heading = f"The requirement: {title(measure, table.positive)} on {split}"
    return Block("requirement", heading, ["method", "worst", *names], lines, notes, split)


def _promises(table: ResultsTable) -> list[str]:
    """What the recommended row promises, and which rows promise less."""
    if (rule := table.shipped.requirement) is None:
        return []
    rows = table.on(table.shipped.split)
    less = [row.method for row in rows if row.requirement and row.requirement.unmet > rule.unmet]
    others = [f"It is promised in fewer domains, or none, for {', '.join(less)}."] * bool(less)
    return [f"{table.shipped.method}: {rule.note}", *others]


def _periods(table: ResultsTable, split: str) -> list[Block]:
    """Of the recommended method and the featured one, if the rows are dated."""
    found, methods = [], (table.shipped.method, table.featured(split).method)
    for row in (row for row in table.on(split) if row.periods and row.method in methods):
        lines = []
        for name in row.domains:
            errors = (period.domains.get(name) for period in row.periods)
            cells = (f"{plus_minus(each.error)} ({each.n:,})" if each else NONE for each in errors)
            lines.append(Line([name, *cells]))
        note = (
            f"The rows, counted in brackets, are from {row.periods[0].start} to "
            f"{row.periods[-1].end}. table.json has these figures for every method."
        )
        heading = f"{title(row.measure)} of {row.method} by period, on {split}"
        header = ["domain", *(period.name for period in row.periods)]
        found.append(Block("periods", heading, header, lines, [note], split))
    return found


def _measures(table: ResultsTable, split: str) -> Block:
    rows = table.on(split)
    _, *names = dict.fromkeys(name for row in rows for name in row.metrics)
    if sum(name.startswith(RECALL) for name in names) > _MOST_RECALLS:
        names = [name for name in names if not name.startswith(RECALL)]
    lines = []
    for row in rows:  # an assessed column of bare classes lacks the measures of probabilities
        worst = {name: plus_minus(m.worst.mean, m.worst.std) for name, m in row.metrics.items()}
        lines.append(Line([row.method, *(worst.get(name, NONE) for name in names)]))
    titles = {name: title(name, table.positive) for name in names}
    gains = [titles[name] for name in names if name.startswith(GAINS)]
    notes = [f"Higher is better for {', '.join(gains)}."] if gains else []
    heading = f"The worst domain by other measures, on {split}"
    return Block("measures", heading, ["method", *titles.values()], lines, notes, split)


def _intervals(row: Row) -> Block:
    def cell(figure: Ranged | None) -> str:
        if figure is None or figure.low is None or figure.high is None:
            return plus_minus(figure.mean) if figure else NONE
        return f"{plus_minus(figure.mean)} [{plus_minus(figure.low)}, {plus_minus(figure.high)}]"

    names = list(row.domains) if len(row.domains) <= MOST_COLUMNS else []
    lines = [
        Line(
            [
                title(name, row.positive),
                *map(cell, (metric.worst, metric.uniform, *map(metric.domains.get, names))),
            ]
        )
        for name, metric in row.metrics.items()
    ]
    heading = f"Each measure of {row.method} on {row.split}, with 95% intervals"
    note = "table.json has these for every method and domain."
    header = ["measure", "worst", "uniform", *names]
    return Block("domains", heading, header, lines, [note], row.split)


def _notes(table: ResultsTable, row: Row) -> list[str]:
    sizes = {name: domain.n for name, domain in row.domains.items()}
    counts = f"{sum(sizes.values()):,} rows"
    if len(sizes) <= MOST_COLUMNS:
        each = (f"{shortened(name, 40)} ({n:,})" for name, n in sizes.items())
        notes = [f"{counts}: {', '.join(each)}."]
    else:
        notes = [f"{counts} in {len(sizes):,} domains; table.json lists each."]
    if rebuilt := [other.method for other in table.on(row.split) if other.method in _RECONSTRUCTED]:
        notes.append(f"Our reconstruction of the published method: {', '.join(rebuilt)}.")
    if noted := [other for other in table.on(row.split) if other.learner_note]:
        notes.append(f"{noted[0].learner_note}: {', '.join(other.method for other in noted)}.")
    minor = [name for name in table.minor_domains if name in sizes]
    if minor and len(minor) < len(sizes):
        notes.append(f"The worst and uniform figures leave out {', '.join(minor)}.")
    if row.certificate is not None:
        notes.append(
            f"The certificate bounds the {title(row.measure)} on {covered(row.measure)}, "
            f"with probability {1 - table.delta:.10g}. It says nothing of a new domain or a "
            "later year."
        )
    return [*notes, row.certificate_note] if row.certificate_note else notes


def _official(table: ResultsTable) -> list[Block]:
    found = []
    by_id = {(row.method, row.split): row for row in table.rows}
    metrics = dict.fromkeys(name for row in table.rows for name in row.official)
    printed_rows = table.published.rows if table.published else ()
    for metric in (name for name in {**_OFFICIAL_TITLES, **metrics} if name in metrics):
        paper = [row for row in printed_rows if metric in row.figures]
        lines = []
        for method in dict.fromkeys(row.method for row in table.rows):
            spreads = (by_id[method, split].official.get(metric) for split in table.splits)
            cells = [
                plus_minus(spread.mean, spread.std, 100, 2) if spread else NONE
                for spread in spreads
            ]
            lines.append(Line([method, *cells]))
        for name in dict.fromkeys(row.name for row in paper):
            printed = {row.split: row.figures[metric].text for row in paper if row.name == name}
            cells = [printed.get(split, NONE) for split in table.splits]
            lines.append(Line([f"{name} (published)", *cells], published=True))
        notes = [f"Ours is {metric} of the wilds package's own evaluation."]
        if paper and table.published:
            notes.append(f"Published figures are from {table.published.source}.")
            notes.append(table.published.note)
        heading = f"{_OFFICIAL_TITLES.get(metric, metric)} (%)"
        heading += ", ours on a subset of the official rows" if table.subset else ""
        found.append(Block("official", heading, ["method", *table.splits], lines, notes))
    return found


def _published(published: Published | None) -> list[Block]:
    if published is None or published.unit != "error":
        return []
    lines = [
        Line([row.name, *(figure.text for figure in row.figures.values())], published=True)
        for row in published.rows
    ]
    heading = f"As published, not measured here: {published.source}"
    return [
        Block("published", heading, ["method", *published.rows[0].figures], lines, [published.note])
    ]


def _differences(table: ResultsTable, split: str) -> list[Block]:
    lines = []
    for row in table.on(split):
        if row.adame_less_this:
            each = list(row.adame_less_this.values())
            clear = (k + 1 for k, gap in enumerate(each) if gap.low > 0 or gap.high < 0)
            lines.append(Line([row.method, *map(interval, each)], frozenset(clear)))
    note = (
        f"Below zero, {table.adame} is better. The 95% intervals are from a paired bootstrap over "
        "groups of rows, and leave out the variation between seeds. Bold ones exclude zero."
    )
    heading = f"{table.adame} minus each method, in {title(table.rows[0].measure)} on {split}"
    header = ["method", "worst", "uniform", "average"]
    return [Block("details", heading, header, lines, [note], split)] if lines else []


def _params(table: ResultsTable) -> list[Block]:
    """A line for each param that any row has, with its value in each replicate."""
    lines = []
    for row in table.on(table.splits[0]):
        named = [row.method, row.algorithm, str(row.trials or NONE)]
        for key in dict.fromkeys(key for params in row.params for key in params):
            values = [_value(params[key]) if key in params else "default" for params in row.params]
            lines.append(
                Line([*named, key, ", ".join(values if len({*values}) > 1 else values[:1])])
            )
        if not any(row.params) and (row.trials or row.algorithm not in ("", row.method)):
            lines.append(Line([*named, NONE, "default"]))
    header = ["row", "method", "trials", "param", "value"]
    notes = ["Each replicate is tuned on its own."] * (
        len(table.replicates) > 1 and any(row.trials for row in table.rows)
    )
    return [Block("params", "Each row's own params", header, lines, notes)] if lines else []


def _value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cost(table: ResultsTable) -> Block:
    lines, measure = [], title(table.rows[0].measure)
    is_tuned = any(row.trials for row in table.rows)
    for row in table.on(table.splits[0]):
        held_out = plus_minus(row.held_out.mean, row.held_out.std) if row.held_out else NONE
        tuning = [f"{row.tuning_flops:.2e}" if row.trials else NONE] * is_tuned
        lines.append(Line([row.method, held_out, f"{row.flops:.2e}", *tuning, str(row.networks)]))
    header = ["method", "held-out worst", "training FLOPs", *["tuning FLOPs"] * is_tuned, "models"]
    how = "each training row is answered by a fit that did not see it"
    if table.rows[0].periods:
        how = "the latest training rows are answered by a fit of earlier ones"
    note = f"Choose by the held-out figure: {how}. FLOPs are estimates, per replicate."
    unjudged = [row for row in table.on(table.splits[0]) if not row.held_out]
    notes = [note, *(f"{NONE}: {row.held_out_note}" for row in unjudged[:1] if row.held_out_note)]
    return Block("details", f"Held-out {measure} and training cost", header, lines, notes)


def _domains(table: ResultsTable, split: str) -> Block:
    rows = table.on(split)
    lines = []
    for name, first in rows[0].domains.items():
        each = (row.lead.domains[name] for row in rows)
        cells = (plus_minus(spread.mean, spread.std) for spread in each)
        lines.append(Line([name, f"{first.n:,}", *cells]))
    header = ["domain", "rows", *(row.method for row in rows)]
    heading = f"{title(rows[0].measure)} by domain on {split}"
    return Block("domains", heading, header, lines, [], split)


def displayed(block: Block, smoke: bool) -> Block:
    """With no control character, and marked if it is from a smoke run."""
    marked = smoke and block.kind != "published"
    heading = block.title if block.title.startswith(ADAME) else capital(block.title)
    return replace(
        block,
        title=visible(f"{heading} ({SMOKE})" if marked else heading),
        header=[visible(cell) for cell in block.header],
        lines=[replace(line, cells=[visible(c) for c in line.cells]) for line in block.lines],
        notes=[visible(note) for note in block.notes],
    )
