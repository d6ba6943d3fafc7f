"""Writes a new project's files, and keeps this machine's part of it in order.

The checkout's own files come from here too.
"""

import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from adame.errors import InputError
from adame.experiment.params.sections import Params, flatten, params_as_written, parse_params
from adame.experiment.params.yaml_file import (
    read_text,
    with_defaults,
    with_models_from_home,
    with_values,
)
from adame.experiment.project.ignoring import add_lines, ignore_data
from adame.experiment.project.layout import STAGES, TUNE, Project, Step, sections
from adame.migrations.pipelines import pipeline_with_tune
from adame.provenance.storage import atomic

LAUNCHER = """\
#!/bin/sh
# Starts a stage with a Python that has adame-ml, whether or not a virtual environment is active.
home=${DVC_ROOT:-.}
python=${ADAME_PYTHON:-}
if [ -z "$python" ] && [ -x "$home/.venv/bin/adame" ]; then python=$home/.venv/bin/python; fi
if [ -z "$python" ] && [ -f "$home/.adame/python" ]; then python=$(cat "$home/.adame/python"); fi
if [ -n "$python" ] && command -v "$python" >/dev/null; then
    exec "$python" -P -m adame_stages "$@"
fi
if command -v adame >/dev/null; then exec adame "$@"; fi
echo "Error: adame-ml was not found. Activate its environment, or use 'adame run' once." >&2
exit 2
"""

DVC_CONFIG = """\
[core]
    analytics = false
    check_update = false
"""

IGNORE_FILES = {
    ".gitignore": (
        "/.venv/",
        "/.adame/",
        "/outputs/",
        "/mlflow.db*",
        "/mlartifacts/",
        "/dvc_plots/",
    ),
    ".dvcignore": ("__pycache__", ".DS_Store", "/.venv/", "/.adame/", "/mlartifacts/"),
    ".dvc/.gitignore": ("/config.local", "/tmp", "/cache"),
    ".gitattributes": ("/stage.sh text eol=lf", "/results/** -text"),
}
"""Lines to add to each file. Git must leave the line endings of hashed files alone."""

_PLOTS = (
    "results/plots",
    "results/charts/by_method.json: {template: bar_horizontal, x: worst, y: method}",
    "results/charts/by_domain.json: {template: bar_horizontal, x: figure, y: domain}",
)

_SPELLED_OUT = ("split", "tune", "distill", "boost", "baselines", "evaluate")
_KEYS_SPELLED_OUT = (
    *(f"data.{name}" for name in ("source", "path", "label", "domain", "classes", "domains")),
    "data.positive",
    "finetune.focus",
    "finetune.clip",
)

_NO_GIT = (
    "# Written by adame, since this folder is in no git repository.\n[core]\n    no_scm = true\n"
)


def project_files(
    in_study: bool = False, stages: Collection[str] = tuple(STAGES)
) -> dict[str, str]:
    """By path, all but `params.yaml` and the ignore files. A study has one `.dvc/` for all."""
    files = {"dvc.yaml": _pipeline(stages), "stage.sh": LAUNCHER}
    return files if in_study else {**files, ".dvc/config": DVC_CONFIG}


def params_text(text: str, values: Iterable[tuple[str, Any]] = ()) -> str:
    """A checked params file with `values` set.

    The keys that users change most are spelled out, since `dvc exp run -S` sets no missing key.
    So are all that lie in no section, since DVC refuses to run a stage that lacks one of its own.
    """
    text = with_models_from_home(with_values(text, values))
    as_written = params_as_written(text)
    parse_params(text)
    every = flatten(as_written, sections("report"))
    top = (field.name for field in fields(Params) if field.name in every)
    defaults = {key: every[key] for key in (*top, *_KEYS_SPELLED_OUT)}
    return with_defaults(text, defaults | flatten(as_written, _SPELLED_OUT))


