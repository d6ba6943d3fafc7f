"""The files of a study's `results/`, and the blocks that they and the terminal show."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from adame.core.intervals import Interval
from adame.evaluation.display import NONE, escaped, interval, plus_minus, title
from adame.evaluation.report import page
from adame.evaluation.report.blocks import Block, Line, blocks, caption, displayed
from adame.evaluation.report.plots import BY_METHOD, chart_files
from adame.evaluation.report.table import FILE
from adame.experiment.reporting.formats import json_text, latex, markdown
from adame.experiment.study.table import StudyTable, cell_id
from adame.experiment.tracking.evaluation_log import worst_key
from adame.experiment.tracking.keys import slug

_OF_PROJECT = ("official", "errors", "published", "params")


def study_files(table: StudyTable) -> dict[str, str]:
    """The text of each file, by its path from `results/`."""
    joined, each = joined_blocks(table), list(_by_dataset(table))
    heading = ", ".join(table.tables)
    links = {name: f"../{name}/results/{page.FILE}" for name in table.tables}
    return {
        FILE: json_text(content(table)),
        "table.md": "\n\n".join([f"# {escaped(heading)}", *markdown([*joined, *each])]) + "\n",
        "table.tex": latex([*joined, *each]),
        page.FILE: page.render_study(joined, each, links, table.failed, table.reference),
        "metrics.json": json_text(metrics(table)),
        # A chart for each data set, since their measures may differ in scale.
        **{f"charts/{name}.json": chart_files(of)[BY_METHOD] for name, of in table.tables.items()},
    }


def content(table: StudyTable) -> dict[str, Any]:
    rows = [
        {**asdict(row), "id": cell_id(name, row), "dataset": name}
        for name, of_project in table.tables.items()
        for row in of_project.rows
    ]
    about = ("recipe", "smoke", "replicates")
    return {
        "datasets": {n: {key: getattr(of, key) for key in about} for n, of in table.tables.items()},
        "failed": table.failed,
        "reference": table.reference,
        "methods": [asdict(standing) for standing in table.standings],
        "reference_less_this": {id_: asdict(gap) for id_, gap in table.reference_less_this.items()},
        "published": [asdict(quoted) for quoted in table.published],
        "rows": rows,
    }


def metrics(table: StudyTable) -> dict[str, dict[str, float]]:
    """By method. Each project's own `metrics.json` has more."""
    found: dict[str, dict[str, float]] = {}
    for standing in table.standings:
        figures = {} if standing.mean_rank is None else {"mean_rank": standing.mean_rank}
        for column in table.columns:
            if row := column.rows.get(standing.method):
                key = f"{column.dataset}/{worst_key(row.split, row.measure)}"
                figures[key] = row.lead.worst.mean
        found[slug(standing.method)] = figures
    return found


def joined_blocks(table: StudyTable) -> list[Block]:
    """The first is the study's main table."""
    found = [_figures(table, "worst"), *_differences(table), _figures(table, "average")]
    is_smoke = any(of_project.smoke for of_project in table.tables.values())
    return [displayed(block, is_smoke) for block in (*found, _cost(table))]


def _figures(table: StudyTable, figure: str) -> Block:
    columns, is_main = table.columns, figure == "worst"
    spreads = [{m: getattr(row.lead, figure) for m, row in c.rows.items()} for c in columns]
    least = [min(spread.mean for spread in column.values()) for column in spreads]
    ranks = [standing.mean_rank for standing in table.standings if standing.mean_rank is not None]
    lines = []
    for standing in table.standings:
        each = [column.get(standing.method) for column in spreads]
        cells = [plus_minus(spread.mean, spread.std) if spread else NONE for spread in each]
        bold = {k + 1 for k, spread in enumerate(each) if spread and spread.mean == least[k]}
        if is_main:
            cells.append(NONE if standing.mean_rank is None else f"{standing.mean_rank:.2f}")
            bold |= {len(cells)} if ranks and standing.mean_rank == min(ranks) else set()
        lines.append(Line([standing.method, *cells], frozenset(bold), standing.method))

    quoted = [quoted for quoted in table.published if quoted.figure == figure]
    texts = {(cited.method, cited.dataset, cited.split): cited.text for cited in quoted}
    for method in dict.fromkeys(cited.method for cited in quoted):
        cells = [texts.get((method, column.dataset, column.split), NONE) for column in columns]
        lines.append(Line([f"{method} (published)", *cells, *[NONE] * is_main], published=True))

    notes = [_by_datasets(table, {name: caption(of) for name, of in table.tables.items()})]
    notes.append("Lower is better, and the best is in bold.")
    if is_main and len(ranks) < len(table.standings):
        notes.append("Only the methods that every data set has are ranked.")
    if len(columns) > len(table.tables) and is_main:
        notes.append("A data set is ranked by its last split.")
    notes += _caveats(table)
    if quoted:
        sources = "; ".join(dict.fromkeys(cited.source for cited in quoted))
        notes.append(f"Published figures were not measured here, and are from {sources}.")
        notes.append(_by_datasets(table, {cited.dataset: cited.note for cited in quoted}))
    heading = f"{'worst-domain' if is_main else 'average'} {_measures(table)}"
    header = ["method", *(column.heading for column in columns), *["mean rank"] * is_main]
    return Block("errors", heading, header, lines, list(filter(None, notes)))


