"""One step against its record: the files, `dvc.lock`, the source code, the params and the inputs.

DVC's hash of a folder is worked out here, so that no cache is trusted.
"""

import hashlib
import json
import os
import shlex
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from adame.data.names import listing
from adame.errors import InputError, NewerFormatError
from adame.experiment.audit.bundled import FIX, ORIGINALS, is_bundle, originals, read_manifest
from adame.experiment.params.sections import Params, flatten
from adame.experiment.params.yaml_file import parse_yaml, read_text
from adame.experiment.project.freshness import changed_params, params_hash
from adame.experiment.project.layout import Project, Step, sections
from adame.experiment.project.records import PROVENANCE, RECORD, Record, read_record
from adame.experiment.tracking.publishing import as_text
from adame.provenance.hashing import digest, digest_file, digest_files
from adame.provenance.storage import read_json

LINKS = {
    "download": "data",
    "split": "split",
    "tune": "trials",
    "finetune": "members",
    "train_q": "Q",
    "distill": "gate",
    "boost": "weights",
    "evaluate": "predictions",
    "report": "table",
}
"""What each stage adds to the chain."""

_MD5 = partial(hashlib.md5, usedforsecurity=False)

SOURCE = f"{PROVENANCE}/source.zip"
PARAMS = f"{PROVENANCE}/params.yaml"
_IGNORED = {"__pycache__", ".DS_Store"}  # as in .dvcignore


@dataclass(frozen=True)
class Passed:
    link: str
    detail: str


@dataclass(frozen=True)
class Caveat:
    """Something that could not be checked, or that differs and changes no figure."""

    detail: str


class BrokenLinkError(Exception):
    def __init__(self, link: str, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.link, self.problem = link, problem
        self.fix = fix
        """A shell command, to be run in the project's folder."""


def place(project: Project, step: Step, name: str = "") -> str:
    """A step's folder, or a file in it, as `dvc.lock` spells it."""
    return (step.folder(project) / name).relative_to(project.root).as_posix()


def command(*words: object) -> str:
    return shlex.join(map(str, words))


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
                {
                    name: {x["path"]: x["md5"] for x in locked.get(side, ())}
                    for name, locked in stages
                }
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
        names = (os.path.relpath(file, self.project.root) for file in lost)
        return f"{command('rm', '-f', *names)} && {fix}" if lost else fix

    def _copy(self, md5: str) -> Path:
        return self.project.repository / ".dvc/cache/files/md5" / md5[:2] / md5[2:]

    def _lost_copies(self, step: Step) -> list[Path]:
        """The step's files in DVC's cache that are not what their names, which are hashes, say."""

        def is_lost(file: Path) -> bool:
            return not file.is_file() or file_md5(file) != file.parent.name + file.stem

        if is_lost(listing := self._copy(self.out(step) or "")):
            return [listing]
        files = (self._copy(entry["md5"]) for entry in json.loads(listing.read_bytes()))
        return list(filter(is_lost, files))

    def _has_remote(self) -> bool:
        files = (self.project.repository / ".dvc" / name for name in ("config", "config.local"))
        return any(file.is_file() and b'remote "' in file.read_bytes() for file in files)


def folder_md5(folder: Path, names: Iterable[str]) -> str:
    known = originals(folder, "md5")
    listing = [{"md5": known.get(n) or file_md5(folder / n), "relpath": n} for n in sorted(names)]
    return _MD5(json.dumps(listing).encode()).hexdigest() + ".dir"


def file_md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, _MD5).hexdigest()


def check_bundle(project: Project) -> Passed:
    try:
        listed = read_manifest(project.repository)
    except NewerFormatError:
        raise
    except InputError as error:
        raise BrokenLinkError("bundle", str(error).removesuffix(f" {FIX}"), FIX) from None
    for name, expected in listed.items():
        if not (file := project.repository / name).is_file() or digest_file(file) != expected:
            state = "has changed since it was bundled" if file.exists() else "is missing"
            raise BrokenLinkError("bundle", f"{name} {state}.", FIX)
    return Passed("bundle", f"{len(listed):,} files, {digest(listed)}")


def checked_record(lock: Lock, step: Step) -> Record:
    project = lock.project
    folder, link = step.folder(project), LINKS[step.stage]
    if not (folder / RECORD).exists():
        missing = place(project, step, RECORD if folder.exists() else "")
        raise BrokenLinkError(link, f"{missing} is missing.", lock.restoring(step))
    try:
        record = read_record(folder)
    except NewerFormatError:
        raise
    except InputError:
        problem = f"{place(project, step, RECORD)} is damaged."
        raise BrokenLinkError(link, problem, lock.restoring(step)) from None
    if record.step != step:
        problem = f"{place(project, step)} holds the output of {record.step.name}."
        raise BrokenLinkError(link, problem, lock.restoring(step))
    return record


