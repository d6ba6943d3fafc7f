"""Images as uint8 arrays of one size, decoded once where there is room to keep them."""

import shutil
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from PIL import Image

from adame.core.arrays import Ints
from adame.data.images.decoding import open_image
from adame.data.inputs import Images, Inputs, require_inputs
from adame.learners.base import Workspace
from adame.learners.sharing import remembered
from adame.provenance.storage import atomic

Pixels: TypeAlias = NDArray[np.uint8]

MEMORY_LIMIT = 256 << 20
_CHUNK_BYTES = 8 << 20
_BATCHES_AHEAD = 3
_ENCODED_AT_ONCE = 128  # a file may be far larger than its resized pixels
_THREADED_SIZE = 64  # smaller images spend their time in Python, where threads only contend
_VERSION = 1


def pixel_reader(inputs: Inputs, size: int, workspace: Workspace) -> Callable[[Ints], Pixels]:
    """A function from rows to their (len(rows), size, size, 3) pixels.

    Each image is stretched to a square, so that no part of it is lost. The pixels are the same
    whether they come from the cache, from memory or straight from the files.
    """
    images, shape = require_inputs(inputs, Images, "This model"), (size, size, 3)
    stream = _Stream(images, size)
    needed = len(images) * size * size * 3
    name = f"pixels-v{_VERSION}-{images.digest}-{size}"
    if workspace.cache is not None and needed:
        path = workspace.cache / f"{name}.u8"
        with suppress(OSError):  # A full or read-only disk costs speed, and nothing else.
            if not _is_whole(path, needed):
                _write_cache(stream, path, needed)
            return replace(stream, cache=path)
    if needed > MEMORY_LIMIT:
        return stream
    return lambda rows: remembered(workspace, name, shape, images, rows, stream, np.uint8)


def resized(image: Image.Image, size: int) -> Image.Image:
    """The image as a square, resized in one direction and then in the other.

    Levels are rounded in between, so the order matters, and an ONNX file must know it. We fix it as
    Pillow 13 chooses it: the height goes first if it shrinks twice as much as the width.
    """
    height_first = image.height - size > max(0, 2 * (image.width - size))
    between = (image.width, size) if height_first else (size, image.height)
    bicubic = Image.Resampling.BICUBIC
    return image.resize(between, bicubic).resize((size, size), bicubic)


def cache_room(folder: Path) -> int:
    """The bytes that pixels may take. The other half of the free disk is for models."""
    return shutil.disk_usage(folder).free // 2


def read_ahead(
    read: Callable[[Ints], NDArray[Any]], batches: Iterable[Ints]
) -> Generator[NDArray[Any]]:
    """`read` of each batch. Images that the disk must give are read in the background."""
    if not isinstance(read, _Stream) or (read.cache and read.size < _THREADED_SIZE):
        yield from map(read, batches)
        return
    pool = ThreadPoolExecutor(1, "adame-read")
    pending: deque[Future[Pixels]] = deque()
    try:
        for rows in batches:
            pending.append(pool.submit(read, rows))
            if len(pending) > _BATCHES_AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class _Stream:
    images: Images
    size: int
    cache: Path | None = None

    def __call__(self, rows: Ints) -> Pixels:
        square = (self.size, self.size)
        if self.cache:  # mapped for one batch, so that the pages do not count as this process's
            return np.asarray(np.memmap(self.cache, mode="r").reshape(-1, *square, 3)[rows])
        pixels = np.empty((len(rows), *square, 3), np.uint8)

        def decode(index: int, item: bytes | Path) -> None:
            pixels[index] = np.asarray(resized(open_image(item), self.size))

        with ThreadPoolExecutor(thread_name_prefix="adame-decode") as pool:
            each = pool.map if self.size >= _THREADED_SIZE and len(rows) > 1 else map
            for first in range(0, len(rows), _ENCODED_AT_ONCE):
                some = rows[first : first + _ENCODED_AT_ONCE].tolist()
                items = (self.images.items[row] for row in some)
                list(each(decode, range(first, first + len(some)), items))
        return pixels


def _is_whole(path: Path, needed: int) -> bool:
    return path.is_file() and path.stat().st_size == needed


def _write_cache(stream: _Stream, path: Path, needed: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    count = len(stream.images)
    chunk = max(1, _CHUNK_BYTES * count // needed)
    with FileLock(path.with_suffix(".lock")):  # or each GPU's worker would write its own copy
        if _is_whole(path, needed):
            return
        for left_by_a_kill in path.parent.glob(f".partial-*-{path.name}"):
            left_by_a_kill.unlink()
        if needed > cache_room(path.parent):
            raise OSError("the cache would leave too little room")
        # Plain writes report a full disk. Writes through a map would kill the process with SIGBUS.
        with atomic(path) as scratch, scratch.open("wb") as file:
            for first in range(0, count, chunk):
                file.write(stream(np.arange(first, min(first + chunk, count))).data)
