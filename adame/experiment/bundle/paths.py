"""Gives each path that leads out of a project a place within its bundle."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from adame.data.sources.locations import locate
from adame.experiment.params.sections import PLACES
from adame.experiment.tracking.failures import redact
from adame.model.anonymous import OUTSIDE_PATH, USER_TAG

# These may name pretrained weights or a plugin's files. Elsewhere, `/login` is a class or a domain.
_WITH_PATHS = (*PLACES, "finetune.", "train_q.", "methods")


@dataclass(frozen=True)
class BundlePaths:
    root: Path
    """The project or study that is bundled."""
    _numbers: dict[Path, int] = field(default_factory=dict)

    def inside(self, path: Path) -> Path:
        """Where a file, folder or pattern belongs, from the top of the bundle."""
        if (path := Path(os.path.normpath(path))).is_relative_to(self.root):
            return path.relative_to(self.root)
        folder = next(parent for parent in path.parents if {"*", "?"}.isdisjoint(str(parent)))
        number = self._numbers.setdefault(folder, len(self._numbers) + 1)
        return Path("external", str(number), path.relative_to(folder))

    def moved(self, place: str, home: Path) -> str:
        """`place` as the params of the project at `home` spell it in the bundle."""
        if "://" in place and not place.startswith("file:"):
            return redact(place)
        if not OUTSIDE_PATH.match(place):
            return place
        return Path(os.path.relpath(self.root / self.inside(locate(place, home)), home)).as_posix()

    def moves(self, settings: Iterable[Mapping[str, Any]], home: Path) -> dict[str, str | None]:
        """A new value for each path in these params. A mirror, which may be private, is dropped."""
        texts: list[str] = []
        mirrors = []
        for params in settings:
            replaced([v for key, v in params.items() if key.startswith(_WITH_PATHS)], texts.append)
            mirrors.append(params.get("data.mirror"))
        moves = {text: self.moved(text, home) for text in texts if text not in mirrors}
        return {**moves, **dict.fromkeys(filter(None, mirrors))}


def replaced(content: Any, new: Callable[[str], Any]) -> Any:
    """JSON or YAML `content` with `new` of each text in it, and with no user name or comment."""
    if isinstance(content, Mapping):
        pairs = (pair for pair in content.items() if pair[0] != USER_TAG)
        return {replaced(key, new): replaced(value, new) for key, value in pairs}
    if isinstance(content, list):
        return type(content)(replaced(value, new) for value in content)
    return new(content) if isinstance(content, str) else content
