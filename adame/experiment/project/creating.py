"""Writes a new project's folder, and keeps this machine's part of it in order."""

import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

from adame.errors import InputError
from adame.experiment.project.ignoring import add_lines, ignore_data
from adame.experiment.project.paths import Project
from adame.experiment.project.scaffold import IGNORE_FILES, project_files

_NO_GIT = (
    "# Written by adame, since this folder is in no git repository.\n[core]\n    no_scm = true\n"
)


def check_free(folder: Path) -> None:
    """Refuse a folder in which a project would replace something."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a new folder for the project.")
    for name in ("params.yaml", "dvc.yaml", "stage.sh", "outputs", "results"):
        if (folder / name).exists():
            raise InputError(
                f"{folder} already holds {name}, which a project would replace. Name a new folder. "
                "To change a project's params, use: adame run --set KEY=VALUE"
            )


def create_project(
    folder: Path,
    params_text: str,
    data: Iterable[Path] = (),
    warn: Callable[[str], None] = warnings.warn,
) -> Project:
    """In a new repository, the files are also committed, which `dvc exp run` needs.

    `data` says where its data lies, which git is to ignore.
    """
    check_free(folder)
    files = {**project_files(), "params.yaml": params_text}
    if (folder / ".dvc" / "config").exists():
        del files[".dvc/config"]
    (folder / ".dvc").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    for name, lines in IGNORE_FILES.items():
        add_lines(folder / name, lines)
    ignore_data(folder, data, warn)
    if shutil.which("git") and not (folder / ".git").exists():
        _first_commit(folder, [*files, *IGNORE_FILES])
    project = Project.at(folder)
    settle(project)
    return project


def settle(project: Project) -> None:
    """Tell `stage.sh` which Python to use, and DVC whether there is git."""
    project.state.mkdir(exist_ok=True)
    (project.state / "python").write_bytes(Path(sys.executable).as_posix().encode())
    local = project.root / ".dvc" / "config.local"
    text = local.read_text(encoding="utf-8") if local.exists() else ""
    if any((folder / ".git").exists() for folder in (project.root, *project.root.parents)):
        if _NO_GIT in text:
            local.write_text(text.replace(_NO_GIT, ""), encoding="utf-8")
    elif "no_scm" not in text and local.parent.is_dir():
        merged = text.replace("[core]\n", _NO_GIT) if "[core]\n" in text else _NO_GIT + text
        local.write_text(merged, encoding="utf-8")


def _first_commit(folder: Path, names: list[str]) -> None:
    def git(*arguments: str) -> bool:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
        return done.returncode == 0

    commit = ("commit", "--message", "Start an AdaME project")
    if git("init") and git("add", "--force", "--", *names) and not git(*commit):
        git("-c", "user.name=adame", "-c", "user.email=adame@localhost", *commit)  # none is set
