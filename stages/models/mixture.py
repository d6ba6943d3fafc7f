"""`adame mixture`: which sources some unlabelled inputs come from, and the error to expect."""

from dataclasses import asdict
from json import dumps
from typing import TYPE_CHECKING, Annotated

import typer

from ..running.terminal import err, out, printable, say, warn
from .predict import BatchOption, DeviceOption, InputArgument, ModelArgument, TrustOption

if TYPE_CHECKING:
    from adame.exported.mixture import Mixture


def mixture(
    model: ModelArgument,
    inputs: InputArgument,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    device: DeviceOption = "auto",
    batch: BatchOption = None,
    trust_code: TrustOption = False,
) -> None:
    """Estimate which mixture of the sources some inputs are, and the error to expect on them.

    It warns when they look like none of the sources.

    Example: adame mixture model patients.csv
    """
    from adame.exported.model import load

    with err().status("Reading the inputs"):
        loaded = load(model, device=device, batch=batch, trust_code=trust_code)
        loaded.warn = warn
        found = loaded.mixture(inputs)
    if json:
        typer.echo(dumps({"format": 1, **asdict(found)}, indent=2))
    else:
        _show(found)
    for warning in found.warnings:
        warn(warning)


def _show(found: "Mixture") -> None:
    from rich.box import SIMPLE
    from rich.table import Table
    from rich.text import Text

    from adame.evaluation.display import upper_limit

    def figure(value: float | None) -> str:
        return "unknown" if value is None else f"{value:.3f}"

    table = Table(box=SIMPLE)
    table.add_column("source", overflow="fold")
    for title in ("share", "error", "upper limit"):
        table.add_column(title, justify="right")
    for source in found.sources:
        figures = figure(source.share), figure(source.error), upper_limit(source.limit)
        table.add_row(Text(printable(source.name)), *figures)
    out().print(table)
    doubt = "If they were a mixture of the sources, expected" if found.unfamiliar else "Expected"
    say(
        f"{found.inputs:,} inputs. {doubt} error: {figure(found.error)}. "
        f"Upper limit at these shares: {upper_limit(found.limit)}."
    )
