"""From what a user names (a row, a run, a model or a revision) to the records behind it.

The records and files of past stages are found in a project's outputs, or else in its store.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from adame.errors import InputError
from adame.evaluation.report.table import Row
from adame.experiment.audit.bundled import originals
from adame.experiment.project.layout import Project, Step, ancestors
from adame.experiment.project.records import (
    RECORD,
    Record,
    Run,
    as_record,
    read_record,
    stored_records,
)
from adame.experiment.reporting.formats import load_table
from adame.experiment.tracking.store import PARENT_TAG, RECORD_TAG, Store, StoreError
from adame.model.folder import is_model_folder, read_manifest
from adame.provenance.hashing import digest, digest_file

WORKSPACE = "workspace"
_RUN_ID = re.compile(r"[0-9a-f]{32}")

FetchRevision: TypeAlias = Callable[[Project, str, Path], Project | None]
"""Copies a revision's records into a folder. That takes DVC, which only the commands import."""


class Archive:
    def __init__(self, store: Store, scratch: Path) -> None:
        """`scratch` is for downloads."""
        self.store, self.scratch = store, scratch
        self.known: list[tuple[Record, Path | None]] = list(stored_records(store.project))
        """Each with the folder that holds its files, if that is on this machine."""

    def run(self, run_id: str) -> tuple[Record, Run] | None:
        """A stage's run or a method's, by its recorded id or by the store's."""
        if found := self._known_run(run_id):
            return found
        if (stored := self.store.find(run_id)) is None:
            return None
        tags = stored.data.tags
        owner = tags[PARENT_TAG] if "adame.method" in tags else stored.info.run_id
        folder = self.scratch / digest(owner)
        if not self.store.fetch(owner, RECORD, folder):
            raise InputError(
                f"The run {run_id} has no {RECORD}: it is {stored.info.status}, and only a stage "
                "of adame that has ended keeps one. `adame sync` closes those that were killed."
            )
        fix = f"It is the store's copy, for the run {owner}. Name that run's git revision instead."
        self.known.append((read_record(folder, fix), None))
        return self._known_run(stored.info.run_id) or self._known_run(tags.get(RECORD_TAG, ""))

    def input(self, record: Record, name: str) -> Record | None:
        """The record of a step that `record` read, or of a run that gave the same output."""
        recorded = record.upstream[name]
        if found := self._known_run(recorded):
            return found[0]
        for other, _ in self.known:
            if (other.step.name, other.content_hash) == (name, record.inputs[name]):
                return other
        return found[0] if (found := self.run(recorded)) else None

    def chain(self, record: Record) -> list[Record]:
        """All that can be found of what one replicate's `record` rests on, and `record` last."""
        stages = ancestors(record.stage, tuned=True)
        names = (Step.of(stage, record.replicate).name for stage in stages)
        found = (self.input(record, name) for name in names if name in record.upstream)
        return [*filter(None, found), record]

    def folder(self, record: Record, *names: str) -> Path:
        """A folder that holds these files of `record` as it wrote them."""

        def is_whole(folder: Path) -> bool:
            if not all((folder / name).is_file() for name in names):
                return False
            found = {name: digest_file(folder / name) for name in names} | originals(folder)
            return all(found[name] == record.outputs.get(name) for name in names)

        for other, folder in self.known:
            if folder and other.step == record.step and is_whole(folder):
                return folder
        folder = self.scratch / digest(record.run.id)
        if stored := self.store.find(record.run.id):
            for name in names:
                self.store.fetch(stored.info.run_id, name, folder)
        if not is_whole(folder):
            raise InputError(
                f"Neither outputs/ nor {self.store.name} has {' and '.join(names)} as the run "
                f"{record.run.id} ({record.run.name}) wrote them. Check out the revision that it "
                "belongs to and run `dvc pull`, or set MLFLOW_TRACKING_URI to its store."
            )
        return folder

    def _known_run(self, run_id: str) -> tuple[Record, Run] | None:
        pairs = ((record, run) for record, _ in self.known for run in record.run.family())
        return next((pair for pair in pairs if pair[1].id == run_id), None)


