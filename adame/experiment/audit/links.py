"""One step against its record: the files, `dvc.lock`, the source, the params and the inputs."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from adame.data.names import listing
from adame.errors import InputError, NewerFormatError
from adame.experiment.audit.findings import LINKS, BrokenLinkError, Caveat, place
from adame.experiment.audit.lockfile import Lock, folder_md5
from adame.experiment.params.sections import Params, flatten
from adame.experiment.project.freshness import changed_params, params_hash
from adame.experiment.project.pipeline import Step, sections
from adame.experiment.project.records import PROVENANCE, RECORD, Record, read_record
from adame.experiment.tracking.publishing import as_text
from adame.provenance.hashing import digest, digest_files
from adame.provenance.imports import current
from adame.provenance.storage import read_json

SOURCE = f"{PROVENANCE}/source.zip"
PARAMS = f"{PROVENANCE}/params.yaml"
_IGNORED = {"__pycache__", ".DS_Store"}  # as in .dvcignore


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

    own = folder_md5(folder, [*record.outputs, RECORD])
    if own != lock.out(step) and ran_under_dvc(record):
        problem = (
            f"{place(project, step)} has the hash {own}, and dvc.lock holds "
            f"{lock.out(step) or 'none for it'}."
        )
        fix = lock.restoring(step) if lock.is_cached(step) else "adame run"
        raise BrokenLinkError("dvc.lock", problem, fix)
    if own != lock.out(step) and lock.outs:
        yield Caveat(
            f"{step.name} ran outside DVC, so dvc.lock does not cover it. "
            "Run `adame run` before you push."
        )


def check_source(lock: Lock, record: Record) -> None:
    """The stored source must hold each file that decided the stage's result."""
    try:
        stored = source_hashes(record.step.folder(lock.project) / SOURCE)
    except InputError:
        stored = {}
    if wrong := [name for name, expected in record.code.items() if stored.get(name) != expected]:
        problem = (
            f"{place(lock.project, record.step, SOURCE)} does not hold the code that ran: "
            f"{listing(wrong, 3)}."
        )
        raise BrokenLinkError("source", problem, restoring(lock, record))


def check_params(lock: Lock, record: Record, params: Params) -> None:
    step = record.step
    if params_hash(record.params) != record.params_hash:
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


def changed_code(record: Record) -> list[str]:
    """The files that decide the stage's result, and that are not installed as they ran."""
    return [name for name, was in record.code.items() if digest(current(name)) != was]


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
