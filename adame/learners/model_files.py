"""A model's arrays on disk, as safetensors: no pickle, and equal arrays give equal bytes."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from adame.errors import InputError


def write_arrays(path: Path, **arrays: NDArray[Any]) -> None:
    path.write_bytes(save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    try:
        return load(path.read_bytes())
    except (FileNotFoundError, SafetensorError):
        raise InputError(f"{path} is missing or damaged. Restore it, or make it again.") from None
