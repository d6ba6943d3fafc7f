"""`report.html`: one file that asks for nothing else, so it works offline and as an attachment."""

import base64
import hashlib
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from adame.data.inputs import Inputs
from adame.evaluation import display as text
from adame.experiment.reporting import charts
from adame.experiment.reporting.blocks import blocks, caption
from adame.experiment.reporting.lineage import links, public_params
from adame.experiment.reporting.mistakes import confident_mistakes
from adame.experiment.reporting.replicates import Evaluated, featured_method
from adame.experiment.reporting.table import Table

FILE = "report.html"

_TEMPLATES = Path(__file__).with_name("templates")
_MOST_SLIDERS = 12


def render_page(
    table: Table,
    replicates: Sequence[Evaluated],
    inputs: Inputs,
    run_id: Callable[[str], str] = lambda recorded: recorded,
) -> str:
    """Tables cover all replicates. What looks into one model uses the first."""
    first, split = replicates[0], table.splits[-1]
    evaluation = first.evaluation
    method = featured_method(evaluation)
    rows = {row.id: row for row in table.rows}
    featured = rows[f"{method}/{split}"]
    others = [row for row in table.on(split) if row is not featured]
    major = charts.major_domains(table, featured)
    hardest = max(major, key=lambda name: featured.lead.domains[name].mean)
    script = (_TEMPLATES / "mixture.js").read_text(encoding="utf-8")
    page = _environment().get_template("report.html")
    return page.render(
        table=table,
        caption=caption(table),
        blocks=blocks(table),
        rows=rows,
        featured=featured,
        rival=min(others, key=lambda row: row.lead.worst.mean, default=None),
        replicates=replicates,
        first=first,
        own=evaluation.methods[method],
        dots=[charts.error_by_domain(table, name) for name in table.splits[::-1]],
        mixtures=charts.error_by_mixture(table, split, method),
        sliders=major if 1 < len(major) <= _MOST_SLIDERS else [],
        rounds=charts.objective_by_round(replicates),
        alpha=charts.alpha(evaluation, method),
        gate=charts.gate_by_domain(evaluation, method, split),
        mistakes=confident_mistakes(first, inputs, method, split, hardest),
        hardest=hardest,
        measure=text.title(featured.measure),
        links=links(replicates, run_id),
        params=public_params(first.record),
        style=Markup((_TEMPLATES / "report.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )


def _environment() -> Environment:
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
        verdict=text.verdict,
        limit=text.upper_limit,
        quote=shlex.quote,
        short=lambda name, most: text.shortened(text.visible(name), most),
        spread=lambda one: text.plus_minus(one.mean, one.std),
    )
    environment.globals["SMOKE"] = text.SMOKE
    return environment


def _visible(value: object) -> object:
    ours = isinstance(value, Markup) or not isinstance(value, str)
    return value if ours else text.visible(str(value))
