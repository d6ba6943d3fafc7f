"""The table's files, and those that the WILDS leaderboard takes.

Each file of the table is a function of the `ResultsTable` alone, so an edit to one can be found.
"""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from adame.data.sources.wilds.catalog import find_benchmark
from adame.data.sources.wilds.metrics import submission_name
from adame.data.tables.formula_guard import safe_cell
from adame.errors import InputError
from adame.evaluation.display import NONE, escaped, grid
from adame.evaluation.report.blocks import Block, Line, blocks, caption
from adame.evaluation.report.measured import short_splits
from adame.evaluation.report.table import FILE, ResultsTable, Row
from adame.experiment.params.validation import load_typed
from adame.experiment.reporting.replicates import Evaluated
from adame.experiment.tracking.evaluation_log import HELD_OUT, worst_key
from adame.experiment.tracking.keys import slug

FORMAT = 1

_SMALL_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
_CAPITAL_GREEK = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_GREEK = {
    **dict(zip("αβγδεζηθικλμνξπρστυφχψω", _SMALL_GREEK.split(), strict=True)),
    **dict(zip("ΓΔΘΛΞΠΣΦΨΩ", _CAPITAL_GREEK.split(), strict=True)),
}
_LATEX = str.maketrans(
    {
        **{c: f"\\{c}" for c in "&%$#_{}"},
        **{c: f"{{{c}}}" for c in "[]*"},  # after \\ they would be its arguments
        **{c: f"$\\{name}$" for c, name in _GREEK.items()},  # pdfLaTeX stops at them in text
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        NONE: "--",
    }
)

FOLDER = "submission"


def table_files(table: ResultsTable) -> dict[str, str]:
    """The text of each file, by its name."""
    shown = blocks(table)
    return {
        "table.json": json_text(asdict(table)),
        "table.md": _markdown(table, shown),
        "table.csv": _csv(table),
        "table.tex": latex(_captioned(table, block) for block in shown),
        "metrics.json": json_text(_metrics(table)),
    }


def load_table(folder: Path) -> ResultsTable:
    path = folder / FILE
    if not path.exists():
        raise InputError(f"{path} is missing. Run `adame run` first.")
    return load_typed(ResultsTable, path, "report")


def description(table: ResultsTable) -> str:
    """The errors on the last split, in Markdown, for the page of the report's run."""
    errors = next(block for block in blocks(table) if block.kind == "errors")
    words = f"{errors.title}. {caption(table)} All else is in report.html, under Artifacts."
    spaced = _grid(errors).replace(" |", "&emsp; |")  # MLflow leaves no gap between columns
    return "\n\n".join([spaced, *(escaped(text) for text in (*table.advice, words))])


def json_text(content: Mapping[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **content}, indent=2, ensure_ascii=False) + "\n"


def _metrics(table: ResultsTable) -> dict[str, Any]:
    """Few figures, because `dvc metrics show` and `dvc exp show` give each a column."""
    metrics: dict[str, dict[str, float]] = {}
    for row in sorted(table.rows, key=lambda row: row.method != table.adame):
        of_method = metrics.setdefault(slug(row.method), {})
        if row.held_out:
            of_method[worst_key(HELD_OUT, row.measure)] = row.held_out.mean
        of_method[worst_key(row.split)] = row.worst.mean
        of_method[worst_key(row.split, row.measure)] = row.lead.worst.mean
        if row.method == table.adame:
            of_method[f"{slug(row.split)}/average_error"] = row.average.mean
    return {"smoke": True, **metrics} if table.smoke else metrics


def _markdown(table: ResultsTable, shown: list[Block]) -> str:
    parts = [f"# {escaped(table.recipe)}", escaped(caption(table))]
    notes = *table.advice, table.warning
    parts += [escaped(text or "") for text in notes]
    return "\n\n".join([*filter(None, parts), *markdown(shown)]) + "\n"


def markdown(shown: Iterable[Block]) -> Iterator[str]:
    """The paragraphs."""
    for block in shown:
        yield from (f"## {escaped(block.title)}", _grid(block))
        yield from filter(None, [escaped(" ".join(block.notes))])


def _grid(block: Block) -> str:
    def cells(line: Line) -> list[str]:
        marks = ("**" if k in line.bold else "*" * line.published for k in range(len(line.cells)))
        return [mark + escaped(cell) + mark for mark, cell in zip(marks, line.cells, strict=True)]

    return grid(cells(Line(block.header)), map(cells, block.lines))


def _captioned(table: ResultsTable, block: Block) -> Block:
    ours = [] if block.kind == "published" else [caption(table)]
    return replace(block, title=f"{table.recipe}: {block.title}", notes=[*ours, *block.notes])


