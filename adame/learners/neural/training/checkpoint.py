"""The state of one training run, saved whole or not at all.

Training pauses only to copy the state to the host's memory. A write that fails stops the job.

A checkpoint is replaced whole or not at all. Training pauses only to copy it to the host's memory.
The wait until the next is at least 20 times as long as this one took. A write that fails stops the
job.
"""

import glob
import logging
import os
import time
import zipfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from adame.errors import InputError, TrainingError
from adame.provenance.storage import atomic

_VERSION = 1
_SPACING = 20  # so that the disk is busy for a twentieth of the time at most
_log = logging.getLogger(__name__)


class Checkpoint:
    """A file that a background thread rewrites, at most every ADAME_CHECKPOINT_SECONDS.

    `task` is a hash of what is being trained. A file with another hash is not resumed from.
    """

    def __init__(self, path: Path, task: str) -> None:
        self._path = path
        self._header = {"format": _VERSION, "task": task}
        self._interval = _interval()
        self._next = time.monotonic() + self._interval
        self._thread = ThreadPoolExecutor(1, "adame-checkpoint")
        self._writing: Future[None] | None = None

    def read(self) -> dict[str, Any] | None:
        """The saved state, or None when training has to start from its first step."""
        for left_by_a_kill in self._path.parent.glob(f".partial-*-{glob.escape(self._path.name)}"):
            left_by_a_kill.unlink(missing_ok=True)
        if not self._path.exists():
            return None
        try:
            with zipfile.ZipFile(self._path) as archive:  # torch.load skips the checksums
                if archive.testzip() is not None:
                    raise ValueError("wrong checksum")
            saved = torch.load(self._path, map_location="cpu", weights_only=True)
            state: dict[str, Any] = saved.pop("state")
        except MemoryError:
            raise
        except Exception:  # A damaged archive can fail in any way, and the remedy is the same.
            _log.warning("The checkpoint %s is damaged, so its training starts again.", self._path)
            return None
        return state if saved == self._header else None

    def due(self) -> bool:
        """False while a write is under way. Raises if the last one failed."""
        if self._writing and not self._writing.done():
            return False
        self.wait()
        return time.monotonic() >= self._next

    def write(self, state: dict[str, Any]) -> None:
        """Returns once `state` is copied. With an interval of 0, once it is on the disk."""
        began = time.monotonic()
        copy = tree_map_only(torch.Tensor, lambda part: part.detach().to("cpu", copy=True), state)
        self._writing = self._thread.submit(self._save, copy, began)
        if not self._interval:
            self.wait()

    def wait(self) -> None:
        """Until the last write has ended. Raises if it failed."""
        if self._writing:
            self._writing.result()

    def close(self) -> None:
        """Let a write end, and keep its failure from hiding whatever stopped training."""
        self._thread.shutdown()

    def _save(self, state: dict[str, Any], began: float) -> None:
        try:
            with atomic(self._path) as scratch, scratch.open("wb") as file:
                torch.save({**self._header, "state": state}, file)
                file.flush()
                os.fsync(file.fileno())
        except (OSError, RuntimeError) as error:
            # torch raises a RuntimeError of its own while it handles the failed write.
            cause = error if isinstance(error, OSError) else error.__context__ or error
            raise TrainingError(
                f"Cannot write the checkpoint {self._path}: {cause}. Free some disk space and run "
                "again; training resumes from the last checkpoint."
            ) from error
        if self._interval:
            self._next = began + max(self._interval, _SPACING * (time.monotonic() - began))


def _interval() -> float:
    text = os.environ.get("ADAME_CHECKPOINT_SECONDS") or "60"
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise InputError(f"ADAME_CHECKPOINT_SECONDS is {text!r}. Give a number of seconds, 0 or more.")
