"""Keeps people's data out of git, so that `git add --all` is safe in a project.

Rules by suffix cover the files that are copied in later, without any command having to see them.
Whatever a command reads or writes as data also gets a rule by name, since it may have any suffix.
"""

import codecs
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from adame.data.names import listing

_DATA_SUFFIXES = """
    csv tsv tab txt dat data json jsonl ndjson parquet pq arrow feather avro orc
    xls xlsx xlsm xlsb ods sav dta sas7bdat rds db sqlite duckdb h5 hdf5 npy npz pkl pickle
    zip gz tgz bz2 xz zst tar 7z
    jpg jpeg jpe jfif mpo png apng gif bmp tif tiff webp avif avifs heic heif dcm
    j2c j2k jp2 jpc jpf jpx pbm pfm pgm pnm ppm
"""
DATA_SUFFIXES = tuple(_DATA_SUFFIXES.split())

_HEADING = "# Data and predictions stay out of git. To commit such a file: git add --force FILE"
_NO_DATA = (
    *("/results/**", "requirements*.txt", "table.json"),
    *("manifest.json", "models.zip", "reference.json", "checksums.json"),  # an exported model
    *("config.json", "*_config.json", "*.index.json", "modules.json"),  # a pretrained one
    *("tokenizer*.json", "*_tokens*.json", "vocab.json", "vocab.txt", "merges.txt"),
)


def data_rules() -> str:
    """The lines that open a project's `.gitignore`. Suffixes match in either case."""
    suffixes = (re.sub("[a-z]", lambda c: f"[{c[0]}{c[0].upper()}]", s) for s in DATA_SUFFIXES)
    rules = [*(f"*.{suffix}" for suffix in suffixes), *(f"!{name}" for name in _NO_DATA)]
    return "\n".join([_HEADING, *rules, ".DS_Store", "", ""])


def ignore_data(root: Path, paths: Iterable[Path], warn: Callable[[str], None]) -> None:
    """Make git ignore the data in the project at `root`, and these files, folders or patterns.

    Git goes on taking a file that it already holds. The first time, a warning names any such file.
    """
    file = root / ".gitignore"
    before = file.read_bytes() if file.exists() else b""
    if _HEADING.encode() not in before:  # They go first, so that the user's own rules prevail.
        file.write_bytes(data_rules().encode() + before.removeprefix(codecs.BOM_UTF8))
    named = [rule for path in paths for rule in _rules_for(path, root)]
    add_lines(file, named)
    if file.read_bytes() != before and (held := _committed(root)):
        fix = f"To stop that, run `git rm --cached -- {shlex.join(held)}`"
        if len(held) > 3:
            fix = "`git ls-files -ci --exclude-standard` lists them, and `git rm --cached` stops it"
        warn(
            f"Git already holds {listing(held, 3)}, which may be data, and goes on committing "
            f"such files. {fix}. Earlier commits keep their copies."
        )


def ignore_in_project(paths: Iterable[Path], warn: Callable[[str], None]) -> None:
    """For a command that needs no project: ignore each of these files that lies in one."""
    for path in (Path(os.path.abspath(path)) for path in paths):  # noqa: PTH100 - links must stay
        root = next((folder for folder in path.parents if (folder / "stage.sh").is_file()), None)
        if root is not None:
            with suppress(OSError):  # Nobody commits from a folder that they cannot write to.
                ignore_data(root, [path], warn)


def add_lines(file: Path, lines: Iterable[str]) -> None:
    """Append those of `lines` that the file lacks."""
    held = file.read_bytes() if file.exists() else b""
    wanted = dict.fromkeys(map(os.fsencode, lines))
    if missing := [line + b"\n" for line in wanted if line not in held.splitlines()]:
        gap = b"\n" if held and not held.endswith(b"\n") else b""
        file.write_bytes(held + gap + b"".join(missing))


def _rules_for(path: Path, root: Path) -> list[str]:
    name = Path(os.path.relpath(path, root)).as_posix()
    if name == "." or Path(name).parts[0] == ".." or fnmatch("dvc.lock", name):
        return []
    special = r"[\\\[ *?]" if os.path.lexists(path) else r"[\\\[ ]"  # A pattern keeps * and ?.
    rule = "/" + re.sub("[\r\n]", "?", re.sub(special, r"\\\g<0>", name))
    if path.is_dir() and not path.is_symlink():  # DVC refuses a .dvc file that git ignores.
        return [f"{rule}/**", f"!{rule}/**/", f"!{rule}/**/*.dvc"]
    is_excepted = any(fnmatch(path.name, exception) for exception in _NO_DATA)
    return [] if path.suffix[1:].lower() in DATA_SUFFIXES and not is_excepted else [rule]


def _committed(root: Path) -> list[str]:
    """The files that git holds, although `.gitignore` now matches them."""
    command = ["git", "ls-files", "-z", "--cached", "--ignored", "--exclude-from=.gitignore"]
    try:
        listed = subprocess.run(command, cwd=root, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):  # There is no git, or no repository.
        return []
    return [os.fsdecode(name) for name in listed.split(b"\0") if name]
