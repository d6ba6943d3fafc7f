"""`adame run`: `dvc repro`, with the params checked first and the right Python."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer
from configobj import ConfigObj, ConfigObjError

from adame.data.sources.locations import locate_existing
from adame.errors import AdameError, InputError
from adame.experiment.audit.bundled import refuse_bundle
from adame.experiment.params.sections import Params, made_relative, parse_params
from adame.experiment.params.yaml_file import (
    parse_settings,
    parse_yaml,
    quoted_for_dvc,
    read_text,
    with_models_from_home,
    with_values,
)
from adame.experiment.project.creating import add_tune, params_text, project_files, settle
from adame.experiment.project.layout import Project, sections, steps
from adame.experiment.reporting.formats import load_table
from adame.provenance.storage import atomic

from ..report import show
from ..running.children import end, guarded
from ..running.progress import Bars, Display
from ..running.terminal import RUN_VARIABLE, SetOption, note, warn
from ..server import dvc_repro, repro_command

INTERRUPTED = 130
VERBOSE_VARIABLE = "ADAME_VERBOSE"
"""Tells the stage that runs a study's projects of --verbose."""
_GRACE_SECONDS = 20


def run(
    settings: SetOption = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Also show DVC's lines and each trained model.")
    ] = False,
) -> None:
    """Update params.yaml, run every stage that is out of date, and print the table.

    In a study, it updates study.yaml and runs every data set.

    Example: adame run --set boost.floor=0.1 --set 'replicates=[0, 1, 2]'
    """
    project = Project.here()
    refuse_bundle(project)
    if project.is_study:
        raise typer.Exit(_run_study(project, settings or [], verbose))
    if code := run_project(project, settings or [], verbose):
        raise typer.Exit(code)
    show(load_table(project.results))


def run_project(project: Project, settings: list[str], verbose: bool) -> int:
    params = _update_params(project, settings)
    _check_pipeline(project, project_files(project.in_study))
    if params.is_tuned:
        add_tune(project)
    settle(project)
    return _repro(project, Display(steps(params.replicates, params.is_tuned), verbose))


def _run_study(root: Project, settings: list[str], verbose: bool) -> int:
    """Its first stage shows each project's progress, so it keeps the terminal."""
    from adame.experiment.study.building import FILES, Builder
    from adame.experiment.study.results import current_table

    from .. import join

    with Bars() as bars:
        Builder(root, bars.show, warn).update(parse_settings(settings))
    _check_pipeline(root, FILES)
    settle(root)
    outcomes = root.output("datasets.json")
    outcomes.unlink(missing_ok=True)
    changes = {"ADAME_PYTHON": sys.executable, **({VERBOSE_VARIABLE: "1"} if verbose else {})}
    process = subprocess.Popen(
        dvc_repro(), env=os.environ | changes, stdout=None if verbose else subprocess.DEVNULL
    )
    interrupted = threading.Event()
    with _outlasting_interrupt(process, interrupted.set), guarded(process):
        process.wait()
    if interrupted.is_set():
        return INTERRUPTED
    if outcomes.exists():
        with suppress(AdameError):  # The last stage has reported it.
            join.show(current_table(root))
    return int(bool(process.returncode))


def _update_params(project: Project, settings: list[str]) -> Params:
    """A setting that is refused leaves the file as it was."""
    before = read_text(project.params_file)
    if not any((project.root / name).exists() for name in ("dvc.yaml", "stage.sh")):
        raise InputError(f"There is no dvc.yaml in {project.root}. Make a project: adame init DIR")
    after = params_text(before, parse_settings(settings))
    moved = made_relative(parse_params(after).data, project.home)
    after = with_values(after, moved.items())
    params = parse_params(after)
    data = params.data
    if data.path and not (data.source == "wilds" and data.mirror):  # a mirror fills the folder
        locate_existing(data.path, project.home)
    lacks_section = not set(sections("report")) <= set(parse_yaml(before))
    dvc_refuses = lacks_section or quoted_for_dvc(before) != before
    if settings or moved or dvc_refuses or with_models_from_home(before) != before:
        with atomic(project.params_file) as scratch:
            scratch.write_bytes(after.encode())
    for key, place in moved.items():
        note(f"{key} is now {place}, since params.yaml goes into git.", "dim")
    return params


def _check_pipeline(project: Project, files: dict[str, str]) -> None:
    """Write the files that are missing. DVC would run what is left of one that is cut short."""
    for name, text in files.items():
        if not (file := project.root / name).exists():
            with atomic(file) as scratch:
                scratch.write_bytes(text.encode())
        needed, held = text.partition("\nmetrics:")[0].strip().encode(), file.read_bytes().strip()
        if name != ".dvc/config" and held != needed and needed.startswith(held):
            raise InputError(f"{name} is cut short. To write it again: `rm {name} && adame run`.")
    try:
        ConfigObj(str(project.repository / ".dvc" / "config"), encoding="utf-8")
    except (ConfigObjError, UnicodeError):  # DVC would give a traceback
        fix = "Restore it from git, or for one with no remote: `rm .dvc/config && adame run`"
        raise InputError(f".dvc/config is damaged. {fix}.") from None


def _repro(project: Project, display: Display) -> int:
    changes = {"ADAME_PYTHON": sys.executable, RUN_VARIABLE: "1", "PYTHONUNBUFFERED": "1"}
    reader, writer = os.pipe()
    process = subprocess.Popen(
        repro_command(),
        cwd=project.root,
        env=os.environ | changes,
        stdout=writer if display.verbose else subprocess.DEVNULL,
        stderr=writer,
    )
    os.close(writer)
    with (
        _outlasting_interrupt(process, lambda: setattr(display, "code", INTERRUPTED)),
        guarded(process),
        display.live,
        os.fdopen(reader, errors="replace", newline="\n") as lines,
    ):
        for line in lines:
            display.hear(line)
        process.wait()
    if not process.returncode:
        note(display.summary(), "dim")
    elif display.code == INTERRUPTED:
        note("Stopped. Finished work is kept, and `adame run` goes on from there.")
    elif display.code is None and not display.began:
        note(
            "If DVC cannot read one of dvc.yaml, dvc.lock, stage.sh, .dvc/config and "
            ".dvc/tmp/rwlock, restore it from git, or delete it and run this again."
        )
    return process.returncode and (display.code or 1)


@contextmanager
def _outlasting_interrupt(
    process: subprocess.Popen[bytes], notice: Callable[[], None]
) -> Iterator[None]:
    """Ctrl-C reaches the stage too, which needs a moment to close its run. `kill` does not."""

    def interrupted(*_: object) -> None:
        notice()
        deadline = threading.Timer(_GRACE_SECONDS, end, [process])
        deadline.daemon = True
        deadline.start()

    handler = signal.signal(signal.SIGINT, interrupted)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
