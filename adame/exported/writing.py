"""Writes the folder that `adame.load` and MLflow open. Nothing in it is pickled."""

import json
import platform
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from adame.data.tables.schema import Schema
from adame.errors import InputError
from adame.evaluation.figures import Figures
from adame.exported import wheel
from adame.exported.card import model_card
from adame.exported.code import carry_code
from adame.exported.ensemble import Writer
from adame.exported.folder import (
    CARD,
    MODELS,
    NAMES,
    WHEELS,
    is_model_folder,
    pack_models,
    read_manifest,
    write_manifest,
)
from adame.exported.model import output_columns
from adame.methods.ensemble import Ensemble, Gate
from adame.storage import read_json, swap_in


@dataclass(frozen=True)
class Sources:
    """The domains that Q tells apart. Each may stand for a cluster of the data's own."""

    names: Sequence[str]
    prior: Sequence[float]
    errors: Sequence[float | None]
    limits: Sequence[float | None]
    gates: Mapping[str, int]
    """The place in `names` of each of the data's own domains."""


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
    scratch = target.with_name(f".partial-{uuid.uuid4().hex[:8]}")
    try:
        scratch.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. Name another folder.") from None
    try:
        yield scratch
        swap_in(scratch, target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def begin_folder(
    folder: Path,
    ensemble: Ensemble,
    q: Gate | None,
    *,
    schema: Schema,
    class_names: Sequence[str],
    sources: Sources,
    splits: Mapping[str, Figures],
    delta: float | None,
    provenance: Mapping[str, Any],
    calibration: Mapping[str, Any],
) -> dict[str, Any]:
    """Copy the models in, and give the manifest's content for `finish_folder`."""
    writer, figures = Writer(folder), {name: asdict(one) for name, one in splits.items()}
    return {
        "schema": replace(schema, domain=schema.domain * ensemble.told).as_json(),
        "class_names": class_names,
        "ensemble": writer.ensemble(ensemble),
        "sources": {"q": writer.gate(q), **asdict(sources)},
        "evaluation": {"delta": delta, "networks": ensemble.networks, "splits": figures},
        "provenance": provenance,
        "exits": [],
        "calibration": calibration,
    }


def finish_folder(
    folder: Path, content: Mapping[str, Any], titles: Sequence[str]
) -> dict[str, Any]:
    """Add the manifest, the card, our wheel and MLflow's files, and return the manifest.

    `titles` are a table's features, then any id and domain columns, as the training data spells
    them: MLflow minds their case.
    """
    code = carry_code(folder)
    versions = wheel.installed([*wheel.libraries(folder), "mlflow-skinny"]) | code["libraries"]
    firsts = (folder / MODELS / str(one["models"][0]) for one in content["ensemble"]["members"])
    inmost = (max(one.rglob("model.json"), key=lambda file: len(file.parts)) for one in firsts)
    kinds = [read_json(file)["model"] for file in inmost]  # a told model wraps its learner's
    if not code["names"]:  # outside code may read its files long after it is loaded
        pack_models(folder)
    write_manifest(folder, {"release": wheel.release(), **content, "code": code})
    manifest = read_manifest(folder)
    pins = [f"{name}=={version}\n" for name, version in sorted(versions.items())]
    pins.append(f"./{WHEELS}/{wheel.write_wheel(folder / WHEELS).name}\n")
    files = {
        CARD: model_card(manifest, titles, kinds),
        # Git on Windows would change line endings, and with them the files' hashes.
        ".gitattributes": "* -text\n",
        "MLmodel": json.dumps(_mlmodel(manifest, titles), indent=2) + "\n",  # JSON is YAML
        "requirements.txt": "".join(pins),
        "python_env.yaml": f"python: {platform.python_version()}\nbuild_dependencies: [pip]\n"
        "dependencies: [-r requirements.txt]\n",
        "conda.yaml": "channels: [conda-forge]\ndependencies: "
        f"[python={platform.python_version()}, pip, {{pip: [-r requirements.txt]}}]\n",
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
    inputs, optional = dict(zip(titles, types, strict=False)), titles[len(schema["features"]) :]
    if schema["kind"] != "table":
        inputs = {schema["column"]: "binary" if schema["kind"] == "image" else "string"}
    prediction, *numbers = output_columns(manifest)
    outputs = {
        prediction: "string" if manifest["class_names"] else "double",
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
