"""Hashes of the installed source, which DVC cannot list as a dependency by path."""

from collections.abc import Sequence
from fnmatch import fnmatch
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from adame.hashing import digest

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
    files = source_files().items()
    return {name: path.read_bytes().replace(b"\r\n", b"\n") for name, path in files}


def source_hash(patterns: Sequence[str]) -> str:
    """Of the files that match a pattern, and none that starts with `!`."""
    hashes = {
        name: digest(content)
        for name, content in source_contents().items()
        if any(fnmatch(name, pattern) for pattern in patterns)
        and not any(fnmatch(f"!{name}", pattern) for pattern in patterns if pattern[0] == "!")
    }
    return digest(hashes)
