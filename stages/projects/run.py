"""`adame run`: `dvc repro`, with the params checked first and the right Python."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from adame.data.sources.locations import locate_existing
from adame.errors import InputError
from adame.experiment.params.sections import parse_params
from adame.experiment.params.yaml_file import parse_settings, parse_yaml, read_text
from adame.experiment.project.creating import settle
from adame.experiment.project.paths import Project
from adame.experiment.project.pipeline import sections
from adame.experiment.project.scaffold import params_text
from adame.experiment.reporting.formats import load_table
from adame.storage import atomic

from ..report import show
from ..running.terminal import STATUS_FILE, SetOption


def run(settings: SetOption = None) -> None:
    """Update params.yaml, run every stage that is out of date, and print the table.

    Example: adame run --set boost.floor=0.1 --set 'replicates=[0, 1, 2]'
    """
    project = Project.here()
    _update_params(project, settings or [])
    settle(project)
    if code := _repro(project):
        raise typer.Exit(code)
    show(load_table(project.results))


def _update_params(project: Project, settings: list[str]) -> None:
    """A setting that is refused leaves the file as it was."""
    before = read_text(project.params_file)
    if not (project.root / "dvc.yaml").exists():
        raise InputError(f"There is no dvc.yaml in {project.root}. Make a project: adame init DIR")
    after = params_text(before, parse_settings(settings))
    data = parse_params(after).data
    if data.path and not (data.source == "wilds" and data.mirror):  # a mirror fills the folder
        locate_existing(data.path, project.home)
    # DVC refuses a file that lacks one of a stage's sections.
    if settings or not set(sections("report")) <= set(parse_yaml(before)):
        with atomic(project.params_file) as scratch:
            scratch.write_bytes(after.encode())


def _repro(project: Project) -> int:
    with TemporaryDirectory() as folder:
        status = Path(folder) / "status"
        environment = {**os.environ, "ADAME_PYTHON": sys.executable, STATUS_FILE: str(status)}
        command = [sys.executable, "-P", "-m", "dvc", "repro"]
        with subprocess.Popen(command, cwd=project.root, env=environment, stdout=2) as process:
            # Ctrl-C reaches the stage too, which needs a moment to close its run.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            try:
                code = process.wait()
            finally:
                signal.signal(signal.SIGINT, handler)
        return int(status.read_text()) if status.exists() else int(code != 0)
