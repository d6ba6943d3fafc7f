"""A study's `results/`: writes it as an MLflow run, finds its cells, and checks it."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from adame.data.names import listing, unknown_name
from adame.errors import AdameError, InputError
from adame.evaluation.report.table import FILE, Row
from adame.experiment.audit.links import BrokenLinkError, Caveat, Passed, differing
from adame.experiment.project.freshness import changed_code
from adame.experiment.project.layout import Project
from adame.experiment.project.records import RECORD, Record, Run, read_record, write_record
from adame.experiment.reporting.formats import markdown
from adame.experiment.stage_run import environment_tags
from adame.experiment.study.file import EXPERIMENT, projects, read_study
from adame.experiment.study.formats import joined_blocks, metrics, study_files
from adame.experiment.study.table import StudyTable, cell_id, join_tables
from adame.experiment.tracking.publishing import NOTE_TAG
from adame.experiment.tracking.store import Store, experiment_name
from adame.experiment.tracking.tracker import Tracker, now
from adame.provenance.hashing import digest, digest_files
from adame.provenance.imports import Code, follow
from adame.provenance.storage import atomic, read_json, swap_in, write_json

STAGE = "join"

_LINK, _FIX = "study", "adame run"


def note_outcomes(root: Project, failed: Sequence[str]) -> None:
    """All that the table rests on, in one file for DVC to depend on."""
    finished = {name: project for name, project in projects(root).items() if name not in failed}
    reports = {name: read_record(project.results).run.id for name, project in finished.items()}
    outcomes = {"reports": reports, "failed": failed, "code": digest(_code().hashes)}
    write_json(root.output("datasets.json"), outcomes)


def current_table(root: Project) -> StudyTable:
    """Of the data sets that finished when the study last ran."""
    study = read_study(root)
    reports = read_json(root.output("datasets.json"), "Run `adame run`.")["reports"]
    failed = [name for name in study.datasets if name not in reports]
    if len(failed) == len(study.datasets):
        raise failure(failed)
    return join_tables(root, study, failed)


def failure(failed: Sequence[str]) -> AdameError:
    return AdameError(
        f"These data sets failed, and are not in the table: {', '.join(failed)}. Their errors are "
        f"above. To see one again: cd {failed[0]} && adame run"
    )


def write_results(root: Project, table: StudyTable, warn: Callable[[str], None]) -> None:
    reports = {name: read_record(root.member(name).results) for name in table.tables}
    code, params_hash = _code().hashes, digest({n: r.params_hash for n, r in reports.items()})
    tags = {"adame.stage": STAGE, **environment_tags(root)}
    tags.pop("mlflow.user", None)  # `results/` goes into git
    tags[NOTE_TAG] = "\n\n".join(markdown(joined_blocks(table)[:1]))
    record = Record(
        STAGE,
        None,
        experiment_name(EXPERIMENT),
        Run(f"study {params_hash[:6]}", tags=tags),
        params={"datasets": list(reports), "failed": table.failed, "reference": table.reference},
        params_hash=params_hash,
        code=code,
        code_hash=digest(code),
        upstream={name: report.run.id for name, report in reports.items()},
        inputs={name: report.content_hash for name, report in reports.items()},
        started=now(),
    )
    for method, figures in metrics(table).items():
        record.run.log({f"{method}/{key}": value for key, value in figures.items()})
    with atomic(root.output("joined")) as folder:
        for name, text in study_files(table).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())
        record.outputs = digest_files(folder)
        record.artifacts, record.status, record.ended = list(record.outputs), "FINISHED", now()
        write_record(record, folder)
    swap_in(root.output("joined"), root.results)
    tracker = Tracker(Store(root), record, warn)
    tracker.start()
    tracker.finish(root.results)


def find_cells(root: Project, name: str | None) -> dict[str, str | None]:
    """The data sets that `name` selects, each with what it selects in that project's table.

    It is a cell, a data set, a data set and a method, or a method on every data set.
    """
    rows = stored_rows(root)
    dataset, _, rest = (name or "").partition("/")
    if any(row["dataset"] == dataset for row in rows):
        return {dataset: rest or None}
    if found := {row["dataset"]: name for row in rows if name in (None, row["method"])}:
        return found
    raise unknown_name("ROW", str(name), [row["id"] for row in rows])


def check_results(
    root: Project, verified: Mapping[str, Sequence[Row]]
) -> Iterator[Passed | Caveat]:
    """The study's table against the rows that its projects have just verified."""
    record, stored = _record(root), {row["id"]: row for row in stored_rows(root)}
    for name, rows in verified.items():
        for row in rows:
            counted = json.loads(json.dumps({**asdict(row), "id": cell_id(name, row)}))
            claimed = stored.get(counted["id"], {"id": None})
            if keys := [key for key in counted if claimed.get(key, counted[key]) != counted[key]]:
                problem = f"results/{FILE} differs from {name}/results/{FILE} in the {keys[0]}"
                raise BrokenLinkError(_LINK, f"{problem} of {counted['id']}.", _FIX)
    found = {name: was for name, was in digest_files(root.results).items() if name != RECORD}
    if edited := [name for name in differing(record.outputs, found) if name in record.outputs]:
        raise BrokenLinkError(_LINK, f"results/{edited[0]} is not as it was written.", _FIX)

    study, failed = read_study(root), record.params["failed"]
    if failed:
        yield Caveat(f"The table lacks {listing(failed)}, which failed.")
    if verified.keys() != record.inputs.keys():
        yield Passed(_LINK, "results has the same rows. Ranks and ratios need every data set")
    elif study.datasets.keys() != {*record.inputs, *failed}:
        raise BrokenLinkError(_LINK, "study.yaml lists other data sets than the table.", _FIX)
    elif changed_code(record) or _numpy(record.run.tags) != _numpy(environment_tags(root)):
        yield Caveat("Other code joined the table, so its ranks were checked by their hashes.")
    else:
        for name, text in study_files(join_tables(root, study, failed)).items():
            if text.encode() != _content(root.results / name):
                problem = f"results/{name} does not follow from the projects' results."
                raise BrokenLinkError(_LINK, problem, _FIX)
        yield Passed(_LINK, "results, joined again from each project's table and predictions")


def stored_rows(root: Project) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = read_json(root.results / FILE, "Run `adame run`.")["rows"]
    return rows


def _record(root: Project) -> Record:
    try:
        return read_record(root.results, "")
    except InputError as error:
        raise BrokenLinkError(_LINK, str(error), _FIX) from None


def _code() -> Code:
    return follow(["adame.experiment.study.formats"])


def _numpy(tags: Mapping[str, str]) -> str | None:
    """Only the same version draws the same intervals."""
    return tags.get("version.numpy")


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None
