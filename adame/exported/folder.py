"""The folder that `adame export` writes: its names, and the manifest that vouches for its files."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from adame.errors import InputError
from adame.hashing import digest, digest_file, digest_files
from adame.storage import read_json, write_json

FORMAT = 2
MANIFEST = "manifest.json"
MODELS = "models"
"""Holds a numbered folder for each trained model."""
ASSETS = "assets"
"""Holds what several models borrow, such as a frozen encoder."""
CODE = "code"
"""Holds the source of the outside code that the models need, if any."""
PROFILE = "sources.safetensors"
CARD = "README.md"
_FOR_MLFLOW = ("MLmodel", "python_env.yaml", "requirements.txt")
NAMES = frozenset((MANIFEST, MODELS, ASSETS, CODE, PROFILE, CARD, ".gitattributes", *_FOR_MLFLOW))
"""All that an export puts at the top of its folder."""


def is_model_folder(path: Path) -> bool:
    """Whether `path` was written by `adame export`, be it whole or not."""
    # `Path.is_file` raises on a name that is too long, and `path` may be any argument.
    return os.path.isfile(path / MANIFEST) and os.path.isdir(path / MODELS)  # noqa: PTH112, PTH113


def write_manifest(folder: Path, content: Mapping[str, Any]) -> None:
    """Vouch for the files that are in `folder` now. Those written later may be edited."""
    content = {**content, "files": digest_files(folder)}
    write_json(folder / MANIFEST, {**content, "digest": digest(content)}, FORMAT)


def read_manifest(folder: Path) -> dict[str, Any]:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Give one that `adame export` wrote.")
    if not (folder / MANIFEST).exists() and not (folder / MODELS).exists():
        raise InputError(
            f"{folder} is not a model: it has no {MANIFEST}. Give one that `adame export` wrote."
        )
    manifest = read_json(folder / MANIFEST, FORMAT)
    if manifest.get("digest") != digest({k: v for k, v in manifest.items() if k != "digest"}):
        raise _damaged(folder, f"{MANIFEST} has changed since it was exported")
    return manifest


def check_files(folder: Path, manifest: Mapping[str, Any]) -> None:
    for name, expected in manifest["files"].items():
        if not (folder / name).is_file():
            raise _damaged(folder, f"{name} is missing")
        if digest_file(folder / name) != expected:
            raise _damaged(folder, f"{name} has changed since it was exported")


def _damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"The model in {folder} is damaged: {cause}. Copy or export it again.")
