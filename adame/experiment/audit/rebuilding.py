"""Makes a result again from its stored params and code, away from the project and its caches."""

import json
import math
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from adame.data.sources.locations import locate
from adame.errors import AdameError, InputError
from adame.evaluation.report.table import Row
from adame.experiment.audit.bundled import is_bundle
from adame.experiment.audit.links import (
    PARAMS,
    SOURCE,
    BrokenLinkError,
    Caveat,
    Passed,
    differing,
    read_source,
    source_hashes,
    source_of,
)
from adame.experiment.audit.origins import Archive
from adame.experiment.audit.verification import Verification, has_data
from adame.experiment.params.sections import PLACES, Params, relative
from adame.experiment.params.yaml_file import read_text, with_values
from adame.experiment.project.creating import check_free, create_project
from adame.experiment.project.layout import CUT_TAG, CUT_VARIABLE, STAGES, Project
from adame.experiment.project.records import Record, read_record
from adame.experiment.reporting.replicates import Evaluated, load_replicate
from adame.methods.entries import Listed, read_entry
from adame.methods.registry import EVERY_DOMAIN
from adame.provenance.imports import OUTSIDE
from adame.provenance.source import PACKAGES

SLACK = 0.01
"""Elsewhere, a domain's error may move by this much and two standard errors."""

_RUN_STAGES = """
import sys
from adame_stages.cli import invoke
for words in sys.argv[1:]:
    if code := invoke(words.split()):
        sys.exit(code)
"""
_LINK, _THREADS = "retrained", "hardware.threads"
_NO_EFFECT = ("hardware.memory", "version.adame-ml", "version.dvc", "version.mlflow")


def unpack(archive: Archive, heads: Sequence[Record], folder: Path) -> None:
    """Write a project with the params of `heads`, and with their source code in `source/`."""
    check_free(folder)
    if (folder / "source").exists():
        raise InputError(f"{folder} already holds source. Name a new folder.")
    stored = archive.folder(heads[0], SOURCE, PARAMS)
    values = _places(archive.store.project, heads[0].params, folder)
    if seeds := [head.replicate for head in heads if head.replicate is not None]:
        values["replicates"] = seeds
    stages = [name for name in STAGES if f"stages/{name}.py" in read_source(stored / SOURCE)]
    create_project(folder, with_values(read_text(stored / PARAMS), values.items()), stages=stages)
    _extract(stored / SOURCE, folder / "source")
    _link_weights(archive.store.project, archive.chain(heads[0]), folder, folder)


def retrain(verified: Verification) -> Iterator[Passed | Caveat]:
    """The links that follow `Verification.findings`. Any rows that fail are named together."""
    records, state = verified.records, verified.project.state
    state.mkdir(exist_ok=True)  # the system's own scratch folder may be too small
    with TemporaryDirectory(prefix="retrain-", dir=state) as scratch:
        copy = Project.at(Path(scratch, "project"))  # with room above for a study's weights
        copy.root.mkdir()
        _link_weights(verified.project, records.values(), copy.root, copy.root.parent)
        _run_stages(verified, copy)
        made = {name: read_record(record.step.folder(copy)) for name, record in records.items()}
        again = [
            load_replicate(evaluated.record.step.folder(copy)) for evaluated in verified.replicates
        ]
    alike = [name for name in records if made[name].params_hash == records[name].params_hash]
    if other := [name for name in alike if _result(made[name]) != _result(records[name])]:
        yield Caveat(f"Trained again, {other[0]} is the first to write other bytes.")
    else:
        yield Passed(_LINK, f"{len(alike)} stages wrote the same bytes again")
    setting = dict.fromkeys(
        change for name in records for change in _setting(records[name], made[name])
    )
    if setting:
        allowed = f"{SLACK} and two standard errors"
        yield Caveat(f"{'; '.join(setting)}. So each domain's error may move by {allowed}.")
    failed = []
    for pair, row in product(zip(verified.replicates, again, strict=True), verified.rows):
        held, detail = judge(row, *pair, exact=not setting)
        if held:
            yield Passed(_LINK, detail)
        else:
            failed.append(detail)
    if failed:
        raise BrokenLinkError(
            _LINK, "\n".join(failed), "ADAME_CACHE=$(mktemp -d) dvc repro --force"
        )


