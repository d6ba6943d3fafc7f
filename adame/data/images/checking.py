"""Many images at once: sequences that read them on demand, and the check that all decode."""

import os
import threading
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from joblib import Parallel, cpu_count, delayed

from adame.data.examples import Note
from adame.data.images.decoding import UnreadableImageError, open_image
from adame.data.images.sequences import Lazy
from adame.data.readers.formats import parquet_batches
from adame.errors import InputError
from adame.provenance.hashing import digest_bytes, digest_file

IMAGES_AT_ONCE = 64


def cell_image(cell: object, folder: Path) -> bytes | Path:
    """A table's cell as bytes or a file. An empty cell gives no bytes, which do not decode."""
    if isinstance(cell, dict):  # as Hugging Face stores images
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, bytes | bytearray | memoryview):
        return bytes(cell)
    if not isinstance(cell, str | os.PathLike) or not (text := os.fspath(cell).strip()):
        return b""
    path = folder / text
    if "\\" in text and not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on long names
        return folder / text.replace("\\", "/")
    return path


class ParquetImages(Lazy[bytes | Path]):
    """Quick in order. A step back reads its row group again from the start."""

    def __init__(self, path: Path, column: str) -> None:
        self.path, self.column, self._lock = path.absolute(), column, threading.Lock()
        metadata = pq.read_metadata(path)
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        self._group_starts = np.cumsum([0, *sizes])
        self._seek(0)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.column)

    def __len__(self) -> int:
        return int(self._group_starts[-1])

    def _seek(self, group: int) -> None:
        self._batches = parquet_batches(self.path, [self.column], IMAGES_AT_ONCE, group)
        self._start = int(self._group_starts[group])
        self._cells: Sequence[Any] = ()

    def _item(self, row: int) -> bytes | Path:
        group = int(np.searchsorted(self._group_starts, row, side="right")) - 1
        with self._lock:
            if row < self._start or self._group_starts[group] > self._start + len(self._cells):
                self._seek(group)
            while row >= self._start + len(self._cells):
                self._start += len(self._cells)
                self._cells = next(self._batches).column(0)
            return cell_image(self._cells[row - self._start].as_py(), self.path.parent)


class ZipImages(Lazy[bytes]):
    def __init__(self, path: Path) -> None:
        self.path, self._archive = path.absolute(), zipfile.ZipFile(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    def __len__(self) -> int:
        return len(self._archive.filelist)

    def _item(self, row: int) -> bytes:
        entry = self._archive.filelist[row]
        try:
            return self._archive.read(entry)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise InputError(
                f"{self.path}: cannot unpack {entry.filename} ({error}). Unpack the archive "
                "yourself, and give the folder."
            ) from error


def check_images(
    items: Iterable[bytes | Path], names: Sequence[str]
) -> tuple[list[str], dict[int, Note]]:
    """Decode every image. Gives the digest of each good one, and each other's fault by index."""
    digests: list[str] = []
    faults: dict[int, Note] = {}
    # Pillow decodes outside the interpreter's lock.
    threads = Parallel(min(8, cpu_count()), backend="threading", batch_size=16)
    for index, outcome in enumerate(threads(map(delayed(_outcome), items))):
        if isinstance(outcome, str):
            digests.append(outcome)
        else:
            # A table's row number alone would not say which file is meant.
            name = names[index]
            if outcome.name and not outcome.name.endswith(name):
                name = f"{name} ({outcome.name})"
            faults[index] = Note(name, outcome.reason)
    return digests, faults


def unreadable_error(source: object, faults: Sequence[Note], advice: str, most: int) -> InputError:
    lines = [f"  {fault.what}: {fault.why}" for fault in faults[:most]]
    return InputError(
        "\n".join([f"{source}: {len(faults):,} of the images cannot be read.", *lines, advice])
    )


def _outcome(item: bytes | Path) -> str | UnreadableImageError:
    try:
        open_image(item)
    except UnreadableImageError as error:
        return UnreadableImageError(item.as_posix() if isinstance(item, Path) else "", error.reason)
    return digest_bytes(item) if isinstance(item, bytes) else digest_file(item)
