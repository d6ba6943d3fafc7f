"""`adame mixture`: which domains some unlabelled inputs come from, and the error to expect."""

from dataclasses import asdict
from json import dumps
from typing import Annotated

import typer

from adame.evaluation.display import upper_limit
from adame.experiment.project.ignoring import ignore_in_project
from adame.model.loading import load
from adame.model.mixture import Mixture

from ..running.terminal import err, say, show_table, warn
from .predict import BatchOption, DeviceOption, InputArgument, ModelArgument, TrustOption


def mixture(
    model: ModelArgument,
    inputs: InputArgument,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    device: DeviceOption = "auto",
    batch: BatchOption = None,
    trust_code: TrustOption = False,
) -> None:
    """Estimate which mixture of the domains some inputs are, and the error to expect on them.

    It also names the columns that have changed since training.

    Example: adame mixture model patients.csv
    """
    with err().status("Reading the inputs"):
        loaded = load(model, device=device, batch=batch, trust_code=trust_code)
        loaded.warn = warn
        found = loaded.mixture(inputs)
    ignore_in_project([inputs], warn)
    if json:
        typer.echo(dumps({"format": 1, **asdict(found)}, indent=2))
    else:
        _show(found, "error" if loaded.class_names else "RMSE")
    for warning in found.warnings:
        warn(warning)


def _show(found: Mixture, measure: str) -> None:
    def figure(value: float | None) -> str:
        return "unknown" if value is None else f"{value:.3f}"

    rows = [(s.name, figure(s.share), figure(s.error), upper_limit(s.limit)) for s in found.sources]
    show_table(["domain", "share", measure, "upper limit"], rows)
    doubt = "If they were a mixture of the domains, expected" if found.unfamiliar else "Expected"
    say(
        f"{found.inputs:,} inputs. {doubt} {measure}: {figure(found.error)}. "
        f"Upper limit at these shares: {upper_limit(found.limit)}."
    )
