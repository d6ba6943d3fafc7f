"""`adame plan`: what a run will train, and the time, memory and disk that it needs."""

from itertools import groupby
from json import dumps
from typing import Annotated, Any

import typer
from rich.filesize import decimal

from adame.data.sources.registry import load_source
from adame.data.sources.wilds.catalog import find_folder
from adame.experiment.params.sections import parse_params
from adame.experiment.params.yaml_file import parse_settings, read_text, with_values
from adame.experiment.planning.forecast import Forecast, stand_in
from adame.experiment.project.layout import TUNE, Project

from ..running.progress import Bars
from ..running.terminal import SetOption, duration, say, show_table


def plan(
    settings: SetOption = None,
    timing: Annotated[bool, typer.Option(help="Time a few steps of each learner.")] = True,
    json: Annotated[bool, typer.Option("--json", help="Print every job, as JSON.")] = False,
) -> None:
    """List the jobs of a run from scratch, and estimate its time, memory and disk.

    It changes neither params.yaml nor any output. Example: adame plan --set split.folds=5
    """
    project, changes = Project.here(), parse_settings(settings or ())
    params = parse_params(with_values(read_text(project.params_file), changes))
    data, home, download = params.data, project.home, 0
    with Bars() as bars:
        if data.source == "wilds" and not find_folder(data, home).exists():
            examples, download = stand_in(params)
        else:
            examples = load_source(data, home, params.smoke, bars.show, project.file_hashes)
        forecast = Forecast(examples, params)
        needs = forecast.needs(home, bars.show) | {"download": download} if timing else None
    jobs = [forecast.listed(planned) for planned in forecast.jobs.values()]
    replicates, rows = len(params.replicates), len(examples)
    if json:
        about = {"format": 1, "recipe": params.recipe, "smoke": params.smoke}
        sizes = {"replicates": replicates, "examples": rows, "stand_in": download > 0}
        return typer.echo(dumps({**about, **sizes, "jobs": jobs, "needs": needs}, indent=2))
    certain = sum(not job["optional"] for job in jobs)
    models = f"{certain:,}" + f" to {len(jobs):,}" * (certain < len(jobs))
    name = params.recipe + " (smoke)" * params.smoke
    say(f"{name}: {rows:,} examples, {models} models per replicate", "bold")
    if download:
        say("The data is not downloaded yet, so this plan uses made-up rows of about its size.")
    _show_members(jobs, timing)
    if needs:
        _show_needs(needs, "one replicate" if replicates == 1 else f"{replicates} replicates")


def _member(job: dict[str, Any]) -> str:
    return "all trials" if job["stage"] == TUNE else str(job["name"].rsplit(", fold ", 1)[0])


def _show_members(jobs: list[dict[str, Any]], timed: bool) -> None:
    """A line per member. Rows and steps are those of its first model."""
    rows = []
    for name, alike in groupby(jobs, _member):
        first, *_ = models = list(alike)
        sizes = [f"{n:,}" if n else "" for n in (len(models), first["rows"], first["steps"])]
        time = [duration(sum(job["seconds"] for job in models))] if timed else []
        optional = all(job["optional"] for job in models)
        rows.append([first["stage"], name + "*" * optional, *sizes, *time])
    headings = "stage", "member", "models", "rows each", "steps each", *["time"] * timed
    show_table(headings, rows, names=2)
    if any(job["optional"] for job in jobs):
        say("* Trained only if earlier results call for it.")


def _show_needs(needs: dict[str, Any], whole: str) -> None:
    say(f"Time:   about {duration(needs['seconds'])} for {whole} on {needs['device']}")
    for key, what in ("optional", "jobs marked *"), ("input", "preparing the inputs"):
        if (seconds := needs[f"{key}_seconds"]) > needs["seconds"] / 20:
            say(f"        {duration(seconds)} of that for {what}")
    on_gpu = f", and {decimal(needs['gpu_memory'])} on the GPU" if needs["gpu_memory"] else ""
    say(f"Memory: about {decimal(needs['memory'])}{on_gpu}")
    data = f", besides {decimal(needs['download'])} of data (twice that while it unpacks)"
    say(f"Disk:   about {decimal(needs['disk'])}{data if needs['download'] else ''}")
    for warning in needs["warnings"]:
        say(f"Warning: {warning}", "yellow")
