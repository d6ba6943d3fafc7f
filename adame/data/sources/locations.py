"""Where data lies: the paths that users give, and the folder that downloads go to."""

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


def locate_existing(path: str, root: Path) -> Path:
    found = locate(path, root)
    if not found.exists():
        raise InputError(
            f"data.path: {found} does not exist. Give the path of your data, either absolute or "
            "relative to the project's folder."
        )
    return found
