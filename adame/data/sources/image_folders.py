"""Lists the images in a folder or a ZIP archive, and reads split, domain and class off the path."""

import contextlib
import os
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TypeAlias

import numpy as np

from adame.data.examples import Note
from adame.data.images.decoding import IMAGE_SUFFIXES
from adame.data.images.sequences import Selected, ZipImages
from adame.data.limits import check_expansion
from adame.data.names import listing, split_name, tidy
from adame.data.sources.file_hashes import is_clutter
from adame.errors import InputError

Parts: TypeAlias = tuple[str, ...]

# Phones write HEIC. Pillow cannot read it, and that should stop a run rather than shrink its data.
_SUFFIXES = IMAGE_SUFFIXES | {".heic", ".heif"}
_LAYOUT = "Arrange them as DOMAIN/CLASS/image, if you like under train/, val/ and test/."


@dataclass(frozen=True, eq=False)
class Folder:
    root: Path
    files: list[Parts]
    """The path of each image below `root`, sorted."""
    entries: list[int]
    """In an archive, the number of each image's entry."""
    notes: list[Note]

    def items(self, indices: Sequence[int]) -> Sequence[bytes | Path]:
        if self.root.is_dir():
            root = self.root.absolute()
            return [root.joinpath(*self.files[index]) for index in indices]
        return Selected(ZipImages(self.root), np.array([self.entries[index] for index in indices]))

    def names(self, indices: Sequence[int]) -> list[str]:
        return [_shown(self.files[index]) for index in indices]


def list_images(root: Path) -> Folder:
    found = _walk(root, (), frozenset()) if root.is_dir() else _unzip(root)
    images, hidden, others = [], set(), []
    folders: set[Parts] = set()
    parents: set[Parts] = set()
    for entry, parts in enumerate(found):
        inside = parts if parts[-1] else parts[:-1]
        parents.update(inside[:depth] for depth in range(len(inside)))
        system = next((depth for depth, part in enumerate(parts) if is_clutter(part)), None)
        if system is not None:
            hidden.add(_shown(parts[: system + 1]))
        elif PurePosixPath(parts[-1].strip()).suffix.lower() in _SUFFIXES:
            images.append((tuple(map(tidy, parts)), parts, entry))
        elif parts[-1]:
            others.append(_shown(parts))
        else:
            folders.add(inside)
    if not images:
        held = f", only {listing(sorted(others))}. If one is your table, give its path"
        raise InputError(f"{root} holds no images{held if others else ''}.")
    images.sort()
    left_out = {
        "hidden or system file": sorted(hidden),
        "not an image": sorted(others),
        "empty folder": sorted(map(_shown, folders - parents)),
    }
    notes = [Note(listing(names, 20), why) for why, names in left_out.items() if names]
    return Folder(root, [image[1] for image in images], [image[2] for image in images], notes)


def place_images(folder: Folder) -> tuple[dict[int, Parts], list[Note]]:
    """The split, domain and class of each image that has them, by its index in `folder.files`."""
    folders = [parts[:-1] for parts in folder.files]
    usual = Counter(map(len, folders)).most_common(1)[0][0]
    typical = {parts for parts in folders if len(parts) == usual}
    wrappers = 0  # an archive tends to wrap everything in one more folder
    while usual - wrappers > 2 and len(tops := {parts[wrappers] for parts in typical}) == 1:
        if split_name(tops.pop()):
            break
        wrappers += 1
    split_levels = [
        level - wrappers
        for level in range(wrappers, usual)
        if 2 * sum(bool(split_name(parts[level])) for parts in typical) > len(typical)
    ]
    depth = usual - wrappers
    has_splits = depth == 3 and bool(split_levels)
    only_splits = any(all(split_name(p[wrappers + at]) for p in typical) for at in split_levels)
    if not has_splits and (depth != 2 or only_splits):
        example = _shown(next(parts for parts in folder.files if len(parts) == usual + 1))
        raise InputError(f"{folder.root}: cannot tell the domain and class of {example}. {_LAYOUT}")

    prefix = next(iter(typical))[:wrappers]
    places, outside, deeper = {}, [], set()
    for index, parts in enumerate(folders):
        levels = list(parts[wrappers:][:depth])
        if parts[:wrappers] != prefix or len(levels) < depth:
            outside.append(_shown(folder.files[index]))
            continue
        split = split_name(name := levels.pop(split_levels[0])) if has_splits else ""
        if split is None:
            raise InputError(
                f"{folder.root}: the folder {name!r} of {_shown(folder.files[index])} is beside "
                "the splits, but is not train, val or test. Rename it or move it away."
            )
        if len(parts) > usual:
            if not has_splits and split_name(levels[0]):
                raise InputError(
                    f"{folder.root}: {_shown(parts)} is under a split, but most images are not. "
                    + _LAYOUT
                )
            deeper.add(_shown(parts))
        places[index] = (split, *levels)
    notes = {"not inside a DOMAIN/CLASS folder": outside, "read as part of the class above": deeper}
    return places, [Note(listing(sorted(at), 20), why) for why, at in notes.items() if at]


def _shown(parts: Parts) -> str:
    return "/".join(parts).encode(errors="backslashreplace").decode()


def _walk(folder: Path, above: Parts, ancestors: frozenset[Path]) -> Iterator[Parts]:
    """Like `_unzip`, and through links. A system folder, or a link that loops, is one file."""
    ancestors |= {folder.resolve()}
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise InputError(
            f"Cannot list {folder}: {error.strerror}. Check its permissions."
        ) from error
    if not entries:
        yield (*above, "")
    for entry in entries:
        path = Path(entry.path)
        is_folder = os.path.isdir(entry)  # noqa: PTH112 - false, not an error, for a link to itself
        if is_folder and not is_clutter(entry.name) and path.resolve() not in ancestors:
            yield from _walk(path, (*above, entry.name), ancestors)
        else:
            yield (*above, entry.name)


def _unzip(path: Path) -> Iterator[Parts]:
    """One path for each entry. That of a folder ends in an empty name."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, OSError) as error:
        raise InputError(f"{path} is not a whole ZIP archive ({error}). Copy it again.") from error
    for entry in entries:
        name = entry.filename
        check_expansion(f"{path}: {name}", entry.compress_size, entry.file_size)
        if not entry.flag_bits & 0x800:  # macOS writes UTF-8 names without this flag
            with contextlib.suppress(UnicodeError):
                name = name.encode("cp437").decode()
        yield tuple(name.replace("\\", "/").removeprefix("./").split("/"))
