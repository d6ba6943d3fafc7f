"""The state of one training run, saved whole or not at all."""

import glob
import logging
import os
import time
import zipfile
from pathlib import Path
from typing import Any

import torch

from adame.errors import InputError, TrainingError
from adame.storage import atomic

_VERSION = 1
_log = logging.getLogger(__name__)


class Checkpoint:
    """A file that is rewritten every ADAME_CHECKPOINT_SECONDS.

    `task` is a hash of what is being trained. A file with another hash is not resumed from.
    """

    def __init__(self, path: Path, task: str) -> None:
        self._path = path
        self._header = {"format": _VERSION, "task": task}
        self._interval = _interval()
        self._written = time.monotonic()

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
        return time.monotonic() - self._written >= self._interval

    def write(self, state: dict[str, Any]) -> None:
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
        self._written = time.monotonic()


def _interval() -> float:
    text = os.environ.get("ADAME_CHECKPOINT_SECONDS") or "60"
    try:
        if float(text) >= 0:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"ADAME_CHECKPOINT_SECONDS is {text!r}. Give a number of seconds, 0 or more.")
