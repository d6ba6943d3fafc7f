"""`dvc.lock`, and DVC's hash of a folder, which is worked out here so that no cache is trusted."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from adame.errors import InputError
from adame.experiment.audit.findings import BrokenLinkError, command, place
from adame.experiment.params.yaml_file import parse_yaml, read_text
from adame.experiment.project.paths import Project
from adame.experiment.project.pipeline import Step

_MD5 = partial(hashlib.md5, usedforsecurity=False)


@dataclass(frozen=True)
class Lock:
    project: Project
    outs: dict[str, dict[str, str]]
    """By step, then by path."""
    deps: dict[str, dict[str, str]]

    @classmethod
    def read(cls, project: Project) -> Self:
        path = project.root / "dvc.lock"
        if not path.exists():
            return cls(project, {}, {})
        try:
            stages = parse_yaml(read_text(path))["stages"].items()
            outs, deps = (
                {name: {x["path"]: x["md5"] for x in own.get(side, ())} for name, own in stages}
                for side in ("outs", "deps")
            )
        except (InputError, LookupError, TypeError, AttributeError):
            problem = "dvc.lock cannot be read. A merge may have left its markers in it."
            raise BrokenLinkError("dvc.lock", problem, "rm dvc.lock && adame run") from None
        return cls(project, outs, deps)

    def out(self, step: Step) -> str | None:
        return self.outs.get(step.name, {}).get(place(self.project, step))

    def dep(self, step: Step, needed: Step) -> str | None:
        return self.deps.get(step.name, {}).get(place(self.project, needed))

    def is_cached(self, step: Step) -> bool:
        return self._copy(self.out(step) or "none").is_file()

    def restoring(self, step: Step) -> str:
        """The cheapest command that puts the step's folder back as it was locked."""
        if step.stage == "report":  # DVC keeps no copy, and it takes seconds
            return step.command
        lost = self._lost_copies(step) if self.is_cached(step) else []
        if self.is_cached(step) and not lost:
            return command("dvc", "checkout", "--force", place(self.project, step))
        fix = "dvc pull --force" if self.out(step) and self._has_remote() else "adame run"
        # DVC trusts its cache, and would put a damaged copy back.
        names = (file.relative_to(self.project.root) for file in lost)
        return f"{command('rm', '-f', *names)} && {fix}" if lost else fix

    def _copy(self, md5: str) -> Path:
        return self.project.root / ".dvc/cache/files/md5" / md5[:2] / md5[2:]

    def _lost_copies(self, step: Step) -> list[Path]:
        """The step's files in DVC's cache that are not what their names, which are hashes, say."""

        def is_lost(file: Path) -> bool:
            return not file.is_file() or _md5(file) != file.parent.name + file.stem

        if is_lost(listing := self._copy(self.out(step) or "")):
            return [listing]
        files = (self._copy(entry["md5"]) for entry in json.loads(listing.read_bytes()))
        return list(filter(is_lost, files))

    def _has_remote(self) -> bool:
        files = (self.project.root / ".dvc" / name for name in ("config", "config.local"))
        return any(file.is_file() and b'remote "' in file.read_bytes() for file in files)


def folder_md5(folder: Path, names: Iterable[str]) -> str:
    listing = [{"md5": _md5(folder / name), "relpath": name} for name in sorted(names)]
    return _MD5(json.dumps(listing).encode()).hexdigest() + ".dir"


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, _MD5).hexdigest()
