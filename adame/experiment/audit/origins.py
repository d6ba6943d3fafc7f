"""From what a user names (a row, a run, a model or a revision) to the records behind it."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from adame.errors import InputError
from adame.evaluation.report.table import Row
from adame.experiment.audit.archive import Archive
from adame.experiment.project.paths import Project
from adame.experiment.project.pipeline import Step
from adame.experiment.project.records import RECORD, Record, as_record, read_record, stored_records
from adame.experiment.reporting.formats import load_table
from adame.experiment.tracking.store import StoreError
from adame.model.folder import is_model_folder, read_manifest

WORKSPACE = "workspace"
_RUN_ID = re.compile(r"[0-9a-f]{32}")

FetchRevision: TypeAlias = Callable[[Project, str, Path], Project | None]
"""Copies a revision's records into a folder. That takes DVC, which only the commands import."""


@dataclass(frozen=True)
class Origin:
    name: str
    kind: str
    """`row`, `run`, `model`, `project` or `revision`."""
    heads: list[Record]
    """The last record of each replicate. It is `evaluate`'s, unless an earlier run was named."""
    method: str | None = None
    row: Row | None = None


def traced(archive: Archive, name: str) -> Origin:
    """A row comes first, so that a folder which shares its name changes nothing."""
    project = archive.store.project
    try:
        row = load_table(project.results).select(name)[-1]
    except InputError:
        if found := _model(archive, name) or _run(archive, name):
            return found
        if Path(name).is_dir():
            read_manifest(Path(name))  # says why it is no model
        raise
    heads = _evaluations(archive, read_record(project.results))
    return Origin(row.id, "row", heads, row.method, row)


def compared(archive: Archive, name: str, fetch_revision: FetchRevision) -> Origin:
    project = archive.store.project
    if name == WORKSPACE:
        return _of_project(archive, project, name, "project")
    if found := _model(archive, name) or _run(archive, name):
        return found
    if copy := fetch_revision(project, name, archive.scratch):
        return _of_project(archive, copy, name, "revision")
    if (Path(name) / "params.yaml").is_file():
        return _of_project(archive, Project.at(Path(name)), name, "project")
    raise InputError(
        f"{name!r} is no git revision, DVC experiment, MLflow run id, project or exported model. "
        f"`dvc exp list` names the experiments, and `{WORKSPACE}` is what is here now."
    )


def _model(archive: Archive, name: str) -> Origin | None:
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
    return Origin(name, "model", [head], about["method"])


def _run(archive: Archive, name: str) -> Origin | None:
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
    return Origin(run_id, "run", heads, run.tags.get("adame.method"))


def _of_project(archive: Archive, project: Project, name: str, kind: str) -> Origin:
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
    return Origin(name, kind, heads)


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
