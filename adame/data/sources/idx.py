"""Reads the idx files in which MNIST and Fashion-MNIST are published."""

import gzip
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from adame.errors import InputError

_UNSIGNED_BYTES = b"\0\0\x08"


def read_split(folder: Path, prefix: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The images, (n, height, width), and labels, (n,), whose files start with `prefix`."""
    images = _read(folder / f"{prefix}-images-idx3-ubyte", dimensions=3)
    labels = _read(folder / f"{prefix}-labels-idx1-ubyte", dimensions=1)
    if len(images) != len(labels):
        raise InputError(
            f"{folder}: the {prefix} files hold {len(images):,} images but {len(labels):,} labels. "
            "Copy them again."
        )
    return images, labels


def _read(plain: Path, dimensions: int) -> NDArray[np.uint8]:
    path = plain if plain.is_file() else plain.with_suffix(".gz")
    if not path.is_file():
        raise InputError(
            f"{path.parent} has no {path.name}. Set data.path to the folder of the four idx files."
        )
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        if content[:4] != _UNSIGNED_BYTES + bytes([dimensions]):
            raise ValueError("its header is wrong")
        shape = np.frombuffer(content, ">u4", count=dimensions, offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is not a whole idx file ({error}). Copy it again.") from error
