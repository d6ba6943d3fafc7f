"""The pages: a project's report and a study's, which are for sharing, and users' own mistakes.

Each is one file that asks for nothing else, so it works offline and as an attachment.
"""

import base64
import hashlib
import json
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from adame.data.inputs import Features, Inputs
from adame.evaluation import display as text
from adame.evaluation.bins import without_group_column
from adame.evaluation.predictions import HELD_OUT
from adame.evaluation.report.blocks import Block, blocks, caption
from adame.evaluation.report.measured import InMemory, Measured
from adame.evaluation.report.panels import (
    MOST_COLUMNS,
    Confusion,
    Residuals,
    confident_mistakes,
    leading_columns,
)
from adame.evaluation.report.plots import power
from adame.evaluation.report.table import ResultsTable
from adame.evaluation.slices import Slice, domain_columns, weak_slices

FILE = "report.html"

_TEMPLATES = Path(__file__).with_name("templates")
_MOST_PANELS = 60
_OUTSIDE = re.compile(r"(?:[/~\\]|\.\.[/\\]|[A-Za-z]:[/\\]).*?([^/\\]*)[/\\]*", re.DOTALL)
_ADDRESSES = ("data.mirror",)  # one may hold a token, and none decides a figure


def render_page(
    table: ResultsTable,
    replicates: Sequence[Measured],
    data: Mapping[str, Any],
    plots: Mapping[str, bytes],
    run_id: Callable[[str], str] = lambda recorded: recorded,
    slices: Sequence[Slice] | None = None,
) -> str:
    """Tables cover all replicates. What looks into one model uses the first.

    `data` is what `adame inspect --json` gives, and a `name`. The page is committed and logged, so
    it is never given the inputs. A table of held-out examples alone gives a notebook's short form.
    """
    first, in_project = replicates[0], not isinstance(replicates[0].record, InMemory)
    row = table.shipped
    major, classes = table.major_domains(row), first.evaluation.class_names
    outcomes, on_split = first.outcomes(row.method), first.predictions.splits == row.split
    rows = {
        d: on_split & (outcomes.domains == outcomes.domain_names.index(d))
        for d in major[:_MOST_PANELS]
    }
    script, costs = (_TEMPLATES / "report.js").read_text(encoding="utf-8"), outcomes.costs
    panel = Residuals if outcomes.task.is_regression else Confusion
    page = templates().get_template("notebook.html" if row.split == HELD_OUT else "report.html")
    return page.render(
        data=data,
        classes=classes,
        costly=[] if costs is None else np.argwhere(costs != 1 - np.eye(len(costs))).tolist(),
        table=table,
        caption=caption(table),
        blocks=blocks(table),
        subject=row,
        tested=row.split != HELD_OUT,
        where="held-out rows" if row.split == HELD_OUT else row.split,
        replicates=replicates,
        first=first,
        plots={Path(name).stem: base64.b64encode(png).decode() for name, png in plots.items()},
        major=major,
        panels={d: panel.of(outcomes.take(rows[d])) for d in rows},
        importance=leading_columns((measured.evaluation for measured in replicates), row.method),
        slices=slices,
        serving=domain_columns(slices or (), [_domain_title(first)]),
        covered=text.covered(row.measure),
        measure=text.title(row.measure),
        power=power(row.measure),
        in_project=in_project,
        run_id=run_id,
        params=_public_params(first.record.params),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )


def slices_of(
    table: ResultsTable, replicates: Sequence[Measured], inputs: Inputs | None
) -> list[Slice] | None:
    """The first replicate's, by the columns and the domain. None if the inputs are no table."""
    if not isinstance(inputs, Features):
        return None
    first = replicates[0]
    row = table.shipped
    on_split = first.predictions.splits == row.split
    outcomes = first.outcomes(row.method).take(on_split)
    frame = without_group_column(inputs).iloc[first.predictions.rows[on_split]]
    if (title := _domain_title(first)) not in frame:
        frame = frame.assign(**{title: np.array(outcomes.domain_names, object)[outcomes.domains]})
    losses = outcomes.losses(outcomes.task.measures[0])
    return weak_slices(frame, losses, outcomes.groups, outcomes.task.power)


def render_mistakes(
    table: ResultsTable, replicates: Sequence[Measured], title: str, inputs: Inputs
) -> str:
    """The examples that the first replicate got most wrong in its worst domain."""
    first = replicates[0]
    row = table.shipped
    domain, outcomes = table.major_domains(row)[0], first.outcomes(row.method)
    chosen = first.predictions.splits == row.split
    chosen &= outcomes.domains == outcomes.domain_names.index(domain)
    page = templates().get_template("mistakes.html")
    return page.render(
        title=title,
        smoke=table.smoke,
        subject=row,
        run=row.runs[0],
        first=first,
        several=len(replicates) > 1,
        domain=domain,
        classes=outcomes.class_names,
        mistakes=confident_mistakes(outcomes.take(chosen), first.predictions.rows[chosen], inputs),
        most_columns=MOST_COLUMNS,
    )


def render_study(
    joined: Sequence[Block],
    each: Sequence[Block],
    links: Mapping[str, str],
    failed: Sequence[str],
    reference: str,
) -> str:
    """`joined` spans the data sets, `each` has their own blocks, and `links` their reports."""
    page, subject = templates().get_template("study.html"), {"id": reference}
    return page.render(joined=joined, each=each, links=links, failed=failed, subject=subject)


def _domain_title(first: Measured) -> str:
    columns = first.record.params.get("data.domain") or "domain"
    return columns if isinstance(columns, str) else " / ".join(columns)


def _public_params(params: Mapping[str, Any]) -> dict[str, str]:
    """The params that are set, with nothing that says where this machine keeps its files."""
    shown = {k: _without_folders(v) for k, v in params.items() if k not in _ADDRESSES}
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in shown.items()
        if value is not None
    }


def _without_folders(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_folders(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_without_folders, value))
    return (
        f"…/{path[1]}" if isinstance(value, str) and (path := _OUTSIDE.fullmatch(value)) else value
    )


@cache
def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=_visible,
    )
    environment.filters.update(
        capital=text.capital,
        commas="{:,}".format,
        count=lambda number, noun: f"{number:,} {noun}{'s' * (number != 1)}",
        figure=text.plus_minus,
        percent=lambda share: f"{share:.0%}" if 0.01 <= share <= 0.99 else f"{share:.2%}",
        rough=lambda value, digits=4: f"{float(f'{value:.{digits}g}'):,g}",
        title=text.title,
        limit=text.upper_limit,
        quote=shlex.quote,
        short=lambda name, most: text.shortened(text.visible(name), most),
        spread=lambda spread: text.plus_minus(spread.mean, spread.std),
    )
    style = Markup((_TEMPLATES / "report.css").read_text(encoding="utf-8"))
    environment.globals.update(SMOKE=text.SMOKE, style=style)
    return environment


def _visible(value: object) -> object:
    ours = isinstance(value, Markup) or not isinstance(value, str)
    return value if ours else text.visible(str(value))
