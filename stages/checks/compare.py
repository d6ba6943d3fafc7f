"""`adame compare`: what differs between two results, and what that did to each domain."""

import json
import logging
from contextlib import suppress
from dataclasses import asdict
from itertools import starmap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from adame.data.names import listing
from adame.errors import InputError
from adame.evaluation import predictions, summary
from adame.evaluation.display import NONE, interval, plus_minus, shortened, title, visible
from adame.experiment.audit import comparing, origins
from adame.experiment.audit.comparing import Contrast, PairedFigure, Side
from adame.experiment.audit.links import PARAMS, SOURCE
from adame.experiment.audit.origins import Archive
from adame.experiment.params.yaml_file import parse_yaml, read_text
from adame.experiment.project.layout import Project, steps
from adame.experiment.project.records import RECORD
from adame.experiment.study import cells
from adame.experiment.tracking.publishing import as_text
from adame.experiment.tracking.store import Store

from ..running.terminal import say, show_table

_KINDS = "A git revision, DVC experiment, MLflow run id, project, exported model or `workspace`."
_MOST_FILES = 10
_ASSESS = "`adame assess` scores two exported models on the same new rows."

_EVALUATED = (summary.FILE, predictions.FILE, SOURCE, PARAMS)


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help=_KINDS)],
    b: Annotated[str, typer.Argument(metavar="[B]", help="The same.")] = "workspace",
    row: Annotated[
        str | None,
        typer.Option("--row", metavar="ROW", help="A table row or a method. Default: adame."),
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Show how the code differs.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show which data, params and code differ, and each domain's change with a paired interval.

    In a study, a side may be a cell such as heart/erm/test, and ROW starts with a data set.

    Example: adame compare HEAD workspace
    """
    with TemporaryDirectory() as scratch:
        project = Project.here()
        if project.is_study:
            archive, sides, row = cells.compared(
                project, (a, b), row, Path(scratch), fetch_revision
            )
        else:
            archive = Archive(Store(project), Path(scratch))
            sides = [origins.compared(archive, name, fetch_revision) for name in (a, b)]
        first, second = sides
        found = comparing.compare(archive, first, second, row)
        lines = list(comparing.code_diff(archive, first, second, found.code)) if diff else []
    if as_json:
        typer.echo(json.dumps({"format": 1, **asdict(found), "diff": lines}, indent=2))
        return
    _show_causes(found)
    say("")
    _show_held_out(found)
    _show_errors(found)
    for line in ["", *lines] if lines else []:
        say(line, {"+": "green", "-": "red"}.get(line[:1], ""))


def _show_causes(found: Contrast) -> None:
    def data(side: Side) -> str:
        return f"{side.data['name']} ({side.data['examples']:,} examples, {side.data_hash[:12]})"

    def changes(pairs: dict[str, tuple[object, object]]) -> list[str]:
        return [f"{key}: {as_text(old)} → {as_text(new)}" for key, (old, new) in pairs.items()]

    a, b = found.a, found.b
    for letter, side in (("A", a), ("B", b)):
        say(f"{letter}: {side.method} in {side.name}", "bold")
    say("")
    causes = {
        "Data": [] if a.data_hash == b.data_hash else [f"{data(a)} → {data(b)}"],
        "Params": changes(found.params),
        "Code": [listing(found.code, _MOST_FILES)] if found.code else [],
        "Machine": changes(found.environment),
    }
    for cause, lines in causes.items():
        for index, line in enumerate(lines or ["the same"]):
            say(f"{'' if index else cause:<8} {line}")


def _show_held_out(found: Contrast) -> None:
    a, b = found.a, found.b
    if not found.same_held_out_rows:
        say("The held-out figures are of different training rows, so they cannot be compared.")
        return
    measures = list(dict.fromkeys(title(side.measure) for side in (a, b)))
    say(
        f"Worst domain on held-out training rows: {_figure(a.held_out)} in A, "
        f"{_figure(b.held_out)} in B ({' and '.join(measures)}).",
        "bold",
    )
    advice = "Choose by that." if len(measures) == 1 else "These two cannot be compared."
    if a.refitted != b.refitted and a.held_out and b.held_out:
        advice = "Only one of them is from a fit without each fold, so they cannot be compared."
    say(f"{advice} Choosing by the errors on {found.split} would spoil them as estimates.")


def _show_errors(found: Contrast) -> None:
    def line(name: str, change: PairedFigure) -> list[str]:
        gap, verdict = change.b_less_a, ""
        if gap and not gap.low <= 0 <= gap.high:
            verdict = "B is lower" if gap.high < 0 else "B is higher"
        shown = [_figure(change.a), _figure(change.b), interval(gap) if gap else NONE, verdict]
        return [shortened(visible(name), 28), *shown]

    if not found.shared_rows:
        say(f"The two share no row of {found.split}, so no figures are shown. {_ASSESS}", "yellow")
        return
    others = {
        f"worst {title(name, found.b.positive)}": change for name, change in found.metrics.items()
    }
    gap = f"difference, B - A [{found.level:.0%}, paired]"
    parts = (starmap(line, part.items()) for part in (found.overall, found.domains, others))
    show_table([f"{title(found.measure)} on {found.split}", "A", "B", gap, ""], *parts)
    if found.only_a or found.only_b:
        say(
            f"These figures are of the {found.shared_rows:,} rows that both have. "
            f"A has {found.only_a:,} more, and B {found.only_b:,}. {_ASSESS}",
            "yellow",
        )


def _figure(error: float | None) -> str:
    return NONE if error is None else plus_minus(error)


def fetch_revision(project: Project, revision: str, folder: Path) -> Project | None:
    """Copy what git, DVC's cache and its remote have of it. None if there is no such revision."""
    from dvc.config import ConfigError
    from dvc.exceptions import DvcException
    from dvc.repo import Repo
    from dvc.scm import Git, resolve_rev

    logging.disable(logging.ERROR)
    try:
        with Repo(str(project.root)) as repo:
            if not isinstance(repo.scm, Git):
                return None
            commit = resolve_rev(repo.scm, revision)
        top = (folder / commit).resolve()
        copy = Project.at(top / project.home.relative_to(project.repository))
        with suppress(DvcException), Repo(str(project.root), rev=commit) as repo:
            _copy(repo, top, copy.params_file)
            for step in steps(_replicates(copy)):
                for name in (RECORD, *(_EVALUATED if step.stage == "evaluate" else ())):
                    _copy(repo, top, step.folder(copy) / name)
    except ConfigError as error:
        fix = "Restore it from git, or delete it and run `adame run`."
        raise InputError(f".dvc/config is damaged ({error}). {fix}") from None
    except (DvcException, ValueError):
        return None
    finally:
        logging.disable(logging.NOTSET)
    return copy


def _copy(repo: Any, top: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # Each kind of remote has errors of its own, and the store may have the file.
    with suppress(Exception):
        target.write_bytes(repo.dvcfs.cat_file(f"/{target.relative_to(top).as_posix()}"))


def _replicates(copy: Project) -> list[int]:
    """Read loosely, since an old revision may hold keys that are now refused."""
    try:
        return [int(seed) for seed in parse_yaml(read_text(copy.params_file))["replicates"]]
    except (InputError, LookupError, TypeError, ValueError):
        return []