def _differences(table: StudyTable) -> list[Block]:
    def ratio(found: Interval) -> str:
        return f"{found.mean:.3f} [{found.low:.3f}, {found.high:.3f}]"

    lines = []
    for standing in (other for other in table.standings if other.method != table.reference):
        rows = ((column.dataset, column.rows.get(standing.method)) for column in table.columns)
        gaps = [row and table.reference_less_this.get(cell_id(name, row)) for name, row in rows]
        cells = [interval(gap) if gap else NONE for gap in gaps]
        bold = {k + 1 for k, gap in enumerate(gaps) if gap and not gap.low <= 0 <= gap.high}
        overall = standing.reference_over_this
        cells.append(ratio(overall) if overall else NONE)
        bold |= {len(cells)} if overall and not overall.low <= 1 <= overall.high else set()
        lines.append(Line([standing.method, *cells], frozenset(bold)))
    note = (
        f"Below zero, {table.reference} is better. The ratio is its figure over the method's, as "
        "a geometric mean over the data sets. The 95% intervals are from a paired bootstrap over "
        "groups of rows, and leave out the variation between seeds and between data sets. Bold "
        "ones show a difference."
    )
    heading = f"the difference of {table.reference} from each method, in the worst domain"
    header = ["method", *(column.heading for column in table.columns), "ratio"]
    return [Block("details", heading, header, lines, [note])] if table.reference_less_this else []


def _cost(table: StudyTable) -> Block:
    lines = []
    for row in table.standings:
        flops = [f"{count:.2e}" if count else NONE for count in (row.flops, row.tuning_flops)]
        lines.append(Line([row.method, *flops, str(row.trials or NONE), str(row.networks)]))
    note = (
        "FLOPs are estimates for one replicate, summed over the data sets. Models are the most "
        "that one prediction needs."
    )
    header = ["method", "training FLOPs", "tuning FLOPs", "trials", "models"]
    return Block("details", "cost", header, lines, [note])


def _by_dataset(table: StudyTable) -> Iterator[Block]:
    """Each column by domain, and the params that were chosen, as its project shows them."""
    for name, of_project in table.tables.items():
        splits = [None, *(column.split for column in table.columns if column.dataset == name)]
        for block in blocks(of_project):
            if block.kind in _OF_PROJECT and block.split in splits:
                yield replace(block, title=f"{name}: {block.title}")


def _measures(table: StudyTable) -> str:
    """Such as `error (wages: RMSE)`."""
    measures = {name: title(of.rows[0].measure) for name, of in table.tables.items()}
    usual = max(measures.values(), key=list(measures.values()).count)
    others = ", ".join(
        f"{name}: {measure}" for name, measure in measures.items() if measure != usual
    )
    return f"{usual} ({others})" if others else usual


def _caveats(table: StudyTable) -> Iterator[str]:
    learners = {}
    for column in table.columns:
        if noted := [row for row in column.rows.values() if row.learner_note]:
            methods = ", ".join(row.method for row in noted)
            learners[column.dataset] = f"{noted[0].learner_note}: {methods}."
    yield _by_datasets(table, learners)
    if table.failed:
        yield f"Left out, because they failed: {', '.join(table.failed)}."


def _by_datasets(table: StudyTable, sentences: dict[str, str]) -> str:
    """Each sentence once, after the names of its data sets unless it holds for all."""
    names: dict[str, list[str]] = {}
    for name, sentence in sentences.items():
        if sentence:
            names.setdefault(sentence, []).append(name)
    if list(names.values()) == [list(table.tables)]:
        return next(iter(names))
    return " ".join(f"For {', '.join(each)}: {sentence}" for sentence, each in names.items())
