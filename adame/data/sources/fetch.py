"""Downloads, which Pooch checks, caches and puts in place.

The transfer is ours, as Pooch's own starts again after each dropped connection, and cannot check
the free space first. Both matter for an archive of 54 GB.
"""

import errno
import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import pooch
import requests
import urllib3
from filelock import FileLock

from adame.data.sources.locations import data_home
from adame.data.sources.registry import Progress, Request
from adame.errors import AdameError, InputError

_CHUNK = 1 << 16
_TIMEOUT_SECONDS = 60
_PAUSES_SECONDS = (0.1, 1.0)  # between attempts that bring nothing new
_ADVICE = "set data.mirror to another address, or data.path to a copy"


@dataclass(frozen=True)
class Remote:
    url: str
    checksum: str | None = None
    """`md5:HEX` or `sha256:HEX`."""
    size: int = 0
    """Roughly, in bytes. Used when the server does not say."""

    @property
    def name(self) -> str:
        return urlsplit(self.url).path.rstrip("/").rpartition("/")[2]

    @property
    def shown(self) -> str:
        """The address less its query, which may hold a signature."""
        return self.url.partition("?")[0]


def fetch_all(remotes: Sequence[Remote], request: Request) -> Path:
    """Download a source's files, from `data.mirror` if it is set, and give their folder."""
    folder, mirror = data_home() / request.params.source, request.params.mirror
    for remote in remotes:
        if mirror:
            remote = replace(remote, url=f"{mirror.rstrip('/')}/{remote.name}")
        fetch(remote, folder / remote.name, request.progress)
    return folder


def fetch(remote: Remote, target: Path, progress: Progress, copies: int = 1) -> None:
    """Make `target` a whole copy of `remote`, going on from any earlier attempt.

    The disk must have room for `copies` times its size: 2 for an archive that will be unpacked.
    """
    if urlsplit(remote.url).scheme not in ("http", "https"):
        raise InputError(f"data.mirror: {remote.shown} is not an http or https address.")
    partial = target.with_name(f"{target.name}.part")

    def transfer(url: str, scratch: str, _: pooch.Pooch) -> None:
        _download(remote, partial, progress, copies)
        _version_file(partial).unlink(missing_ok=True)
        partial.replace(scratch)

    pooch.get_logger().setLevel("WARNING")  # or it would print the address, with any signature
    cache = pooch.Pooch(target.parent, "", {target.name: remote.checksum})
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"):
            cache.fetch(target.name, downloader=transfer)
    except OSError as error:
        raise write_error(target.parent, error) from error
    except ValueError as error:
        raise AdameError(
            f"What {remote.shown} sent does not have the checksum {remote.checksum}, so it was "
            f"deleted. Run again, or {_ADVICE}."
        ) from error


def require_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise AdameError(
            f"{folder} has {free / 1e9:,.1f} GB free, and the data needs {needed / 1e9:,.1f} GB. "
            "Free some space, or set ADAME_DATA_HOME to a folder on a larger disk."
        )


def write_error(folder: Path, error: OSError) -> AdameError:
    fix = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Fix that"
    return AdameError(
        f"Cannot write to {folder}: {error.strerror}. {fix} and run again, or set ADAME_DATA_HOME "
        "to another folder. What has been downloaded is kept."
    )


def _download(remote: Remote, partial: Path, progress: Progress, copies: int) -> None:
    """Try for as long as attempts get further than any before them."""
    furthest, pauses = _size(partial), iter(_PAUSES_SECONDS)
    while True:
        try:
            return _attempt(remote, partial, progress, copies)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            if _size(partial) > furthest:
                furthest, pauses = _size(partial), iter(_PAUSES_SECONDS)
            elif (pause := next(pauses, None)) is not None:
                time.sleep(pause)
            else:
                answer = getattr(error, "response", None)
                why = "the connection failed" if answer is None else f"HTTP {answer.status_code}"
                raise AdameError(
                    f"Cannot download {remote.shown}: {why}. Run again to resume, or {_ADVICE}."
                ) from None


def _attempt(remote: Remote, partial: Path, progress: Progress, copies: int) -> None:
    version = _version_file(partial)
    url, _, validator = (version.read_text() if version.exists() else "").partition("\n")
    done = _size(partial) if url == remote.shown else 0
    headers = {"Accept-Encoding": "identity"}
    if done:
        headers["Range"] = f"bytes={done}-"
        if validator:  # so that a file which has changed since is sent whole
            headers["If-Range"] = validator

    with requests.get(remote.url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as answer:
        sent = answer.headers.get("Content-Range", "")
        if answer.status_code == 416 and sent == f"bytes */{done}":
            return
        refused = answer.status_code in (400, 416)  # the host of WILDS answers a range with 400
        if refused or (answer.status_code == 206 and not re.match(f"bytes {done}-", sent)):
            partial.unlink(missing_ok=True)
            raise requests.HTTPError(response=answer)
        answer.raise_for_status()
        if answer.status_code != 206:
            done = 0
            partial.unlink(missing_ok=True)
            version.write_text(f"{remote.shown}\n{_validator(answer)}")
        length = answer.headers.get("Content-Length", "")
        total = done + int(length) if length.isdigit() else remote.size
        require_space(partial.parent, total * copies - done)
        with partial.open("ab") as file:
            # Some servers call a .gz file an encoding; decoding it would break its checksum.
            for chunk in answer.raw.stream(_CHUNK, decode_content=False):
                done += file.write(chunk)
                progress(f"Downloading {partial.stem}", done, total and max(total, done))


def _validator(answer: requests.Response) -> str:
    tag = answer.headers.get("ETag", "")
    return tag if tag.startswith('"') else answer.headers.get("Last-Modified", "")


def _version_file(partial: Path) -> Path:
    """Holds the address and version of the file that `partial` is the start of."""
    return partial.with_suffix(".version")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
