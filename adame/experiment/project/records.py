"""`run.json`: all that a stage logs, kept with its outputs.

The outputs are the truth and MLflow is a view of them. DVC can restore a stage's folder without
running it, on a machine whose store has never seen the run; the record is enough to log it again.
"""

import dataclasses
import math
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from adame.errors import InputError
from adame.experiment.project.layout import TUNE, Project, Step, ancestors, steps
from adame.provenance.hashing import digest
from adame.provenance.storage import read_json, write_json

RECORD = "run.json"
PROVENANCE = "provenance"
"""The subfolder with the `params.yaml` and the `source.zip` that the stage ran with."""

RESTORE = "Run `adame run`. If that cannot put it back, `adame verify` names a command that can."

Status: TypeAlias = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]


@dataclass
class Run:
    """One MLflow run. A child also gets its parent's params and tags."""

    name: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    """(step, value) by key."""
    children: list["Run"] = field(default_factory=list)

    def log(self, metrics: Mapping[str, float | None], step: int = 0) -> None:
        """Add metrics. A figure that does not exist, None or NaN, is left out."""
        for key, value in metrics.items():
            if value is not None and math.isfinite(value):
                self.metrics.setdefault(key, []).append((step, float(value)))

    def family(self) -> Iterator["Run"]:
        yield self
        yield from self.children


@dataclass
class Record:
    stage: str
    replicate: int | None
    experiment: str
    run: Run
    params: dict[str, Any]
    """By dotted key, for this stage and all that it rests on."""
    params_hash: str
    code: dict[str, str]
    """The hash of each source file that decides this stage's result."""
    code_hash: str
    """Covers `code`, and that of all earlier stages as they ran."""
    upstream: dict[str, str]
    """The run id of each step that was read, by a name such as `split@0`."""
    inputs: dict[str, str]
    """The `content_hash` of each of those steps. A step that is run again keeps it."""
    started: int
    """Milliseconds since 1970, like `ended`."""
    ended: int | None = None
    status: Status = "RUNNING"
    data_hash: str = ""
    """The content hash of the examples."""
    data_files: str = ""
    """`adame.data.sources.fingerprint` of the files that they were read from."""
    dataset: dict[str, Any] = field(default_factory=dict)
    """Its `name`, `source` and sizes."""
    outputs: dict[str, str] = field(default_factory=dict)
    """The hash of each file in the stage's folder, but for this record."""
    artifacts: list[str] = field(default_factory=list)
    """Those of `outputs` that MLflow holds too."""
    weights: dict[str, str | None] = field(default_factory=dict)
    """The content hash, or the hub's commit, of each pretrained model that it started from."""

    @property
    def step(self) -> Step:
        return Step(self.stage, self.replicate)

    @property
    def content_hash(self) -> str:
        """The hash of what the stage computed."""
        return digest({k: v for k, v in self.outputs.items() if not k.startswith(PROVENANCE)})


def write_record(record: Record, folder: Path) -> None:
    write_json(folder / RECORD, dataclasses.asdict(record))


def read_record(folder: Path, fix: str = RESTORE) -> Record:
    try:
        return as_record(read_json(folder / RECORD, fix=fix))
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{folder / RECORD} is damaged. {fix}") from None


def as_record(content: Mapping[str, Any]) -> Record:
    """A record from the fields of a `run.json`."""
    known = {part.name for part in dataclasses.fields(Record)} & set(content)
    return Record(**{**{name: content[name] for name in known}, "run": _as_run(content["run"])})


def require_record(project: Project, step: Step) -> Record:
    """The step's record, or an error that names the command to run."""
    folder = step.folder(project)
    if not (folder / RECORD).exists():
        raise InputError(
            f"{folder.relative_to(project.root).as_posix()} is missing. Run `{step.command}` "
            "first, or `adame run` for every stage. In a clone, `dvc pull` may fetch it."
        )
    return read_record(folder)


def lineage(project: Project, stage: str, replicate: int) -> list[Record]:
    """The records of `stage` and of all that it rests on, from the data onwards."""
    tuned = Step(TUNE, replicate).name in require_record(project, Step.of(stage, replicate)).inputs
    return [require_record(project, Step.of(name, replicate)) for name in ancestors(stage, tuned)]


def stored_records(project: Project) -> Iterator[tuple[Record, Path]]:
    """Each readable record among the outputs, with its folder."""
    found = {int(p.name) for p in project.root.glob("outputs/*/*") if p.name.isdecimal()}
    for step in steps(sorted(found), tuned=True):
        folder = step.folder(project)
        try:
            yield read_record(folder), folder
        except InputError:
            continue  # DVC makes it again


def _as_run(content: Mapping[str, Any]) -> Run:
    metrics = {
        key: [(step, value) for step, value in points] for key, points in content["metrics"].items()
    }
    children = [_as_run(child) for child in content["children"]]
    return Run(
        content["name"], content["id"], content["params"], content["tags"], metrics, children
    )
