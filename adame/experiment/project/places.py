"""The params that say where data lies, spelt so that they name no machine and no user."""

import os
from pathlib import Path

from adame.data.sources.locations import locate
from adame.data.sources.registry import DataParams

PLACES = ("data.path", "data.mirror")
"""They say where the data lies. Its content has a hash of its own."""


def local_places(data: DataParams) -> dict[str, str]:
    """Those of `PLACES` that are set to a path, and not to an address."""
    places = zip(PLACES, (data.path, data.mirror), strict=True)
    return {key: place for key, place in places if place and "://" not in place}


def located(data: DataParams, root: Path) -> list[Path]:
    return [locate(place, root) for place in local_places(data).values()]


def made_relative(data: DataParams, root: Path) -> dict[str, str]:
    """A new value for each place that is an absolute path, in the project at `root`."""
    places = local_places(data).items()
    return {key: relative(Path(place), root) for key, place in places if Path(place).is_absolute()}


def relative(path: Path, root: Path) -> str:
    """`path` from the project at `root`, or from `~` if the way would lead through its name."""
    root, home = root.resolve(), Path(os.path.expanduser("~")).resolve()  # noqa: PTH111
    if ".." in path.parts or not path.is_relative_to(root):  # A link in the project is kept.
        # A link to a file is kept too, as its target may lack the suffix that tells the format.
        path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    shared = Path(os.path.commonpath([path, root]))
    if path.is_relative_to(home) and not shared.is_relative_to(home):
        return Path("~", path.relative_to(home)).as_posix()
    name = Path(os.path.relpath(path, root)).as_posix()
    return f"./{name}" if name.startswith("~") else name
