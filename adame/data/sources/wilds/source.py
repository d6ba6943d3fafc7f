"""Loads a WILDS data set as examples, after it has fetched and unpacked the archive if need be.

wilds' own downloader neither resumes nor checks.

Pooch's `Untar` is not used. Before Python 3.12 it lets an archive write outside its folder, and
it checks no CRC, which is the only checksum that a WILDS archive has.
"""

import gzip
import shutil
import tarfile
import zlib
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
import pooch
from filelock import FileLock

from adame.core.arrays import Ints
from adame.data.examples import Examples, Note
from adame.data.images.sequences import LinkedImages
from adame.data.inputs import Images, Inputs, make_texts
from adame.data.names import listing
from adame.data.selection import take
from adame.data.sources.fetch import Remote, fetch, require_space, write_error
from adame.data.sources.file_hashes import UNREADABLE, digest_listing, hash_files, list_files
from adame.data.sources.locations import locate
from adame.data.sources.registry import Progress, Request
from adame.data.sources.wilds.catalog import RECEIPT, Benchmark, find_benchmark, find_folder
from adame.data.sources.wilds.dataset import read_dataset
from adame.data.sources.wilds.shims import official_archive
from adame.errors import AdameError, InputError
from adame.provenance.storage import write_json


def load(request: Request) -> Examples:
    benchmark = find_benchmark(request.params.dataset)
    folder = find_folder(request.params, request.root)
    if not folder.exists():
        download(benchmark, folder, request)
    dataset = read_dataset(benchmark, folder)

    rows = np.flatnonzero(dataset.splits != "")
    skipped = []
    if unused := len(dataset.splits) - len(rows):
        skipped.append(Note(f"{unused:,} rows", "WILDS puts them in no split"))
    inputs: Inputs
    if benchmark.images is None:
        inputs = make_texts(dataset.items)
    else:
        inputs = _images(dataset.items, folder, request)
        lost = inputs.digests[rows] == UNREADABLE
        skipped += _report_lost(dataset.items, rows[lost], len(rows), folder, request)
        rows = rows[~lost]

    examples = Examples(
        inputs=inputs,
        labels=dataset.field("y"),
        domains=dataset.field(benchmark.domain),
        groups=dataset.groups,
        splits=dataset.splits,
        class_names=dataset.class_names,
        domain_names=dataset.domain_names,
        skipped=tuple(skipped),
        shifted_splits=benchmark.shifted_splits,
        minor_domains=benchmark.minor_domains,
        official_splits=True,
    )
    return take(examples, rows)


def _images(names: list[str], folder: Path, request: Request) -> Images:
    # The same listing as `fingerprint` takes, so that each finds the other's hashes.
    files = list_files(folder)
    progress = partial(request.progress, f"Hashing {folder.name}")
    hashes = hash_files(folder, files, request.cache, progress).tolist()
    known = {f"{folder.name}/{file}": found for file, found in zip(files, hashes, strict=True)}
    digests = np.array([known.get(name, UNREADABLE) for name in names], dtype="S32")
    return Images(digests, LinkedImages(request.params.path, folder.parent, names))


def _report_lost(
    names: list[str], lost: Ints, total: int, folder: Path, request: Request
) -> list[Note]:
    if not len(lost):
        return []
    listed = listing((names[row] for row in lost), 20)
    if not request.params.skip_unreadable or len(lost) == total:
        raise InputError(
            f"{folder.parent}: {len(lost):,} of {total:,} images are missing or cannot be opened: "
            f"{listed}. Restore them, or set data.skip_unreadable=true to go on with the rest."
        )
    return [Note(listed, "missing, or cannot be opened")]


class _BadArchiveError(AdameError):
    pass


def download(benchmark: Benchmark, folder: Path, request: Request) -> None:
    """Put the data set at `folder`, which appears only once it is whole."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if not folder.exists():  # another run may have brought it while this one waited
                _install(benchmark, folder, request)
    except OSError as error:
        raise write_error(folder.parent, error) from error


def _install(benchmark: Benchmark, folder: Path, request: Request) -> None:
    mirror = request.params.mirror
    checksum = f"sha256:{request.params.checksum}" if request.params.checksum else None
    if mirror and "://" not in mirror:
        archive = locate(mirror, request.root)
        if not archive.is_file():
            raise InputError(
                f"data.mirror: there is no file {archive}. Give an archive or address."
            )
        if checksum and f"sha256:{pooch.file_hash(archive)}" != checksum.lower():
            raise InputError(f"{archive} does not match data.checksum. Copy it again.")
        _unpack(archive, benchmark, folder, request)
        return
    url, size = official_archive(benchmark)
    remote = Remote(mirror, checksum) if mirror else Remote(url, checksum, size)
    archive = folder.with_name(f"{folder.name}.tar.gz")
    fetch(remote, archive, request.progress, copies=2)
    try:
        _unpack(archive, benchmark, folder, request)
    except _BadArchiveError:
        archive.unlink()
        raise
    archive.unlink()


def _unpack(archive: Path, benchmark: Benchmark, folder: Path, request: Request) -> None:
    # A fixed name, so that what a killed run left behind is found and removed.
    scratch = folder.with_name(f".{folder.name}.unpacking")
    shutil.rmtree(scratch, ignore_errors=True)
    require_space(folder.parent, archive.stat().st_size)
    try:
        _extract(archive, scratch, request.progress)
        top = scratch / folder.name if (scratch / folder.name).is_dir() else scratch
        if not (top / benchmark.release_file).is_file():
            raise tarfile.TarError(f"it has no {benchmark.release_file}")
        top.rename(folder)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise _BadArchiveError(
            f"{archive.name} is not a whole archive of {benchmark.folder} ({error}). "
            "Run again, or set data.mirror to another copy."
        ) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    names, progress = list_files(folder), partial(request.progress, f"Hashing {folder.name}")
    hashes = hash_files(folder, names, request.cache, progress)  # which loading then finds
    write_json(folder / RECEIPT, {"files": digest_listing(names, hashes)})


def _extract(archive: Path, folder: Path, progress: Progress) -> None:
    size = archive.stat().st_size
    with archive.open("rb") as file:
        compressed = file.peek(2).startswith(b"\x1f\x8b")
        # tarfile's own streaming decompression does not check the CRC at the end.
        stream = gzip.GzipFile(fileobj=file) if compressed else file
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            for member in tar:
                if member.isdir():
                    continue
                name = PurePosixPath(member.name)
                content = tar.extractfile(member) if member.isfile() else None
                if content is None or name.is_absolute() or ".." in name.parts:
                    raise tarfile.TarError(f"{member.name!r} is not a plain file inside it")
                path = folder / name
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
                progress(f"Unpacking {archive.name}", file.tell(), size)
        while stream.read(1 << 20):
            pass
