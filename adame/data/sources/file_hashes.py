"""Hashes many files, and reads again only those that have been written since the last time."""

import os
import stat
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Ints
from adame.provenance.hashing import digest, digest_bytes, digest_file
from adame.provenance.storage import atomic

UNREADABLE = b"unreadable"
"""Stands for the hash of a file that is missing or cannot be opened."""

_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_BATCH = 20_000  # files between saves, so that an interrupted first pass is not lost
_THREADS = 8  # hides the latency of network disks
# A file this fresh could be written again within one tick of a coarse clock, unnoticed.
_SETTLE_NS = 2 * 10**9


def list_files(folder: Path) -> list[str]:
    """The sorted POSIX paths of the files below `folder`, through links, less hidden clutter."""
    names: list[str] = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        inside = Path(parent).relative_to(folder)
        above = {os.path.realpath(folder / step) for step in (inside, *inside.parents)}
        shown = (name for name in folders if not is_clutter(name))
        folders[:] = [name for name in shown if os.path.realpath(Path(parent, name)) not in above]
        prefix = "".join(f"{part}/" for part in inside.parts)
        names += (prefix + name for name in files if not is_clutter(name))
    return sorted(names)


def hash_files(
    folder: Path,
    names: Sequence[str],
    cache: Path,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> NDArray[np.bytes_]:
    """(n,) the content hash of each file, as `S32`. `names` are absolute or start from `folder`."""
    memo, known = cache / f"files-{digest(str(folder.resolve()))}.npy", {}
    with suppress(OSError, ValueError, EOFError):  # A lost or damaged memo costs only time.
        known = dict(zip(*np.load(memo).tolist(), strict=True))
    stamps = np.array([_stamp(folder, name) for name in names], "S32")
    hashes = np.array([known.get(stamp, UNREADABLE) for stamp in stamps.tolist()], "S32")
    stale = np.flatnonzero((hashes == UNREADABLE) & (stamps != b""))

    def read(rows: Ints) -> None:
        for row in rows:
            with suppress(OSError):
                hashes[row] = digest_file(folder / names[row])

    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(stale), _BATCH):
            progress(start, len(stale))
            list(pool.map(read, np.array_split(stale[start : start + _BATCH], _THREADS)))
            with atomic(memo) as scratch:
                np.save(scratch, [stamps, hashes])
    if len(stale):
        progress(len(stale), len(stale))
    return hashes


def digest_listing(names: Sequence[str], hashes: NDArray[np.bytes_]) -> str:
    """One hash for these files' names and contents."""
    return digest(os.fsencode("\0".join(names)), hashes)


def is_clutter(name: str) -> bool:
    """A hidden or system file or folder, which is neither read nor hashed."""
    return name.startswith(".") or name.lower() in _CLUTTER


def _stamp(folder: Path, name: str) -> str:
    """Changes whenever the file may have. Empty where there is no regular file.

    The ctime shows two files swapped after an archive gave them all one mtime.
    """
    try:
        found = os.stat(os.path.join(folder, name))  # noqa: PTH116, PTH118 - `Path` costs more
    except (OSError, ValueError):
        return ""
    fresh = abs(time.time_ns() - found.st_mtime_ns) < _SETTLE_NS
    facts = name, found.st_size, found.st_mtime_ns, found.st_ctime_ns, fresh and time.time_ns()
    return digest_bytes(repr(facts).encode()) if stat.S_ISREG(found.st_mode) else ""