def judge(row: Row, stored: Evaluated, made: Evaluated, exact: bool) -> tuple[bool, str]:
    """Whether one row of one replicate was made again closely enough, and how closely."""
    old, new = (
        evaluated.evaluation.methods[row.method].splits[row.split] for evaluated in (stored, made)
    )
    before, after = stored.predictions, made.predictions
    said, says = (p.predicted[p.index(row.method)][p.splits == row.split] for p in (before, after))
    same_rows = np.array_equal(before.rows, after.rows) and len(said) == len(says)
    changed = int((said != says).sum()) if same_rows else len(said)
    detail = (
        f"{row.id}, replicate {stored.replicate}: worst error {old.worst:.4f}, now "
        f"{new.worst:.4f}; {changed:,} of {len(said):,} predictions differ"
    )
    beyond = [
        name
        for name, domain in old.domains.items()
        if name not in new.domains
        or abs(new.domains[name].error - domain.error)
        > tolerance(domain.error, domain.n, domain.errors is None)
    ]
    if exact and changed:
        return False, f"{detail}, and on this CPU none may"
    if beyond and not exact:
        return False, f"{detail}; beyond the tolerance on {', '.join(beyond[:5])}"
    return True, detail


def tolerance(error: float, rows: int, rmse: bool = False) -> float:
    if rmse:  # it has the label's unit, so the slack is a share of it
        return error * (SLACK + math.sqrt(2 / rows))
    return SLACK + 2 * math.sqrt(error * (1 - error) / rows)


def _run_stages(verified: Verification, copy: Project) -> None:
    project, records, data = verified.project, verified.records, verified.params.data
    first = verified.replicates[0].record
    values = _places(project, {"data.path": data.path, "data.mirror": data.mirror}, copy.root)
    values["replicates"] = list(verified.params.replicates)
    if verified.row is not None:
        values["methods"] = [_listed(verified.params, verified.rows[0])]
    text = with_values(read_text(first.step.folder(project) / PARAMS), values.items())
    copy.params_file.write_bytes(text.encode())

    pending = list(records.values())
    if data.path and not has_data(project, data):
        if is_bundle(project):
            raise InputError(f"The bundle lacks its data. Put it at {data.path} to train again.")
        shutil.copytree(project.output("download"), copy.output("download"))
        pending = pending[1:]
    alike = groupby(
        pending, lambda record: (_source_for(project, record, first), record.run.tags.get(_THREADS))
    )
    for number, ((source, _), group) in enumerate(alike):
        _extract(source, copy.root / f"source-{number}")
        _run(copy, copy.root / f"source-{number}", list(group))


def _listed(params: Params, row: Row) -> Listed:
    """The entry of `methods` that gives `row` alone."""
    algorithm = row.algorithm or row.method
    for entry, listed in zip(map(read_entry, params.methods), params.methods, strict=True):
        each = entry.method.endswith(EVERY_DOMAIN)
        prefix = entry.method.partition("-")[0] if entry.name == entry.method else entry.name
        if entry.name == row.method or (each and row.method.startswith(f"{prefix}-")):
            named = {"name": row.method, "method": algorithm}
            return row.method if isinstance(listed, str) else listed | named
    return row.method


def _places(project: Project, params: Mapping[str, Any], copy: Path) -> dict[str, Any]:
    """Where the project's data lies, as seen from the folder `copy`."""
    places = {key: params[key] for key in PLACES if params.get(key)}
    return {
        key: place if "://" in place else relative(locate(place, project.home), copy)
        for key, place in places.items()
    }


def _link_weights(project: Project, records: Iterable[Record], copy: Path, top: Path) -> None:
    """Local weights are not stored, and keep their name in a copy. No link is made above `top`."""
    for name in sorted({name for record in records for name in record.weights}):
        link, weights = copy / name, project.root / name
        if weights.exists() and not link.exists() and link.resolve().is_relative_to(top.resolve()):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(weights, link.parent.resolve()))


def _source_for(project: Project, record: Record, latest: Record) -> Path:
    """The latest source if it has the stage's code, as it does under DVC: one process will do."""
    archive = latest.step.folder(project) / SOURCE
    if record.code.items() <= source_hashes(archive).items():
        return archive
    return source_of(project, record)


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
    shared = ("MLFLOW_", "DVC_", "ADAME_CACHE", "ADAME_RUN")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(shared)}
    environment["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(source), os.getenv("PYTHONPATH")])
    )
    environment.pop("OMP_NUM_THREADS", None)
    if (threads := records[0].run.tags.get(_THREADS, "default")) != "default":
        environment["OMP_NUM_THREADS"] = threads  # their number decides the order of each sum
    cut = {record.step.name: json.loads(record.run.tags.get(CUT_TAG, "[]")) for record in records}
    environment[CUT_VARIABLE] = json.dumps(cut)
    stages = [record.step.command.removeprefix("adame ") for record in records]
    command = [sys.executable, "-P", "-c", _RUN_STAGES, *stages]
    if subprocess.run(command, cwd=copy.root, env=environment, stdout=2, check=False).returncode:
        raise AdameError(
            "The stored code stopped, for the reason above, so nothing was compared. The project "
            "is unchanged. `adame trace ROW --json` lists the package versions that it ran with."
        )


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
