"""Content hashes, the same on every machine."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

DIGEST_CHARS = 32  # an MLflow dataset digest holds 36


def digest(*parts: object) -> str:
    """Hash JSON values, bytes, arrays and dataclasses of them. Key order does not matter."""
    return digest_bytes(json.dumps(parts, sort_keys=True, default=_plain).encode())


def digest_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_CHARS]


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_CHARS]


def digest_files(folder: Path) -> dict[str, str]:
    """The hash of each file below `folder`, by its relative POSIX path."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): digest_file(path) for path in files}


def _plain(value: Any) -> object:
    if isinstance(value, np.ndarray) and value.dtype != object:
        return [value.dtype.str, value.shape, digest_bytes(value.tobytes())]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bytes):
        return digest_bytes(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"cannot hash a {type(value).__name__}")
