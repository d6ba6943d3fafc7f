"""`adame export`: one row's model, as a folder that stands alone."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from adame.errors import InputError
from adame.evaluation.display import SMOKE, plus_minus, title, upper_limit, visible
from adame.experiment.exporting import Chosen, choose, log_model, model_of
from adame.experiment.params.sections import read_params
from adame.experiment.project.layout import Project, check_kept
from adame.experiment.tracking.registry import check_name
from adame.experiment.tracking.store import Store, StoreError
from adame.model.card import refit_note
from adame.model.destination import reserved
from adame.model.folder import CARD, NEW_CARD, ONNX
from adame.model.writing import Exported, export_model

from ..running.terminal import err, say, warn


def export(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new folder, or an earlier export to replace.")
    ],
    row: Annotated[
        str | None,
        typer.Option(
            "--row", metavar="ROW", help="A row, a method or `recommended`. Default: adame."
        ),
    ] = None,
    replicate: Annotated[
        int | None, typer.Option(metavar="SEED", help="Whose model. Default: the first.")
    ] = None,
    log: Annotated[bool, typer.Option(help="Log the model to MLflow too.")] = True,
    register: Annotated[
        str | None, typer.Option(metavar="NAME", help="Add it to MLflow's registry as NAME.")
    ] = None,
    onnx: Annotated[bool, typer.Option("--onnx", help="Also write DIR/model.onnx.")] = False,
    refit: Annotated[
        bool, typer.Option(help="With data.time, fit again on all rows, the test rows included.")
    ] = True,
) -> None:
    """Write a model with its preprocessing and card, for use without the project.

    Example: adame export model --row recommended --register heart
    """
    if register is not None and not log:
        raise InputError("Only a logged model can be registered. Leave out --no-log.")
    if register is not None:
        check_name(register, "--register")

    folder = folder.expanduser()
    check_kept(folder)
    project = Project.here()
    store = Store(project) if log else None
    chosen = choose(project, read_params(project.params_file), row, replicate)
    # The folder stays reserved until it is logged, or another export could take its place.
    with reserved(folder) as destination:
        refit &= chosen.outputs.partition.by_time
        with err().status("Fitting on all rows, and exporting" if refit else "Exporting"):
            predictor, summary = model_of(chosen, warn, refit)
            onnx_inputs = chosen.outputs.inputs if onnx else None
            exported = export_model(destination, predictor, summary, onnx_inputs, warn)
        _show(chosen, exported, folder)
        if store is not None:
            _log(store, chosen, exported.manifest, folder, register)
    if exported.onnx_error:
        raise exported.onnx_error


def _show(chosen: Chosen, exported: Exported, folder: Path) -> None:
    figures, card = chosen.figures, NEW_CARD if (folder / NEW_CARD).exists() else CARD
    say(f"Exported {chosen.row} to {folder}. Its card is {folder / card}.")
    lead = f"{title(figures.measure)} {plus_minus(figures.lead)}"
    say(f"Worst-domain {lead}; certificate {upper_limit(figures.certificate)}.")
    if refit := exported.manifest["provenance"].get("refit"):
        say(refit_note(refit))
    if chosen.warning:
        warn(visible(chosen.warning))
    if chosen.params.smoke:
        warn(f"{SMOKE}.")
    if (gap := exported.onnx_gap) is not None:
        say(f"Wrote {folder / ONNX}. On a sample of rows, it is within {gap:.1g} of `predict`.")
    serve = f"mlflow models serve -m {shlex.quote(str(folder))} --env-manager local --port 5001"
    say(f"To serve it: MLFLOW_DISABLE_TELEMETRY=true {serve}")


def _log(store: Store, chosen: Chosen, manifest: Any, folder: Path, register: str | None) -> None:
    try:
        uri, version = log_model(store, chosen, manifest, folder, register)
    except StoreError as error:
        if register:
            raise
        warn(f"{error} The folder is whole; export again to log it.")
        return
    say(f"Logged to MLflow as {uri}")
    if version:
        say(f"Registered as models:/{version}")