def check_files(lock: Lock, record: Record) -> Iterator[Caveat]:
    """Every file against the record, then all of them and the record against `dvc.lock`."""
    project, step = lock.project, record.step
    folder = step.folder(project)
    found = {k: v for k, v in digest_files(folder).items() if _IGNORED.isdisjoint(k.split("/"))}
    if is_bundle(project):
        found.pop(ORIGINALS, None)
        found |= originals(folder)
    for name, expected in record.outputs.items():
        if found.get(name) == expected:
            continue
        state = "has changed since" if name in found else "is missing, though"
        problem = (
            f"{place(project, step, name)}{_owner(folder, name)} {state} {step.name} wrote it."
        )
        link = {SOURCE: "source", PARAMS: "params"}.get(name, LINKS[step.stage])
        raise BrokenLinkError(link, problem, restoring(lock, record))
    if added := [name for name in found if name not in record.outputs and name != RECORD]:
        problem = f"{step.name} did not write {listing(place(project, step, n) for n in added)}."
        if step.stage != "report":  # people compile table.tex where it lies
            raise BrokenLinkError(LINKS[step.stage], problem, restoring(lock, record))
        yield Caveat(problem)

    md5 = folder_md5(folder, [*record.outputs, RECORD])
    if md5 != lock.out(step) and ran_under_dvc(record):
        problem = (
            f"{place(project, step)} has the hash {md5}, and dvc.lock holds "
            f"{lock.out(step) or 'none for it'}."
        )
        fix = lock.restoring(step) if lock.is_cached(step) else "adame run"
        raise BrokenLinkError("dvc.lock", problem, fix)
    if md5 != lock.out(step) and lock.outs:
        yield Caveat(
            f"{step.name} ran outside DVC, so dvc.lock does not cover it. "
            "Run `adame run` before you push."
        )


def check_source(lock: Lock, record: Record) -> None:
    """The stored source code must hold each file that decided the stage's result."""
    try:
        stored = source_hashes(source_of(lock.project, record))
    except InputError:
        stored = {}
    if wrong := [name for name, expected in record.code.items() if stored.get(name) != expected]:
        problem = (
            f"{place(lock.project, record.step, SOURCE)} does not hold the code that ran: "
            f"{listing(wrong, 3)}."
        )
        raise BrokenLinkError("source", problem, restoring(lock, record))


def source_of(project: Project, record: Record) -> Path:
    """A bundle holds equal archives once, in the folder of another stage."""
    if (archive := record.step.folder(project) / SOURCE).exists():
        return archive
    others = project.root.glob(f"outputs/**/{SOURCE}")
    return next((file for file in others if digest_file(file) == record.outputs[SOURCE]), archive)


def check_params(lock: Lock, record: Record, params: Params) -> None:
    step = record.step
    # In a bundle, a path to pretrained weights may be spelt anew.
    if params_hash(record.params) != record.params_hash and not is_bundle(lock.project):
        problem = f"The params in {place(lock.project, step, RECORD)} do not match their hash."
        raise BrokenLinkError("params", problem, restoring(lock, record))
    if keys := changed_params(lock.project, record, params):
        now = flatten(params, sections(step.stage))
        changes = (f"{k}={as_text(record.params[k])} (now {as_text(now[k])})" for k in keys)
        problem = f"params.yaml has changed: {step.name} ran with {listing(changes, 3)}."
        raise BrokenLinkError("params", problem, "adame run")


def check_inputs(lock: Lock, record: Record, earlier: Mapping[str, Record]) -> None:
    step = record.step
    for name, expected in record.inputs.items():
        read = earlier.get(name)
        if read is None or (read.content_hash, read.data_hash) != (expected, record.data_hash):
            problem = f"{step.name} was made from another output of {name} than the one here."
            raise BrokenLinkError(LINKS[Step.named(name).stage], problem, "adame run")
        locked = lock.dep(step, read.step)
        if locked and ran_under_dvc(record) and locked != lock.out(read.step):
            problem = f"dvc.lock says that {step.name} read another output of {name}."
            raise BrokenLinkError("dvc.lock", problem, "adame run")


def differing(a: Mapping[str, object], b: Mapping[str, object]) -> list[str]:
    return [key for key in {**a, **b} if a.get(key) != b.get(key)]


def source_hashes(archive: Path) -> dict[str, str]:
    return {name: digest(content) for name, content in read_source(archive).items()}


def read_source(archive: Path) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(archive) as opened:
            return {name: opened.read(name) for name in opened.namelist()}
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{archive} is missing or damaged. Run `adame verify`.") from None


def ran_under_dvc(record: Record) -> bool:
    return "dvc.stage" in record.run.tags


def restoring(lock: Lock, record: Record) -> str:
    return lock.restoring(record.step) if ran_under_dvc(record) else record.step.command


def _owner(folder: Path, name: str) -> str:
    """Whose checkpoint or scores a file is, if it is either."""
    with suppress(InputError, LookupError, TypeError):
        for index, member in enumerate(read_json(folder / "members.json")["members"]):
            if name.startswith(tuple(f"models/{model['key']}/" for model in member["models"])):
                return f", a checkpoint of {member['name']},"
            if name.startswith(f"scores/{index}-"):
                return f", the scores of {member['name']},"
    return ""
