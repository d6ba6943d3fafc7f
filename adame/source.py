"""Hashes of the installed source, which DVC cannot list as a dependency by path."""

from collections.abc import Iterable
from fnmatch import fnmatch
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from adame.hashing import digest

PACKAGES = {"adame": "adame", "stages": "adame_stages"}

TRAINING_CODE = (
    "adame/learners/*",
    "adame/core/gate.py",
    "adame/data/images.py",
    "adame/methods/jobs.py",
)
"""What a trained model depends on, besides its rows and params."""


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


def file_hashes(patterns: Iterable[str]) -> dict[str, str]:
    """The hash of each source file that matches a pattern. Line endings do not count."""
    patterns = tuple(patterns)
    return {
        name: digest(path.read_bytes().replace(b"\r\n", b"\n"))
        for name, path in source_files().items()
        if any(fnmatch(name, pattern) for pattern in patterns)
    }


def source_hash(patterns: Iterable[str]) -> str:
    return digest(file_hashes(patterns))