def latex(shown: Iterable[Block]) -> str:
    def cells(line: Line) -> str:
        marked = []
        for column, cell in enumerate(line.cells):
            text = cell.translate(_LATEX)
            text = re.sub(r"(?<![\w-])-(?=\d\.)", "$-$", text) if column else text
            style = "textbf" if column in line.bold else "textit" if line.published else None
            marked.append(f"\\{style}{{{text}}}" if style else text)
        return " & ".join(marked) + r" \\"

    parts = [r"% Needs \usepackage{booktabs,graphicx}"]
    for block in shown:
        if block.kind in ("domains", "params"):  # hundreds of lines fit on no page
            continue
        words = " ".join([f"{block.title}.", *block.notes])
        parts += [
            "",
            r"\begin{table}[htbp]",
            r"\centering",
            f"\\caption{{{words.translate(_LATEX)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"\\begin{{tabular}}{{l{'r' * (len(block.header) - 1)}}}",
            r"\toprule",
            cells(Line(block.header)),
            r"\midrule",
            *map(cells, block.lines),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join(parts) + "\n"


def _csv(table: ResultsTable) -> str:
    rows = [_flat(table, row) for row in table.rows]
    text = io.StringIO()
    header = list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.DictWriter(text, header, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _flat(table: ResultsTable, row: Row) -> dict[str, object]:
    """Users' names come last in a column's name, so that none can start a formula."""
    flat: dict[str, object] = {"id": row.id, "method": row.method, "split": row.split}
    overall = {"worst": row.worst, "uniform": row.uniform, "average": row.average}
    for name, spread in {**overall, "held_out_worst": row.held_out}.items():
        flat |= {f"{name}_mean": spread and spread.mean, f"{name}_std": spread and spread.std}
    flat |= {"certificate": row.certificate, "networks": row.networks, "flops": row.flops}
    flat |= {"prediction_cost": row.prediction_cost, "tuning_flops": row.tuning_flops}
    for name in overall:
        found = (row.adame_less_this or {}).get(name)
        for part in ("mean", "low", "high"):
            flat[f"adame_less_this_{name}_{part}"] = getattr(found, part, None)
    flat |= {"recipe": table.recipe, "smoke": table.smoke, "runs": " ".join(row.runs)}
    flat |= {"data_hash": row.data_hash, "params_hash": row.params_hash, "code_hash": row.code_hash}
    flat |= {"measure": row.measure, "positive": row.positive}
    for name, metric in row.metrics.items():
        flat |= {f"worst_{part}:{name}": value for part, value in vars(metric.worst).items()}
    for name, spread in row.official.items():
        flat |= {f"wilds_mean:{name}": spread.mean, f"wilds_std:{name}": spread.std}
    for name, domain in row.domains.items():
        flat |= {f"n:{name}": domain.n, f"mean:{name}": domain.mean, f"std:{name}": domain.std}
    return {key: safe_cell(v) if isinstance(v, str) else v for key, v in flat.items()}


def submission_files(replicates: Sequence[Evaluated]) -> dict[str, str]:
    """The text of each file, by its path from `results/`. Empty unless the data is from WILDS."""
    files = {}
    for evaluated in replicates:
        official, predictions = evaluated.evaluation.official, evaluated.predictions
        if official is None:
            continue
        classes = np.array(official.classes)
        for method in evaluated.evaluation.methods:
            predicted = classes[predictions.predicted[predictions.index(method)]]
            for split in official.rows:
                name = submission_name(official.dataset, split, evaluated.replicate)
                lines = (f"{label}\n" for label in predicted[predictions.splits == split].tolist())
                files[f"{FOLDER}/{slug(method)}/{official.dataset}/{name}"] = "".join(lines)
    if files and (reason := why_not_submit(replicates[0], len(replicates))):
        files[f"{FOLDER}/DO-NOT-SUBMIT.txt"] = reason + "\n"
    return files


def why_not_submit(evaluated: Evaluated, seeds: int | None = None) -> str | None:
    if evaluated.record.params.get("smoke"):
        return "These submission files are from a smoke run. Set smoke: false for real ones."
    if not (short := short_splits(evaluated)):
        official = evaluated.evaluation.official
        if official and seeds and seeds < (least := find_benchmark(official.dataset).seeds):
            return f"The leaderboard asks for {least} seeds. Set replicates to {[*range(least)]}."
        return None
    split, (ours, theirs) = short.popitem()
    return (
        f"These submission files cover {ours:,} of the {theirs:,} rows of {split}, and the "
        "leaderboard needs all. Unset data.classes, data.domains, data.max_per_domain and "
        "data.skip_unreadable."
    )
