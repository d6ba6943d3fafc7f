"""`report.html`: one file that asks for nothing else, so it works offline and as an attachment."""

import base64
import hashlib
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from adame.data.inputs import Inputs
from adame.evaluation import display as text
from adame.evaluation.report.blocks import blocks, caption
from adame.evaluation.report.lineage import links, public_params
from adame.evaluation.report.measured import Measured
from adame.evaluation.report.mistakes import confident_mistakes
from adame.evaluation.report.table import Table

FILE = "report.html"

_TEMPLATES = Path(__file__).with_name("templates")


def render_page(
    table: Table,
    replicates: Sequence[Measured],
    inputs: Inputs,
    plots: Mapping[str, bytes],
    run_id: Callable[[str], str] = lambda recorded: recorded,
) -> str:
    """Tables cover all replicates. What looks into one model uses the first."""
    first, featured = replicates[0], table.featured(table.splits[-1])
    others = [row for row in table.on(featured.split) if row is not featured]
    major = table.major_domains(featured)
    script = (_TEMPLATES / "mixture.js").read_text(encoding="utf-8")
    page = _environment().get_template("report.html")
    return page.render(
        table=table,
        caption=caption(table),
        blocks=blocks(table),
        rows={row.id: row for row in table.rows},
        featured=featured,
        rival=min(others, key=lambda row: row.lead.worst.mean, default=None),
        replicates=replicates,
        first=first,
        own=first.evaluation.methods[featured.method],
        plots={Path(name).stem: base64.b64encode(png).decode() for name, png in plots.items()},
        major=major,
        mistakes=confident_mistakes(first, inputs, featured.method, featured.split, major[0]),
        covered=text.covered(featured.measure),
        measure=text.title(featured.measure),
        links=links(replicates, run_id),
        params=public_params(first.record.params),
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