@dataclass(frozen=True)
class Subject:
    name: str
    kind: str
    """`row`, `run`, `model`, `project` or `revision`."""
    heads: list[Record]
    """The last record of each replicate. It is `evaluate`'s, unless an earlier run was named."""
    method: str | None = None
    row: Row | None = None


def traced(archive: Archive, name: str) -> Subject:
    """A row comes first, so that a folder which shares its name changes nothing."""
    project = archive.store.project
    try:
        row = load_table(project.results).select(name)[-1]
    except InputError:
        if found := model_or_run(archive, name):
            return found
        if Path(name).is_dir():
            read_manifest(Path(name))  # says why it is no model
        raise
    heads = _evaluations(archive, read_record(project.results))
    return Subject(row.id, "row", heads, row.method, row)


def compared(archive: Archive, name: str, fetch_revision: FetchRevision) -> Subject:
    project = archive.store.project
    if name == WORKSPACE:
        return _of_project(archive, project, name, "project")
    if found := model_or_run(archive, name):
        return found
    if copy := fetch_revision(project, name, archive.scratch):
        return _of_project(archive, copy, name, "revision")
    if (Path(name) / "params.yaml").is_file():
        return _of_project(archive, Project.at(Path(name)), name, "project")
    raise InputError(
        f"{name!r} is no git revision, DVC experiment, MLflow run id, project or exported model. "
        f"`dvc exp list` names the experiments, and `{WORKSPACE}` is what is here now."
    )


def model_or_run(archive: Archive, name: str) -> Subject | None:
    return _model(archive, name) or _run(archive, name)


def _model(archive: Archive, name: str) -> Subject | None:
    if not is_model_folder(Path(name)):
        return None
    about = read_manifest(Path(name))["provenance"]
    if "records" not in about:
        raise InputError(f"An estimator saved {name}, so no run lies behind it. See its README.md.")
    records = [as_record(content) for content in about["records"]]
    # The model's copy has no paths in it, so the run's own record is better where there is one.
    head = records[-1]
    with suppress(InputError, StoreError):
        head = found[0] if (found := archive.run(head.run.id)) else head
    archive.known += ((record, None) for record in records)
    return Subject(name, "model", [head], about["method"])


def _run(archive: Archive, name: str) -> Subject | None:
    """`name` is an id, or the address of a run's page."""
    linked = re.search(rf"\bruns[:/]/?({_RUN_ID.pattern})\b", name)
    run_id = linked[1] if linked else name.lower()
    if not _RUN_ID.fullmatch(run_id):
        return None
    if (found := archive.run(run_id)) is None:
        raise InputError(
            f"There is no run {run_id} in outputs/ or in {archive.store.name}. Check the id, the "
            "folder that you are in, and MLFLOW_TRACKING_URI."
        )
    record, run = found
    heads = _evaluations(archive, record) if record.stage == "report" else [record]
    return Subject(run_id, "run", heads, run.tags.get("adame.method"))


def _of_project(archive: Archive, project: Project, name: str, kind: str) -> Subject:
    """Its evaluations. If DVC has none, those that its table names may be in the store."""
    records = list(stored_records(project))
    archive.known += records
    heads = [record for record, _ in records if record.stage == "evaluate"]
    if (project.results / RECORD).exists() and (kind == "project" or not heads):
        heads = _evaluations(archive, read_record(project.results))
    if not heads:
        fix = "Run `adame run` there."
        if kind == "revision":
            fix = "Commit dvc.lock and results/ after `adame run`, or fetch them: dvc fetch -A"
        raise InputError(f"{name} has no results. {fix}")
    return Subject(name, kind, heads)


def _evaluations(archive: Archive, report: Record) -> list[Record]:
    heads = []
    for name in (name for name in report.upstream if Step.named(name).stage == "evaluate"):
        try:
            head = archive.input(report, name)
        except StoreError as error:
            raise StoreError(f"The output of {name} is not here. {error}") from error
        if head is None:
            raise InputError(
                f"The table came from a run of {name} that is neither in outputs/ nor in "
                f"{archive.store.name}. Fetch it with `dvc pull`, or make it with `adame run`."
            )
        heads.append(head)
    return heads
