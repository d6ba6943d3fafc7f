"""What a worker does with a job, on a cluster or in a process of its own.

A ticket is a few strings: the job and its inputs lie in a folder that both sides see. The worker
writes its progress there, and gives the job up once the coordinator has removed its file.
"""

import pickle
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from socket import gethostname
from typing import Any, TypeAlias

from adame.errors import AdameError
from adame.jobs.job import Result, run_job
from adame.learners.base import Workspace
from adame.provenance import imports, plugins
from adame.provenance.hashing import digest_bytes
from adame.provenance.source import source_hash

Ticket: TypeAlias = tuple[str, str, str]
"""The coordinator's `LIBRARY`, the path of the pickled job, and that file's hash."""

LIBRARY = source_hash(r"adame/(?!experiment/).*\.py")
"""Taken at import, so that a worker which outlives an upgrade is seen to run the old code."""

_REPORT_SECONDS = 0.5


def run_ticket(library: str, path: str, checksum: str) -> bytes:
    """The pickled `Result` of the job, or the pickled error that stopped it."""
    try:
        if library != LIBRARY:
            raise AdameError(
                f"The worker on {gethostname()} runs other source code than this command. "
                "Install the same adame-ml for both, and restart the workers."
            )
        return pickle.dumps(_run(Path(path), checksum))
    except AdameError as error:
        return pickle.dumps(error)
    except Exception:  # A bug. Its class may not survive pickling, and its traceback would not.
        report = f"A job failed on {gethostname()}:\n{traceback.format_exc()}"
        return pickle.dumps(RuntimeError(report))


def progress_file(job_file: Path) -> Path:
    """Holds the steps done and the steps in all."""
    return job_file.with_suffix(".progress")


def _run(path: Path, checksum: str) -> Result:
    job, cache, inputs_file, inputs_checksum, (folder, code) = _unpickle(path, checksum)
    plugins.use_folder(folder)
    if other := [name for name, content in code.items() if imports.current(name) != content]:
        raise AdameError(
            f"The worker on {gethostname()} lacks {other[0].removeprefix(imports.OUTSIDE)} as this "
            "command read it. If you edited it, run again. If not, install it there, or put the "
            "project on storage that every worker sees at the same path."
        )
    inputs, memo = _inputs(inputs_file, inputs_checksum, threading.get_ident())
    job = replace(job, task=replace(job.task, inputs=inputs))
    report = _reporter(progress_file(path))
    return run_job(job, cache, Workspace(cache / "inputs", progress=report, memo=memo))


@lru_cache(maxsize=2)
def _inputs(path: Path, checksum: str, thread: int) -> tuple[Any, dict[str, Any]]:
    """Inputs, read once for all jobs, and a memo, which threads must not share."""
    return _unpickle(path, checksum), {}


def _unpickle(path: Path, checksum: str) -> Any:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise AdameError(
            f"The worker on {gethostname()} cannot read {path} ({error.strerror}). Put the project "
            "and its cache on storage that every worker sees at the same path."
        ) from error
    # Others may be able to write to shared storage. The hash came from the coordinator itself.
    if digest_bytes(content) != checksum:
        raise AdameError(f"{path} changed on its way to the worker. Run again.")
    return pickle.loads(content)


def _reporter(path: Path) -> Callable[[int, int], None]:
    last = -_REPORT_SECONDS

    def report(done: int, total: int) -> None:
        nonlocal last
        if done < total and time.monotonic() - last < _REPORT_SECONDS:
            return
        last = time.monotonic()
        if not path.with_suffix(".job").exists():
            raise AdameError("The command that asked for this job has ended.")
        with suppress(OSError):
            path.write_text(f"{done} {total}\n")

    return report
