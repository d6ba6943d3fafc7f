"""Writes the folder that `adame.load` and MLflow open. Nothing in it is pickled."""

import json
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adame.data.inputs import Inputs
from adame.errors import InputError
from adame.model import wheel
from adame.model.anonymous import hide_encoder_paths
from adame.model.card import model_card
from adame.model.code import carry_code
from adame.model.destination import Destination
from adame.model.ensemble import Writer
from adame.model.folder import (
    CARD,
    MLMODEL,
    REFERENCE,
    WHEELS,
    pack_models,
    read_manifest,
    stored_kinds,
    write_manifest,
)
from adame.model.manifest import Summary, manifest_of, output_columns
from adame.model.predictor import Predictor
from adame.provenance.storage import write_json

_MLFLOW_TYPES = {str: "string", bool: "boolean", int: "long", float: "double"}


@dataclass(frozen=True)
class Exported:
    manifest: dict[str, Any]
    onnx_gap: float | None = None
    """The most that an answer of `model.onnx` differed from the folder's."""
    onnx_error: InputError | None = None
    """Why the folder, which is otherwise whole, has no `model.onnx`."""


def export_model(
    destination: Destination,
    predictor: Predictor,
    summary: Summary,
    onnx_inputs: Inputs | None,
    warn: Callable[[str], None],
) -> Exported:
    """Write the folder and put it in place. Given `onnx_inputs` to check on, add ONNX."""
    exported = Exported(write_folder(destination.draft, predictor, summary))
    if onnx_inputs is not None:
        from adame.model.onnx.writing import write_onnx

        try:
            exported = Exported(exported.manifest, write_onnx(destination.draft, onnx_inputs))
        except InputError as error:
            exported = Exported(exported.manifest, onnx_error=error)
    destination.put_in_place(warn)
    return exported


def write_folder(folder: Path, predictor: Predictor, summary: Summary) -> dict[str, Any]:
    """Fill the empty `folder` with the models, the manifest, the card and MLflow's files."""
    content = manifest_of(predictor, summary, Writer(folder))
    hide_encoder_paths(folder)
    if summary.reference:
        write_json(folder / REFERENCE, summary.reference.as_json())
    code, kinds = carry_code(folder), stored_kinds(folder)
    versions = wheel.installed([*wheel.libraries(folder), "mlflow-skinny"]) | code["libraries"]
    if not code["names"]:  # outside code may read its files long after it is loaded
        pack_models(folder)
    write_manifest(folder, {"release": wheel.release(), **content, "code": code, "kinds": kinds})
    manifest = read_manifest(folder)
    pins = [f"{name}=={version}\n" for name, version in sorted(versions.items())]
    pins.append(f"./{WHEELS}/{wheel.write_wheel(folder / WHEELS).name}\n")
    files = {
        # Git on Windows would change line endings, and with them the files' hashes.
        ".gitattributes": "* -text\n",
        MLMODEL: json.dumps(_mlmodel(manifest, summary.titles), indent=2) + "\n",  # JSON is YAML
        "requirements.txt": "".join(pins),
        "python_env.yaml": f"python: {platform.python_version()}\nbuild_dependencies: [pip]\n"
        "dependencies: [-r requirements.txt]\n",
        "conda.yaml": "channels: [conda-forge]\ndependencies: "
        f"[python={platform.python_version()}, pip, {{pip: [-r requirements.txt]}}]\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / CARD).write_text(model_card(folder, manifest), encoding="utf-8")
    return manifest


def _mlmodel(manifest: Mapping[str, Any], titles: Sequence[str]) -> dict[str, Any]:
    """MLflow's documented format. A table's cells have the type `any`, for our reader to parse.

    MLflow would refuse a column of integers as `double`, and turn a null `string` into "None".
    It minds the case of a column's name, and so gets the `titles`.
    """
    schema, labels = manifest["schema"], manifest["labels"]
    types = ("binary" if feature["type"] == "image" else "any" for feature in schema["features"])
    inputs, optional = dict(zip(titles, types, strict=False)), titles[len(schema["features"]) :]
    if schema["kind"] != "table":
        inputs = {schema["column"]: "binary" if schema["kind"] == "image" else "string"}
    prediction, *numbers = output_columns(manifest)
    outputs = {
        prediction: _MLFLOW_TYPES[type(labels[0])] if labels else "double",
        **dict.fromkeys(numbers, "double"),
    }
    flavor = {
        "loader_module": "adame.experiment.serving",
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},  # MLflow wants both
        "python_version": platform.python_version(),
    }
    sides = {
        "inputs": (inputs, dict.fromkeys([schema["id"], *schema["domain"], *optional])),
        "outputs": (outputs, [schema["id"]]),
    }
    signature = {
        side: json.dumps(
            [{"type": kind, "name": name} for name, kind in columns.items()]
            + [{"type": "any", "name": name, "required": False} for name in others if name]
        )
        for side, (columns, others) in sides.items()
    }
    flavors = {"python_function": flavor}
    return {"flavors": flavors, "model_uuid": manifest["digest"], "signature": signature}
