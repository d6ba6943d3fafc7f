"""One stage's run: checks its inputs, records it, and swaps its output in once it is whole."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from adame.errors import AdameError
from adame.experiment.params.sections import Params, flatten, parse_params
from adame.experiment.params.yaml_file import with_values
from adame.experiment.project.freshness import check_data, fresh_inputs, params_hash
from adame.experiment.project.ignoring import ignore_data
from adame.experiment.project.outputs import Outputs
from adame.experiment.project.paths import Project
from adame.experiment.project.pipeline import Step, sections
from adame.experiment.project.places import located, made_relative
from adame.experiment.project.provenance import environment_tags, save_provenance
from adame.experiment.project.records import Record, Run, write_record
from adame.experiment.project.stage_code import outside_code, stage_code
from adame.experiment.tracking.redaction import redact
from adame.experiment.tracking.store import Store, StoreError, experiment_name
from adame.experiment.tracking.tracker import Tracker, now, store_ids, sync
from adame.jobs.origin import gpu_in_use
from adame.provenance.hashing import digest, digest_files
from adame.provenance.storage import swap_in


@dataclass(eq=False)
class StageRun:
    """All that a stage's own code is given."""

    project: Project
    params: Params
    folder: Path
    """Where to write. It becomes the stage's output if the stage succeeds."""
    record: Record
    store: Store
    tracker: Tracker

    @property
    def replicate(self) -> int | None:
        return self.record.replicate

    @property
    def run(self) -> Run:
        return self.record.run

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.project, self.replicate)

    def child(self, name: str) -> Run:
        """A run nested in the stage's, for one method."""
        run = Run(_run_name(name, self.record), tags={"adame.method": name})
        self.run.children.append(run)
        self.tracker.announce(run)
        return run

    def attach(self, file: Path) -> None:
        """Make a file in `folder` an artifact of the run too."""
        self.record.artifacts.append((self.folder / file).relative_to(self.folder).as_posix())

    def run_id(self, recorded: str) -> str:
        """The store's id for an earlier run."""
        return self._store_ids.get(recorded, recorded)

    @cached_property
    def _store_ids(self) -> dict[str, str]:
        return store_ids(self.store)


@contextmanager
def open_stage(
    project: Project, params_text: str, step: Step, warn: Callable[[str], None]
) -> Iterator[StageRun]:
    """Run the block as `step`. If it fails, so does the run, and the last output stays."""
    params = parse_params(params_text)
    if moved := made_relative(params.data, project.home):  # Records go into git and into exports.
        params = parse_params(params_text := with_values(params_text, moved.items()))
    ignore_data(project.home, located(params.data, project.home), warn)
    if mirror := params.data.mirror:
        params_text = params_text.replace(mirror, redact(mirror))
    store = Store(project)
    inputs = fresh_inputs(project, params, step)
    if inputs and "DVC_STAGE" not in os.environ:  # DVC has just checked it
        check_data(project, params, inputs["download"])
    with _scratch(project, step) as folder:
        record = _new_record(project, params, step, inputs)
        with suppress(StoreError):  # the tracker reports it
            sync(store)
        tracker = Tracker(store, record, warn)
        tracker.start()
        try:
            if step.stage != "report":  # `results/` goes into git
                record.artifacts += save_provenance(params_text, outside_code(params), folder)
            yield StageRun(project, params, folder, record, store, tracker)
            if gpu := gpu_in_use():  # scoring needs no job, so no job's notes tell of it
                record.run.tags["hardware.gpu"] = gpu
            if step.stage == "report":  # The store has the name already, and git must not get it.
                record.run.tags.pop("mlflow.user", None)
            record.outputs = digest_files(folder)
            record.status, record.ended = "FINISHED", now()
            write_record(record, folder)
            swap_in(folder, step.folder(project))
        except BaseException as error:
            record.status = "FAILED" if isinstance(error, Exception) else "KILLED"
            record.ended = now()
            record.run.tags["adame.error"] = redact(f"{type(error).__name__}: {error}")
            tracker.finish(folder)
            raise
        tracker.finish(step.folder(project))


def _new_record(project: Project, params: Params, step: Step, inputs: dict[str, Record]) -> Record:
    values = flatten(params, sections(step.stage))
    if params.data.mirror:  # a signed address is a credential
        values["data.mirror"] = redact(params.data.mirror)
    code = stage_code(params, step.stage).hashes
    tags = {
        "adame.stage": step.stage,
        "adame.recipe": params.recipe,
        "mlflow.source.name": step.command,
        **environment_tags(project),
    }
    if step.replicate is not None:
        tags["adame.replicate"] = str(step.replicate)
    if name := os.environ.get("DVC_EXP_NAME"):
        tags["dvc.experiment"] = name
    if "DVC_STAGE" in os.environ:
        tags["dvc.stage"] = step.name
    record = Record(
        step.stage,
        step.replicate,
        experiment_name(params.recipe),
        Run(step.stage, tags=tags),
        params=values,
        params_hash=params_hash(values),
        code=code,
        code_hash=digest(code, sorted({one.code_hash for one in inputs.values()})),
        upstream={name: one.run.id for name, one in inputs.items()},
        inputs={name: one.content_hash for name, one in inputs.items()},
        started=now(),
    )
    record.run.name = _run_name(step.stage, record)
    if download := inputs.get("download"):
        record.data_hash, record.data_files = download.data_hash, download.data_files
        record.dataset = download.dataset
    return record


def _run_name(what: str, record: Record) -> str:
    """Such as `adame r0 3fa9c1`. The last word tells settings apart."""
    replicate = "" if record.replicate is None else f" r{record.replicate}"
    setting = record.run.tags.get("dvc.experiment", record.params_hash[:6])
    return f"{what[:200]}{replicate} {setting[:40]}"


@contextmanager
def _scratch(project: Project, step: Step) -> Iterator[Path]:
    parent = project.output(".partial")
    parent.mkdir(parents=True, exist_ok=True)
    folder, lock = parent / step.name, FileLock(parent / f"{step.name}.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise AdameError(
            f"{step.name} is already running in this project. Wait for it, or run the other "
            "setting in a copy: dvc exp run --temp -S KEY=VALUE"
        ) from None
    try:
        shutil.rmtree(folder, ignore_errors=True)  # what a killed stage left
        folder.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
