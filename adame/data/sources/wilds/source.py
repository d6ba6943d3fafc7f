"""The source `wilds`: a WILDS data set with its official splits. Images stay on disk."""

from functools import partial
from pathlib import Path

import numpy as np

from adame.core.arrays import Ints
from adame.data.examples import Examples, Note
from adame.data.images.sequences import LinkedImages
from adame.data.inputs import Images, Inputs, make_texts
from adame.data.names import listing
from adame.data.selection import take
from adame.data.sources.file_hashes import UNREADABLE, hash_files, list_files
from adame.data.sources.registry import Request
from adame.data.sources.wilds.catalog import find_benchmark, find_folder
from adame.data.sources.wilds.dataset import read_dataset
from adame.data.sources.wilds.download import download
from adame.errors import InputError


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
