"""Writes the folder that `adame.load` and MLflow open. Nothing in it is pickled."""

import json
import platform
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from adame.errors import InputError
from adame.exported.card import model_card
from adame.exported.code import carry_code
from adame.exported.folder import CARD, NAMES, is_model_folder, read_manifest, write_manifest
from adame.exported.model import output_columns

_PINNED = ("adame-ml", "mlflow", "numpy", "scikit-learn", "timm", "torch", "transformers")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield an empty folder that takes `target`'s place if the block succeeds."""
    target = target.resolve()
    if target.exists():
        names = {path.name for path in target.iterdir()} if target.is_dir() else {target.name}
        if names and not (is_model_folder(target) and names <= NAMES):
            raise InputError(
                f"{target} holds files that are no part of an exported model. Name a new folder."
            )
    scratch, old = (target.with_name(f".partial-{uuid.uuid4().hex[:8]}") for _ in range(2))
    try:
        scratch.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Name another folder.") from None
    try:
        yield scratch
        if target.exists():
            target.rename(old)
        scratch.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def finish_folder(
    folder: Path, content: Mapping[str, Any], titles: Sequence[str]
) -> dict[str, Any]:
    """Add the manifest, the card and MLflow's files to the models, and return the manifest.

    `titles` are a table's columns as the training data spells them: MLflow minds their case.
    """
    code = carry_code(folder)
    write_manifest(folder, {"release": metadata.version("adame-ml"), **content, "code": code})
    manifest = read_manifest(folder)
    versions = {name: metadata.version(name).partition("+")[0] for name in _PINNED}
    pins = (f"{name}=={version}\n" for name, version in (versions | code["libraries"]).items())
    files = {
        CARD: model_card(manifest),
        # Git on Windows would change line endings, and with them the files' hashes.
        ".gitattributes": "* -text\n",
        "MLmodel": json.dumps(_mlmodel(manifest, titles), indent=2) + "\n",  # JSON is YAML
        "requirements.txt": "".join(pins),
        "python_env.yaml": f"python: {platform.python_version()}\nbuild_dependencies: [pip]\n"
        "dependencies: [-r requirements.txt]\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return manifest


def _mlmodel(manifest: Mapping[str, Any], titles: Sequence[str]) -> dict[str, Any]:
    """MLflow's documented format. A table's cells have the type `any`, for our reader to parse.

    MLflow would refuse a column of integers as `double`, and turn a null `string` into "None".
    """
    schema = manifest["schema"]
    types = ("binary" if one["type"] == "image" else "any" for one in schema["features"])
    inputs = dict(zip(titles, types, strict=False))
    if schema["kind"] != "table":
        inputs = {schema["column"]: "binary" if schema["kind"] == "image" else "string"}
    prediction, *numbers = output_columns(manifest)
    outputs = {
        prediction: "string" if manifest["class_names"] else "double",
        **dict.fromkeys(numbers, "double"),
    }
    flavor = {
        "loader_module": "adame.experiment.serving",
        "env": {"virtualenv": "python_env.yaml"},
        "python_version": platform.python_version(),
    }
    sides = {
        "inputs": (inputs, [schema["id"], *schema["domain"]]),
        "outputs": (outputs, [schema["id"]]),
    }
    signature = {
        side: json.dumps(
            [{"type": kind, "name": name} for name, kind in columns.items()]
            + [{"type": "any", "name": name, "required": False} for name in optional if name]
        )
        for side, (columns, optional) in sides.items()
    }
    flavors = {"python_function": flavor}
    return {"flavors": flavors, "model_uuid": manifest["digest"], "signature": signature}
