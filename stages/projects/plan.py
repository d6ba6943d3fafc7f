"""`adame plan`: what a run will train, and the time, memory and disk that it needs."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..running.terminal import out, printable, say
from .run import SetOption

if TYPE_CHECKING:
    from rich.table import Table

    from adame.experiment.planning.estimate import Plan, PlannedJob


def plan(
    settings: SetOption = None,
    timing: Annotated[bool, typer.Option(help="Time a few steps of each learner.")] = True,
    json: Annotated[bool, typer.Option("--json", help="Print every job, as JSON.")] = False,
) -> None:
    """List the jobs of a run from scratch, and estimate its time, memory and disk.

    It changes neither params.yaml nor any output. Example: adame plan --set split.folds=5
    """
    from dataclasses import asdict
    from json import dumps

    from adame.experiment.params.sections import parse_params
    from adame.experiment.params.yaml_file import parse_settings, read_text, with_values
    from adame.experiment.planning.estimate import make_plan
    from adame.experiment.project.paths import Project

    from ..running.progress import bars

    project = Project.here()
    text = with_values(read_text(project.params_file), parse_settings(settings or ()))
    with bars() as shown:
        found = make_plan(project, parse_params(text), shown.update, timing)
    if json:
        typer.echo(dumps({"format": 1, **asdict(found)}, indent=2))
    else:
        _show(found)


def _show(found: "Plan") -> None:
    from adame.experiment.planning.costs import gigabytes

    certain, every = sum(not job.optional for job in found.jobs), len(found.jobs)
    models = f"{certain:,}" if certain == every else f"{certain:,} to {every:,}"
    name = found.recipe + (" (smoke)" if found.smoke else "")
    say(f"{name}: {found.examples:,} examples, {models} models per replicate", "bold")
    if found.stand_in:
        say("The data is not downloaded yet, so this plan uses made-up rows of about its size.")
    out().print(_table(found))
    if certain < every:
        say("* Trained only if earlier results call for it.")
    if (needs := found.needs) is None:
        return
    whole = "one replicate" if found.replicates == 1 else f"{found.replicates} replicates"
    say(f"Time:   about {_duration(needs.seconds)} for {whole} on {needs.device}")
    parts = {"jobs marked *": needs.optional_seconds, "preparing the inputs": needs.input_seconds}
    for what, seconds in parts.items():
        if seconds > needs.seconds / 20:
            say(f"        {_duration(seconds)} of that for {what}")
    on_gpu = f", and {gigabytes(needs.gpu_memory)} on the GPU" if needs.gpu_memory else ""
    say(f"Memory: about {gigabytes(needs.memory)}{on_gpu}")
    data = f", besides {gigabytes(needs.download)} of data (twice that while it unpacks)"
    say(f"Disk:   about {gigabytes(needs.disk)}{data if needs.download else ''}")
    for warning in needs.warnings:
        say(f"Warning: {warning}", "yellow")


def _table(found: "Plan") -> "Table":
    """A line per member. Rows and steps are those of its first model."""
    from rich.box import SIMPLE
    from rich.table import Table
    from rich.text import Text

    members: dict[tuple[str, str], list[PlannedJob]] = {}
    for job in found.jobs:
        name = job.name.rpartition(", fold ")[0] or job.name
        members.setdefault((job.stage, name + "*" * job.optional), []).append(job)
    table = Table("stage", box=SIMPLE)
    table.add_column("member", overflow="fold")
    for title in ("models", "rows each", "steps each", *(["time"] if found.needs else [])):
        table.add_column(title, justify="right")
    for (stage, name), jobs in members.items():
        sizes = [f"{n:,}" if n else "" for n in (len(jobs), jobs[0].rows, jobs[0].steps)]
        time = [_duration(sum(job.seconds or 0 for job in jobs))] if found.needs else []
        table.add_row(stage, Text(printable(name)), *sizes, *time)
    return table


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            count = seconds / length
            return f"{count:,.{int(count < 10)}f} {unit}"
    return f"{seconds:.{int(seconds < 10)}f} s"
