"""Finds the tables in a folder, or under a pattern, and reads columns off their paths."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from adame.data.names import split_name
from adame.data.sources.file_hashes import is_clutter, list_files
from adame.data.sources.locations import matches, split_pattern
from adame.errors import InputError

# A folder's .txt files are most often notes about the data, so only a pattern brings those in.
_TABLE = re.compile(r"(?i).*\.((csv|tsv|tab|jsonl|ndjson)(\.gz)?|parquet|pq|xls[xmb]?|ods)")
_EMPTY_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class TableFiles:
    folder: Path
    names: list[str]
    """The tables, as sorted POSIX paths from `folder`."""
    others: list[str]
    """Files beside them that are not read."""


def find_tables(path: Path) -> TableFiles | None:
    """None unless `path` is a pattern or a folder of tables."""
    if pattern := split_pattern(path):
        return _matching(path, *pattern)
    if not path.is_dir():
        return None
    found = _in_folder(path)
    return found if found.names and not _holds_images(found) else None


def _in_folder(folder: Path) -> TableFiles:
    names = list_files(folder)
    # The outputs of a project or an export that lies among the data are tables too.
    marks = ("/dvc.yaml", "/MLmodel")
    ours = tuple(name.rpartition("/")[0] + "/" for name in names if name.endswith(marks))
    names = [name for name in names if not name.startswith(ours)]
    tables = [name for name in names if _TABLE.fullmatch(name) and not _is_bookkeeping(name)]
    return TableFiles(folder, tables, sorted(set(names).difference(tables)))


def _is_bookkeeping(name: str) -> bool:
    """Spark works in folders such as `_temporary`, and Excel locks a file with `~$NAME`."""
    *folders, file = name.split("/")
    return file.startswith("~$") or any(part[0] == "_" and "=" not in part for part in folders)


def _holds_images(found: TableFiles) -> bool:
    """A folder of images may hold a list of them, and a folder of tables may hold a chart."""
    if not found.others:
        return False
    from adame.data.images.decoding import IMAGE_SUFFIXES

    images = [name for name in found.others if Path(name).suffix.lower() in IMAGE_SUFFIXES]
    return len(images) >= len(found.names) or any(name.count("/") > 1 for name in images)


def _matching(path: Path, folder: Path, pattern: str) -> TableFiles:
    names: set[str] = set()
    for match in map(Path, matches(folder, pattern)):
        if any(map(is_clutter, match.parts)) or _is_bookkeeping(match.as_posix()):
            continue
        if not (folder / match).is_dir():
            names.add(match.as_posix())
        else:
            names.update((match / name).as_posix() for name in _in_folder(folder / match).names)
    if not names:
        raise InputError(f"No table matches the pattern {path}. Check the path.")
    # `sites/*` means the tables there, and not the README beside them.
    tables = set(filter(_TABLE.fullmatch, names)) or names
    return TableFiles(folder, sorted(tables), sorted(names - tables))


def short_name(name: str) -> str:
    """A table's path less its extension, and less any folder such as `train` that is its split."""
    path = PurePosixPath(re.sub(r"(?i)\.gz$", "", name)).with_suffix("")
    return "/".join([part for part in path.parts if not split_name(part)] or path.parts)


def partitions(name: str) -> dict[str, str]:
    """The columns that folders such as `site=oslo` give to the table below them."""
    pairs = (folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder[1:])
    return {unquote(key): unquote(value).replace(_EMPTY_PARTITION, "") for key, value in pairs}


def splits(names: list[str]) -> list[str] | None:
    """Each table's split, if every path names one, as `train.csv` and `test/oslo.csv` do."""
    named = [set(map(split_name, re.split(r"[/_. -]", name))) - {None} for name in names]
    found = [str(*words) for words in named if len(words) == 1]
    return found if len(found) == len(names) and "train" in found and len(set(found)) > 1 else None
