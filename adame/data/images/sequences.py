"""Sequences of images that read nothing until they are indexed, and are cheap to pickle."""

import os
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np

from adame.core.arrays import Ints
from adame.errors import InputError

IMAGES_AT_ONCE = 64

T = TypeVar("T")

PACKED_BYTES = "images.bin"
PACKED_OFFSETS = "offsets.npy"


class Lazy(Sequence[T]):
    """Gives negative indices and slices to a class that has `__len__` and `_item`."""

    @abstractmethod
    def _item(self, row: int) -> T: ...

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        rows = range(len(self))
        if isinstance(index, slice):
            return [self._item(row) for row in rows[index]]
        return self._item(rows[index])


@dataclass(frozen=True, eq=False)
class Selected(Lazy[T]):
    """Some rows of another sequence."""

    items: Sequence[T]
    rows: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def _item(self, row: int) -> T:
        return self.items[int(self.rows[row])]


class Chained(Lazy[T]):
    """Several sequences, end to end."""

    def __init__(self, parts: Sequence[Sequence[T]]) -> None:
        self.parts, self._starts = parts, np.cumsum([0, *map(len, parts)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _item(self, row: int) -> T:
        part = int(np.searchsorted(self._starts, row, side="right")) - 1
        return self.parts[part][row - int(self._starts[part])]


@dataclass(frozen=True, eq=False)
class LinkedImages(Lazy[Path]):
    """Image files that stay where they are, because there are too many to copy."""

    given: str | None
    """`data.path` as the user wrote it. It is stored in place of `folder`, so projects can move."""
    folder: Path
    names: Sequence[str]
    """POSIX paths relative to `folder`."""

    def __len__(self) -> int:
        return len(self.names)

    def _item(self, row: int) -> Path:
        return self.folder / self.names[row]


@dataclass(frozen=True, eq=False)
class PackedImages(Lazy[bytes]):
    """Encoded images that lie end to end in one file. It pickles as its folder."""

    folder: Path

    @cached_property
    def offsets(self) -> Ints:
        """(n + 1,) where each image starts, then where the last one ends."""
        offsets: Ints = np.load(self.folder / PACKED_OFFSETS)
        return offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def _item(self, row: int) -> bytes:
        # Pages read through a memory map would count as this process's, up to the whole file.
        start, end = self.offsets[row : row + 2].tolist()
        with (self.folder / PACKED_BYTES).open("rb") as file:
            file.seek(start)
            return file.read(end - start)

    def __reduce__(self) -> tuple[type["PackedImages"], tuple[Path]]:
        return PackedImages, (self.folder,)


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
