"""Hashes many files, and reads again only those that have been written since the last time."""

import os
import stat
import time
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from adame.arrays import Ints
from adame.hashing import digest, digest_file
from adame.storage import atomic

UNREADABLE = b"unreadable"
"""Stands for the hash of a file that is missing or cannot be opened."""

_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_FORMAT = 1
_BATCH = 20_000  # files between saves, so that an interrupted first pass is not lost
_THREADS = 8  # hides the latency of network disks
# A file this fresh could be written again within one tick of a coarse clock, unnoticed.
_SETTLE_NS = 2 * 10**9


def list_files(folder: Path) -> list[str]:
    """The sorted POSIX paths of the files below `folder`, through links, less hidden clutter."""
    names: list[str] = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        inside = Path(parent).relative_to(folder)
        above = {os.path.realpath(folder / one) for one in (inside, *inside.parents)}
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
    memo = cache / f"files-{digest(_FORMAT, str(folder.resolve()))}.npz"
    stamps = _stamps(folder, names)
    joined = np.frombuffer(os.fsencode("\0".join(names)), dtype=np.uint8)
    known_stamps, hashes = _recall(memo, joined, len(names))
    present = stamps[:, 0] >= 0
    hashes[(stamps != known_stamps).any(axis=1) | ~present] = UNREADABLE
    stale = np.flatnonzero((hashes == UNREADABLE) & present)
    stamps[np.abs(time.time_ns() - stamps[:, 1]) < _SETTLE_NS] = -1

    def read(rows: Ints) -> None:
        for row in rows:
            with suppress(OSError):
                hashes[row] = digest_file(folder / names[row])

    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(stale), _BATCH):
            progress(start, len(stale))
            list(pool.map(read, np.array_split(stale[start : start + _BATCH], _THREADS)))
            with atomic(memo) as scratch:
                np.savez(scratch, names=joined, stamps=stamps, hashes=hashes)
    if len(stale):
        progress(len(stale), len(stale))
    return hashes


def digest_listing(names: Sequence[str], hashes: NDArray[np.bytes_]) -> str:
    """One hash for these files' names and contents."""
    return digest(os.fsencode("\0".join(names)), hashes)


def is_clutter(name: str) -> bool:
    """A hidden or system file or folder, which is neither read nor hashed."""
    return name.startswith(".") or name.lower() in _CLUTTER


def _stamps(folder: Path, names: Sequence[str]) -> Ints:
    """(n, 3) the size, mtime and ctime of each file; -1 where there is no regular file.

    The ctime shows two files swapped after an archive gave them all one mtime.
    """
    prefix = f"{folder}{os.sep}"
    values: list[int] = []
    for name in names:
        try:
            # `Path` objects would cost more than the system call.
            found = os.stat(name if os.path.isabs(name) else prefix + name)  # noqa: PTH116, PTH117
        except (OSError, ValueError):
            found = None
        if found and stat.S_ISREG(found.st_mode):
            values += (found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        else:
            values += (-1, -1, -1)
    return np.array(values, dtype=np.int64).reshape(-1, 3)


def _recall(memo: Path, joined: NDArray[np.uint8], count: int) -> tuple[Ints, NDArray[np.bytes_]]:
    """The remembered stamps and hashes of the files named in `joined`."""
    stamps, hashes = np.full((count, 3), -1, dtype=np.int64), np.full(count, UNREADABLE, "S32")
    # A lost or damaged memo costs only time.
    with suppress(OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile):  # noqa: SIM117
        with memo.open("rb") as file:
            known = np.load(file)
            known_names = known["names"].tobytes()
            if known_names == joined.tobytes():
                return known["stamps"], known["hashes"]
            places = {name: place for place, name in enumerate(known_names.split(b"\0"))}
            found = np.array([places.get(name, -1) for name in joined.tobytes().split(b"\0")])
            hashes[found >= 0] = known["hashes"][found[found >= 0]]
            stamps[found >= 0] = known["stamps"][found[found >= 0]]
    return stamps, hashes
