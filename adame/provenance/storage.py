"""Writes that are whole or absent, and JSON files that carry a format version."""

import json
import shutil
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from adame.errors import InputError, NewerFormatError
from adame.migrations import newest_version, upgrade

_RESTORE = "Restore it, or make it again."


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, and move it to `path` if the block succeeds.

    A file replaces an older one. A folder does not: when two processes build the same cache
    entry, the first one stays.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
        try:
            scratch.replace(path)
        except OSError:
            if not (scratch.is_dir() and path.is_dir()):
                raise
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink(missing_ok=True)


def swap_in(folder: Path, target: Path) -> None:
    """By two renames, so that a kill never leaves half of a folder in `target`'s place."""
    old = folder.with_name(f"{folder.name}.old")
    shutil.rmtree(old, ignore_errors=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        shutil.move(target, old)
    shutil.move(folder, target)
    shutil.rmtree(old, ignore_errors=True)


def link_folder(source: Path, target: Path) -> None:
    """Copy a folder of weights, with hard links where the file system allows."""
    with atomic(target) as scratch:
        scratch.mkdir()
        for path in sorted(source.rglob("*")):
            copy = scratch / path.relative_to(source)
            if path.is_dir():
                copy.mkdir()
                continue
            try:
                copy.hardlink_to(path)
            except OSError:
                shutil.copyfile(path, copy)


def write_zip(path: Path, files: Mapping[str, bytes | Path]) -> None:
    """Equal files give equal bytes, since no time is stored."""
    with atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.compress_type = zipfile.ZIP_DEFLATED
            if isinstance(content, bytes):
                archive.writestr(entry, content)
                continue
            entry.file_size = content.stat().st_size  # a large one needs another header
            with content.open("rb") as source, archive.open(entry, "w") as packed:
                shutil.copyfileobj(source, packed)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write `content` in the newest version of its format, which the file's name selects."""
    stored = {"format": newest_version(path.name), **content}
    text = json.dumps(stored, indent=2, ensure_ascii=False)
    with atomic(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path, fix: str = _RESTORE) -> dict[str, Any]:
    """Read what any release's `write_json` wrote, as the newest version has it."""
    return upgrade(path.name, *read_as_stored(path, fix))


def read_as_stored(path: Path, fix: str = _RESTORE) -> tuple[dict[str, Any], int]:
    """A file's content and version before any migration, for a caller that checks its hash."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
        version = int(content.pop("format"))
    except FileNotFoundError:
        raise InputError(f"{path} is missing. {fix}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{path} is damaged. {fix}") from None
    if version > newest_version(path.name):
        raise newer_format(path, version, newest_version(path.name))
    return content, version


def newer_format(path: Path, found: int, known: int) -> NewerFormatError:
    return NewerFormatError(
        f"{path} has format {found}, and this release reads up to {known}. Upgrade adame-ml."
    )
