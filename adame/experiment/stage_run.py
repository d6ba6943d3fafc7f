"""One stage's run: checks its inputs, records it, and swaps its output in once it is whole.

The record says what the stage ran with: the source code, the params, git, packages and hardware.
"""

import getpass
import os
import platform
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from adame.errors import AdameError
from adame.experiment.params.sections import Params, flatten, located, made_relative, parse_params
from adame.experiment.params.yaml_file import with_values
from adame.experiment.project.environment import REQUIREMENTS, requirements
from adame.experiment.project.freshness import (
    check_data,
    fresh_inputs,
    params_hash,
    plugin_code,
    stage_code,
)
from adame.experiment.project.ignoring import ignore_data
from adame.experiment.project.layout import Project, Step, sections
from adame.experiment.project.outputs import Outputs
from adame.experiment.project.records import PROVENANCE, Record, Run, write_record
from adame.experiment.tracking.failures import redact
from adame.experiment.tracking.store import Store, StoreError, experiment_name
from adame.experiment.tracking.tracker import Tracker, now, store_ids, sync
from adame.jobs.origin import gpu_in_use
from adame.provenance.hashing import digest, digest_files
from adame.provenance.source import source_contents, source_hash
from adame.provenance.storage import swap_in, write_zip

_PACKAGES = (
    "adame-ml",
    "dvc",
    "mlflow",
    "numpy",
    "pandas",
    "pillow",
    "scikit-learn",
    "scipy",
    "timm",
    "torch",
    "torchvision",
    "transformers",
    "wilds",
)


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
            code = plugin_code(params)
            if step.stage == "report":  # `results/` goes into git
                (folder / REQUIREMENTS).write_bytes(requirements(code.versions).encode())
                record.artifacts.append(REQUIREMENTS)
            else:
                record.artifacts += save_provenance(params_text, code.outside, folder)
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
        code_hash=digest(code, sorted({read.code_hash for read in inputs.values()})),
        upstream={name: read.run.id for name, read in inputs.items()},
        inputs={name: read.content_hash for name, read in inputs.items()},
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


def save_provenance(params_text: str, outside: dict[str, bytes], folder: Path) -> list[str]:
    """Keep the params file and the source, committed or not. Equal sources give equal bytes."""
    write_zip(folder / PROVENANCE / "source.zip", source_contents() | outside)
    (folder / PROVENANCE / "params.yaml").write_bytes(params_text.encode())
    return [f"{PROVENANCE}/params.yaml", f"{PROVENANCE}/source.zip"]


def environment_tags(project: Project) -> dict[str, str]:
    tags = {
        "adame.source_hash": source_hash(),
        "version.python": platform.python_version(),
        **_git_tags(project),
        **hardware_tags(),
    }
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            tags[f"version.{package}"] = metadata.version(package)
    with suppress(KeyError, OSError):  # a container's user may have no name
        tags["mlflow.user"] = getpass.getuser()
    return tags


def hardware_tags() -> dict[str, str]:
    """All that can change the last digits of a result. A GPU is named once it has been used."""
    about = {}
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        about = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    flags = about.get("flags", "").split()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return {
        "hardware.system": f"{platform.system()} {platform.machine()}",
        "hardware.cpu": about.get("model name") or platform.processor() or "unknown",
        "hardware.instructions": " ".join(
            flag for flag in ("avx2", "avx512f", "avx512_bf16", "amx_bf16") if flag in flags
        ),
        "hardware.cores": str(cores),
        "hardware.threads": os.environ.get("OMP_NUM_THREADS") or "default",
        "hardware.memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "hardware.gpu": gpu_in_use() or "none",
    }


def _git_tags(project: Project) -> dict[str, str]:
    commit = _output(["git", "rev-parse", "HEAD"], project.root)
    if not commit:
        return {}
    products = (":!dvc.lock", ":!results")  # the pipeline itself changes these
    changes = ["git", "--no-optional-locks", "status", "--porcelain", "--", ".", *products]
    dirty = bool(_output(changes, project.root))
    return {"mlflow.source.git.commit": commit, "adame.git.dirty": str(dirty).lower()}


def _output(command: list[str], folder: Path) -> str:
    """What the command prints, or nothing if it is missing or fails."""
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()
