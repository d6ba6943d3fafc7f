"""The folder that `adame export` writes: its names, and the manifest that vouches for its files."""

import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from adame.errors import InputError
from adame.migrations import upgrade
from adame.provenance.hashing import digest, digest_file, digest_files
from adame.provenance.storage import read_as_stored, read_json, write_json, write_zip

MANIFEST = "manifest.json"
MODELS = "models"
"""Holds a numbered folder for each trained model."""
PACKED = "models.zip"
"""Takes the place of `MODELS` if they are small."""
ASSETS = "assets"
"""Holds what several models borrow, such as a frozen encoder."""
CODE = "code"
"""Holds the source of the outside code that the models need, if any."""
REFERENCE = "reference.json"
"""Counts of a table's training columns, against which new rows are compared."""
CARD = "README.md"
NEW_CARD = "README.new.md"
"""Holds the card if the user has edited `CARD`."""
WRITTEN = "checksums.json"
"""Lists the files that the manifest does not, so that a later export knows what it may replace."""
MLMODEL = "MLmodel"
ONNX = "model.onnx"
TOKENIZERS = ("tokenizer.json", *(f"tokenizer_{number}.json" for number in range(2, 100)))
WHEELS = "wheels"
_PACKED_BYTES = 64 << 20
_FIX = "Copy the model again, or export it again to a new folder."


def is_model_folder(path: Path) -> bool:
    """Whether `path` was written by `adame export`, be it whole or not."""
    # `Path.exists` raises on a name that is too long, and `path` may be any argument.
    ours = (path / name for name in (MANIFEST, MODELS, PACKED, MLMODEL))
    return sum(map(os.path.exists, ours)) > 1


def stored_kinds(folder: Path) -> list[str]:
    """The formats of the models in `folder`, before they are packed."""
    return sorted({read_json(file)["model"] for file in (folder / MODELS).rglob("model.json")})


def pack_models(folder: Path) -> None:
    """Large ones stay as they are, since unpacking them would slow every load."""
    files = sorted(file for file in (folder / MODELS).rglob("*") if file.is_file())
    if sum(file.stat().st_size for file in files) <= _PACKED_BYTES:
        contents = {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
        write_zip(folder / PACKED, contents)
        shutil.rmtree(folder / MODELS)


@contextmanager
def model_files(folder: Path, number: int) -> Iterator[Path]:
    """One trained model's folder. If it is packed, it lasts as long as the block."""
    prefix = f"{MODELS}/{int(number)}/"
    if not (folder / PACKED).exists():
        yield folder / prefix
        return
    with TemporaryDirectory() as scratch, zipfile.ZipFile(folder / PACKED) as archive:
        archive.extractall(
            scratch, [name for name in archive.namelist() if name.startswith(prefix)]
        )
        yield Path(scratch, prefix)


def write_manifest(folder: Path, content: Mapping[str, Any]) -> None:
    """Vouch for the files that are in `folder` now. Those written later may be edited."""
    content = {**content, "files": digest_files(folder)}
    write_json(folder / MANIFEST, {**content, "digest": digest(content)})


def read_manifest(folder: Path) -> dict[str, Any]:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Give one that `adame export` wrote.")
    if not any((folder / name).exists() for name in (MANIFEST, MODELS, PACKED)):
        raise InputError(
            f"{folder} is not a model: it has no {MANIFEST}. Give one that `adame export` wrote."
        )
    manifest, version = read_as_stored(folder / MANIFEST, _FIX)
    if manifest.get("digest") != digest({k: v for k, v in manifest.items() if k != "digest"}):
        raise _damaged(folder, f"{MANIFEST} has changed since it was exported")
    return upgrade(MANIFEST, manifest, version)


def check_files(folder: Path, manifest: Mapping[str, Any]) -> None:
    for name, expected in manifest["files"].items():
        if not (folder / name).is_file():
            raise _damaged(folder, f"{name} is missing")
        if digest_file(folder / name) != expected:
            raise _damaged(folder, f"{name} has changed since it was exported")


def _damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"The model in {folder} is damaged: {cause}. {_FIX}")
