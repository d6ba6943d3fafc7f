"""The small files of a git revision or a DVC experiment, read without checking it out."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from adame.errors import InputError
from adame.evaluation import predictions, summary
from adame.experiment.audit.links import PARAMS, SOURCE
from adame.experiment.params.yaml_file import parse_yaml, read_text
from adame.experiment.project.paths import Project
from adame.experiment.project.pipeline import steps
from adame.experiment.project.records import RECORD

_EVALUATED = (summary.FILE, predictions.FILE, SOURCE, PARAMS)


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
        copy = Project.at(folder / commit)
        with suppress(DvcException), Repo(str(project.root), rev=commit) as repo:
            _copy(repo, copy, copy.params_file)
            for step in steps(_replicates(copy)):
                for name in (RECORD, *(_EVALUATED if step.stage == "evaluate" else ())):
                    _copy(repo, copy, step.folder(copy) / name)
    except ConfigError as error:
        fix = "Restore it from git, or delete it and run `adame run`."
        raise InputError(f".dvc/config is damaged ({error}). {fix}") from None
    except (DvcException, ValueError):
        return None
    finally:
        logging.disable(logging.NOTSET)
    return copy


def _copy(repo: Any, copy: Project, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # Each kind of remote has errors of its own, and the store may have the file.
    with suppress(Exception):
        target.write_bytes(repo.dvcfs.cat_file(target.relative_to(copy.root).as_posix()))


def _replicates(copy: Project) -> list[int]:
    """Read loosely, since an old revision may hold keys that this release refuses."""
    try:
        return [int(seed) for seed in parse_yaml(read_text(copy.params_file))["replicates"]]
    except (InputError, LookupError, TypeError, ValueError):
        return []
