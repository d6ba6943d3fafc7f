"""One hash of the data on disk, cheap enough to take at every `dvc repro`."""

import os
from contextlib import suppress
from pathlib import Path

from adame.data.schema import Columns
from adame.data.sources.file_hashes import digest_listing, hash_files, list_files
from adame.data.sources.locations import locate_existing
from adame.data.sources.registry import SOURCES, DataParams
from adame.data.sources.table_files import find_tables
from adame.data.sources.wilds.catalog import RECEIPT, find_folder
from adame.errors import InputError
from adame.provenance.hashing import digest
from adame.provenance.storage import read_json, write_json


def fingerprint(params: DataParams, root: Path, cache: Path) -> str:
    """A hash that changes when the content of the data does. It does not cover the params.

    `cache` is a folder in which file hashes are remembered; deleting it costs only time.
    Data that is built in or downloaded has one fixed hash, before and after its download.
    """
    as_published = digest("as published", params.source, params.dataset)
    if params.source == "wilds":
        folder = find_folder(params, root)
        if not folder.is_dir():
            return as_published
        found, receipt = digest_folder(folder, cache), folder / RECEIPT
        return as_published if receipt.exists() and read_json(receipt)["files"] == found else found
    if params.path is None:
        return as_published
    return _read(params, locate_existing(params.path, root), cache)[0]


def files_read(params: DataParams, root: Path, cache: Path) -> list[Path]:
    """All that the fingerprint of a local `data.path` covers."""
    if params.source == "wilds":
        names = list_files(folder := find_folder(params, root))
    else:
        _, folder, names = _read(params, locate_existing(str(params.path), root), cache)
    return [folder / name for name in names]


def _read(params: DataParams, path: Path, cache: Path) -> tuple[str, Path, list[str]]:
    """The hash of the data at `path`, and its files as a folder and the names from there."""
    is_plugin = params.source not in SOURCES  # Only such a source knows how to read its data.
    if files := None if is_plugin and path.is_dir() else find_tables(path):
        folder, names = files.folder, files.names
        tables = digest_listing(names, hash_files(folder, names, cache / "tables"))
    elif path.is_dir():
        names = list_files(path)
        return digest_listing(names, hash_files(path, names, cache)), path, names
    else:
        folder, names = path.parent, [path.name]
        tables = hash_files(folder, names, cache / "tables")[0].decode()
    if is_plugin:
        return tables, folder, names
    memo = cache / f"images-{digest(tables, params.columns)}.json"
    images = _images_named(path, params.columns, folder, memo)
    return digest(tables, hash_files(folder, images, cache)), folder, [*names, *images]


def digest_folder(folder: Path, cache: Path) -> str:
    names = list_files(folder)
    return digest_listing(names, hash_files(folder, names, cache))


def _images_named(path: Path, columns: Columns, folder: Path, memo: Path) -> list[str]:
    """The image files that a table names. Parsing it is slow, so the answer is remembered."""
    with suppress(InputError):
        return list(read_json(memo)["images"])

    names = _parse_image_names(path, columns, folder)
    write_json(memo, {"images": names})
    return names


def _parse_image_names(path: Path, columns: Columns, folder: Path) -> list[str]:
    from adame.data.images.sequences import IMAGES_AT_ONCE, cell_image
    from adame.data.sources.files import open_labelled

    if (opened := open_labelled(path, columns)) is None:  # an archive holds its images itself
        return []
    table, roles = opened
    if (position := roles.named.get("image")) is None:
        return []
    images = (
        cell_image(cell, table.place(row)[0].folder)
        for chunk in table.chunks([position], IMAGES_AT_ONCE)
        for row, cell in chunk[position].items()
    )
    return [
        str(image).removeprefix(f"{folder}{os.sep}") for image in images if isinstance(image, Path)
    ]
