"""Where data lies: the paths that users give, and the folder that downloads go to."""

import glob
import os
from pathlib import Path

from adame.errors import InputError


def data_home() -> Path:
    """The folder for downloads, which all of a user's projects share."""
    if chosen := os.environ.get("ADAME_DATA_HOME"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "adame"


def locate(path: str | None, root: Path) -> Path:
    """What `data.path` means in the project at `root`. None means the folder for downloads."""
    # `Path.expanduser` raises on a file whose name only starts with a tilde.
    return data_home() if path is None else (root / os.path.expanduser(path)).absolute()  # noqa: PTH111


def split_pattern(path: Path) -> tuple[Path, str] | None:
    """The folder that a pattern starts from, and the rest of it. None for an ordinary path.

    Only `*` and `?` are wildcards, and only in the part of the path that does not exist.
    """
    if os.path.lexists(path) or "\0" in str(path):
        return None
    folder = next((parent for parent in path.parents if os.path.isdir(parent)), path)  # noqa: PTH112
    rest = path.relative_to(folder).as_posix()
    return (folder, rest.replace("[", "[[]")) if {"*", "?"} & set(rest) else None


def matches(folder: Path, pattern: str) -> list[str]:
    return sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207


def exists(path: Path) -> bool:
    """Whether there is such a file or folder, or one that matches such a pattern."""
    pattern = split_pattern(path)
    return bool(matches(*pattern)) if pattern else os.access(path, os.F_OK)


def is_folder(path: Path) -> bool:
    """Whether `path` is a folder or an archive of one. Refuses a path that cannot be read."""
    if not os.access(path, os.F_OK):
        raise InputError(f"There is no file or folder {path}. Check the path.")
    if not os.access(path, os.R_OK):
        raise InputError(f"Cannot read {path}. Check its permissions.")
    return path.is_dir() or path.suffix.lower() == ".zip"


def locate_existing(path: str, root: Path) -> Path:
    found = locate(path, root)
    if not exists(found):
        raise InputError(
            f"data.path: {found} does not exist. Git holds no data, so in a clone, copy it there. "
            "Or give its path, from the project's folder: adame run --set data.path=PATH"
        )
    return found