def _pipeline(stages: Collection[str]) -> str:
    lines = [
        "# Written by `adame init`. Settings go in params.yaml.",
        "stages:",
        "  # Hashes the installed code and the data, which DVC cannot follow by path.",
        "  fingerprint:",
        "    cmd: sh stage.sh fingerprint",
        "    always_changed: true",
        *_listed("outs", [_fingerprint(stage) for stage in stages], 4),
    ]
    for stage in stages:
        if stage == "report":
            lines += [
                "  # Logs the runs that MLflow lacks, such as those of outputs from DVC's cache.",
                "  sync:",
                "    cmd: sh stage.sh sync --stage",
                "    always_changed: true",
                *_listed("deps", ["outputs/evaluate"], 4),
                *_listed("outs", ["outputs/sync"], 4),
            ]
        lines += _stage(stage, stages)
    lines += [*_listed("metrics", ["results/metrics.json"]), *_listed("plots", _PLOTS)]
    return "\n".join(lines) + "\n"


def _stage(stage: str, stages: Collection[str]) -> list[str]:
    spec = STAGES[stage]
    suffix = "/${item}" if spec.replicated else ""

    def folder(name: str) -> str:
        return f"outputs/{name}{suffix if STAGES[name].replicated else ''}"

    command = Step(stage).command.replace("adame", "sh stage.sh", 1)
    needs = (name for name in spec.needs if name in stages)
    deps, outs = [_fingerprint(stage), *map(folder, needs)], [folder(stage)]
    # The fingerprint of `tune` has its other params, and only if there are trials.
    params = ("tune",) if stage == TUNE else spec.params
    if stage == "report":
        deps, outs = [*deps, "outputs/sync"], ["results: {cache: false}"]
    head = [f"  {stage}:"]
    if spec.replicated:
        head += ["    foreach: ${replicates}", "    do:"]
        command += " --replicate ${item}"
    indent = 6 if spec.replicated else 4
    return [
        *head,
        f"{' ' * indent}cmd: {command}",
        *_listed("deps", deps, indent),
        f"{' ' * indent}params: [{', '.join(params)}]",
        *_listed("outs", outs, indent),
    ]


def _fingerprint(stage: str) -> str:
    return f"outputs/fingerprint/{stage}.json"


def _listed(key: str, items: Iterable[str], indent: int = 0) -> list[str]:
    return [f"{' ' * indent}{key}:", *(f"{' ' * indent}  - {item}" for item in items)]


def add_tune(project: Project) -> None:
    """To a `dvc.yaml` that lacks the stage. All else in it stays as it is."""
    file, yaml = project.root / "dvc.yaml", YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.preserve_quotes, yaml.width = True, 4096
    try:
        pipeline = yaml.load(read_text(file))
        if TUNE in pipeline["stages"]:
            return
        pipeline_with_tune(pipeline["stages"], yaml.load(_pipeline(STAGES))["stages"])
    except (YAMLError, LookupError, TypeError, ValueError):
        raise InputError(
            "The stage tune cannot be added to dvc.yaml. To write it again: "
            "`mv dvc.yaml dvc.yaml.old && adame run`."
        ) from None
    with atomic(file) as scratch:
        yaml.dump(pipeline, scratch)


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
    stages: Collection[str] = tuple(STAGES),
) -> Project:
    """In a new repository, the files are also committed, which `dvc exp run` needs.

    `data` says where its data lies, which git is to ignore. Stored source code may have fewer
    `stages`.
    """
    check_free(folder)
    written = write_files(folder, {**project_files(stages=stages), "params.yaml": params_text})
    ignore_data(folder, data, warn)
    start_repository(project := Project.at(folder), written)
    return project


def write_files(folder: Path, files: dict[str, str]) -> list[str]:
    """Write those that are missing, and add to the ignore files. Returns the names of both."""
    ignoring = [name for name in IGNORE_FILES if "/" not in name or ".dvc/config" in files]
    missing = [name for name in files if not (folder / name).exists()]
    for name in missing:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(files[name].encode())
    for name in ignoring:
        add_lines(folder / name, IGNORE_FILES[name])
    return [*missing, *ignoring]


def start_repository(project: Project, names: list[str]) -> None:
    """Commit these files, if the folder is no repository yet."""
    if shutil.which("git") and not (project.root / ".git").exists():
        _first_commit(project.root, names)
    settle(project)


def settle(project: Project) -> None:
    """Tell `stage.sh` which Python to use, and DVC whether there is git."""
    project.state.mkdir(exist_ok=True)
    (project.state / "python").write_bytes(Path(sys.executable).as_posix().encode())
    local = project.repository / ".dvc" / "config.local"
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
