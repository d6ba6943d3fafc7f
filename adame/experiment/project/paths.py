"""Where a project keeps its files."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from adame.errors import InputError
from adame.provenance import plugins


@dataclass(frozen=True)
class Project:
    root: Path
    """Holds `params.yaml`, `outputs/` and `results/`."""
    home: Path
    """Holds the store and the caches, and starts a relative `data.path`.

    It differs from `root` in the copy that `dvc exp run --temp` or `--queue` works in.
    """

    @classmethod
    def at(cls, folder: Path) -> Self:
        folder = folder.resolve()
        return cls(folder, folder)

    @classmethod
    def here(cls) -> Self:
        """The project that a command works on, whose folder may hold outside code."""
        root = Path.cwd().resolve()
        plugins.use_folder(root)
        if named := os.environ.get("DVC_ROOT"):
            home = Path(named).resolve()
            if root.is_relative_to(home / ".dvc" / "tmp"):
                return cls(root, home)
        return cls(root, root)

    @property
    def params_file(self) -> Path:
        return self.root / "params.yaml"

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def state(self) -> Path:
        """What belongs to this machine, and goes into neither git nor DVC."""
        return self.home / ".adame"

    @property
    def mistakes_page(self) -> Path:
        """It shows examples, so it lies where git and DVC do not look. A copy gets its own."""
        return self.root / ".adame" / "mistakes.html"

    @property
    def cache(self) -> Path:
        """Trained models, checkpoints and decoded inputs. Deleting it costs only time."""
        named = os.environ.get("ADAME_CACHE")
        return self.home / Path(named).expanduser() if named else self.state / "cache"

    @property
    def file_hashes(self) -> Path:
        return self.cache / "hashes"

    def output(self, stage: str, replicate: int | None = None) -> Path:
        if stage == "report":
            return self.results
        folder = self.root / "outputs" / stage
        return folder if replicate is None else folder / str(replicate)


def check_kept(path: Path) -> None:
    """Refuse to put a user's file in a project's folder that the next run replaces."""
    for folder in path.resolve().parents:
        if folder.name in ("outputs", "results") and (folder.parent / "stage.sh").exists():
            raise InputError(
                f"{path} is inside {folder}, which `adame run` replaces, so it would be lost. "
                "Name a place outside results/ and outputs/."
            )
