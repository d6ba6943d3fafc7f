"""Hashes of the installed source, which DVC cannot list as a dependency by path."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from adame.provenance.hashing import digest

PACKAGES = {"adame": "adame", "stages": "adame_stages"}


@cache
def source_files() -> dict[str, Path]:
    """Every file of the product, by its path in a checkout."""
    files = {}
    for folder, package in PACKAGES.items():
        spec = find_spec(package)
        if spec is None or spec.origin is None:
            continue
        root = Path(spec.origin).parent
        for path in root.rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts and path.name[0] != ".":
                files[f"{folder}/{path.relative_to(root).as_posix()}"] = path
    return dict(sorted(files.items()))


@cache
def source_contents() -> dict[str, bytes]:
    """Read once, so that an edit during a long stage is not taken for the code that ran.

    Line endings do not count.
    """
    return _read_files()


def source_was_edited() -> bool:
    """Whether any file has changed since this process read it."""
    try:
        return source_contents() != _read_files()
    except FileNotFoundError:
        return True


def _read_files() -> dict[str, bytes]:
    files = source_files().items()
    return {name: path.read_bytes().replace(b"\r\n", b"\n") for name, path in files}


def source_hash(pattern: str = ".*") -> str:
    """Of the files whose whole path matches a regular expression."""
    files = source_contents().items()
    return digest({name: digest(text) for name, text in files if re.fullmatch(pattern, name)})
