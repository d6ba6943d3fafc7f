"""Makes a result again from its stored params and source, away from the project and its caches."""

import json
import math
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from adame.data.sources.locations import locate
from adame.errors import AdameError, InputError
from adame.experiment.audit.archive import Archive
from adame.experiment.audit.data_link import has_data
from adame.experiment.audit.links import PARAMS, SOURCE, differing, read_source, source_hashes
from adame.experiment.audit.verification import Verification
from adame.experiment.params.yaml_file import read_text, with_values
from adame.experiment.project.creating import check_free, create_project
from adame.experiment.project.paths import Project
from adame.experiment.project.pipeline import CUT_TAG, CUT_VARIABLE
from adame.experiment.project.records import Record, read_record
from adame.experiment.reporting.replicates import Evaluated, load_replicate
from adame.imports import OUTSIDE
from adame.source import PACKAGES

SLACK = 0.01
"""Elsewhere, a domain's error may move by this much and two standard errors."""

_RUN_STAGES = """
import sys
from adame_stages.cli import invoke
for words in sys.argv[1:]:
    if code := invoke(words.split()):
        sys.exit(code)
"""
_THREADS = "hardware.threads"
_NO_EFFECT = ("hardware.memory", "version.adame-ml", "version.dvc", "version.mlflow")


@dataclass(frozen=True)
class Outcome:
    """One row of one replicate, made again."""

    row: str
    replicate: int
    stored: float
    rebuilt: float
    """Like `stored`, the worst-domain error."""
    changed: int
    predictions: int
    beyond: list[str]
    """The domains whose error moved by more than the tolerance."""


@dataclass(frozen=True)
class Retrained:
    outcomes: list[Outcome]
    steps: dict[str, bool]
    """Whether each step wrote the same bytes, if it had the same params."""
    setting: list[str]
    """How this machine and its packages differ from the first. With none, it must be exact."""

    @property
    def failed(self) -> list[Outcome]:
        return [one for one in self.outcomes if (one.beyond if self.setting else one.changed)]


def unpack(archive: Archive, heads: Sequence[Record], folder: Path) -> None:
    """Write a project with the params of `heads`, and with their source in `source/`."""
    check_free(folder)
    if (folder / "source").exists():
        raise InputError(f"{folder} already holds source. Name a new folder.")
    stored = archive.folder(heads[0], SOURCE, PARAMS)
    values = _places(archive.store.project, heads[0].params)
    if seeds := [head.replicate for head in heads if head.replicate is not None]:
        values["replicates"] = seeds
    create_project(folder, with_values(read_text(stored / PARAMS), values.items()))
    _extract(stored / SOURCE, folder / "source")
    _link_weights(archive.store.project, archive.chain(heads[0]), folder)


def retrain(verified: Verification, scratch: Path) -> Retrained:
    project, records, data = verified.project, verified.records, verified.params.data
    first = verified.replicates[0].record
    values = _places(project, {"data.path": data.path, "data.mirror": data.mirror})
    values["replicates"] = list(verified.params.replicates)
    if verified.row is not None:
        values["methods"] = list(dict.fromkeys(row.method for row in verified.rows))
    copy = Project.at(scratch)
    text = with_values(read_text(first.step.folder(project) / PARAMS), values.items())
    copy.params_file.write_bytes(text.encode())

    _link_weights(project, records.values(), scratch)

    pending = list(records.values())
    if data.path and not has_data(project, data):
        shutil.copytree(project.output("download"), copy.output("download"))
        pending = pending[1:]
    alike = groupby(
        pending, lambda one: (_source_for(project, one, first), one.run.tags.get(_THREADS))
    )
    for number, ((source, _), own) in enumerate(alike):
        _extract(source, scratch / f"source-{number}")
        _run(copy, scratch / f"source-{number}", list(own))

    made = {name: read_record(record.step.folder(copy)) for name, record in records.items()}
    outcomes = [
        outcome
        for stored in verified.replicates
        for outcome in _outcomes(verified, stored, load_replicate(stored.record.step.folder(copy)))
    ]
    same = {
        name: _result(made[name]) == _result(record)
        for name, record in records.items()
        if made[name].params_hash == record.params_hash
    }
    setting = [change for name in records for change in _setting(records[name], made[name])]
    return Retrained(outcomes, same, list(dict.fromkeys(setting)))


def tolerance(error: float, rows: int, rmse: bool = False) -> float:
    if rmse:  # it has the label's unit, so the slack is a share of it
        return error * (SLACK + math.sqrt(2 / rows))
    return SLACK + 2 * math.sqrt(error * (1 - error) / rows)


def _places(project: Project, params: Mapping[str, Any]) -> dict[str, Any]:
    """Paths that hold from any folder."""
    places: dict[str, Any] = {}
    if path := params.get("data.path"):
        places["data.path"] = str(locate(path, project.home))
    if mirror := params.get("data.mirror"):
        places["data.mirror"] = mirror if "://" in mirror else str(locate(mirror, project.home))
    return places


def _link_weights(project: Project, records: Iterable[Record], copy: Path) -> None:
    """Pretrained weights in the project's folder are not stored, and keep their name in a copy."""
    for name in sorted({name for record in records for name in record.weights}):
        link, own = copy / name, project.root / name
        if own.exists() and not link.exists() and link.resolve().is_relative_to(copy.resolve()):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(own)


def _source_for(project: Project, record: Record, latest: Record) -> Path:
    """The latest source if it has the stage's code, as it does under DVC: one process will do."""
    archive = latest.step.folder(project) / SOURCE
    if record.code.items() <= source_hashes(archive).items():
        return archive
    return record.step.folder(project) / SOURCE


def _extract(archive: Path, folder: Path) -> None:
    """Under the names that the packages are imported by."""
    packages = {**PACKAGES, OUTSIDE.rstrip("/"): ""}
    for name, content in read_source(archive).items():
        top, _, rest = name.partition("/")
        target = folder / packages.get(top, "") / rest
        if top not in packages or not target.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{archive} holds {name}, which is no part of adame's source.")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)


def _run(copy: Project, source: Path, records: Sequence[Record]) -> None:
    shared = ("MLFLOW_", "DVC_", "ADAME_CACHE", "ADAME_STATUS_FILE")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(shared)}
    environment["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(source), os.getenv("PYTHONPATH")])
    )
    environment.pop("OMP_NUM_THREADS", None)
    if (threads := records[0].run.tags.get(_THREADS, "default")) != "default":
        environment["OMP_NUM_THREADS"] = threads  # their number decides the order of each sum
    cut = {one.step.name: json.loads(one.run.tags.get(CUT_TAG, "[]")) for one in records}
    environment[CUT_VARIABLE] = json.dumps(cut)
    stages = [record.step.command.removeprefix("adame ") for record in records]
    command = [sys.executable, "-P", "-c", _RUN_STAGES, *stages]
    if subprocess.run(command, cwd=copy.root, env=environment, stdout=2, check=False).returncode:
        raise AdameError(
            "The stored source stopped, for the reason above, so nothing was compared. The project "
            "is unchanged. `adame trace ROW --json` lists the package versions that it ran with."
        )


def _outcomes(verified: Verification, stored: Evaluated, made: Evaluated) -> Iterator[Outcome]:
    before, after = stored.predictions, made.predictions
    same_rows = before.rows.tolist() == after.rows.tolist()
    for row in verified.rows:
        old, new = (one.evaluation.methods[row.method].splits[row.split] for one in (stored, made))
        said = before.predicted[before.index(row.method)][before.splits == row.split]
        says = after.predicted[after.index(row.method)][after.splits == row.split]
        beyond = [
            name
            for name, own in old.domains.items()
            if name not in new.domains
            or abs(new.domains[name].error - own.error)
            > tolerance(own.error, own.n, own.errors is None)
        ]
        changed = int((said != says).sum()) if same_rows and len(said) == len(says) else len(said)
        yield Outcome(row.id, stored.replicate, old.worst, new.worst, changed, len(said), beyond)


def _result(record: Record) -> str:
    """The examples' files name the folder of linked images, which is spelled anew in the copy."""
    return record.data_hash if record.stage == "download" else record.content_hash


def _setting(stored: Record, made: Record) -> Iterator[str]:
    before, after = stored.run.tags, made.run.tags
    for key in differing(before, after):
        if key.startswith(("hardware.", "version.")) and key not in _NO_EFFECT:
            yield f"{key} was {before.get(key)} and is {after.get(key)}"
    if after.get("hardware.gpu", "none") != "none":
        yield "there is a GPU, whose sums are not repeatable"
