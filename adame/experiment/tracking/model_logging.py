"""Makes an exported folder an MLflow model too, and logs and registers it. Nothing is pickled."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from adame.data.sources.locations import locate
from adame.data.tables.formats import open_table
from adame.data.tables.schema import Schema
from adame.errors import InputError
from adame.experiment.exporting import Chosen
from adame.experiment.tracking.evaluation_log import worst_key
from adame.experiment.tracking.keys import slug
from adame.experiment.tracking.store import Store
from adame.experiment.tracking.tracker import sync
from adame.exported.model import output_columns

DIGEST_TAG = "adame.model"

_PINNED = ("adame-ml", "mlflow", "numpy", "scikit-learn", "timm", "torch", "transformers")


@dataclass(frozen=True)
class Logged:
    uri: str
    version: str | None = None
    """Its number in the registry."""


def write_mlmodel(chosen: Chosen, manifest: Mapping[str, Any], folder: Path) -> None:
    from mlflow import pyfunc
    from mlflow.models import Model

    ended = datetime.fromtimestamp(chosen.evaluated.record.started / 1000, UTC)
    model = Model(
        signature=_signature(chosen, manifest),
        model_uuid=manifest["digest"],
        utc_time_created=ended.replace(tzinfo=None),
    )
    pyfunc.add_to_model(model, "adame.experiment.serving", python_env="python_env.yaml")
    model.save(folder / "MLmodel")
    pins = "".join(f"{name}=={metadata.version(name).partition('+')[0]}\n" for name in _PINNED)
    (folder / "requirements.txt").write_text(pins)
    (folder / "python_env.yaml").write_text(
        f"python: {platform.python_version()}\nbuild_dependencies: [pip]\n"
        "dependencies: [-r requirements.txt]\n"
    )


def log_model(
    store: Store, chosen: Chosen, manifest: Mapping[str, Any], folder: Path, register: str | None
) -> Logged:
    """Log `folder` as an output of the row's run. A model that is there is not sent again."""
    try:
        sync(store)
        if (run := store.find(manifest["provenance"]["run"])) is None:
            raise InputError("it lacks the row's run, which `adame sync` logs again")
        model_id = _logged(store.client, run.info, chosen, manifest["digest"], folder)
        version = register and _registered(store.client, register, model_id, run.info.run_id)
    except Exception as error:  # MLflow passes on those of requests, SQLAlchemy and boto
        raise store.failure(error) from error
    return Logged(f"models:/{model_id}", version)


def _logged(client: Any, run: Any, chosen: Chosen, digest: str, folder: Path) -> str:
    from mlflow.entities import LoggedModelOutput

    query = f"tags.`{DIGEST_TAG}` = '{digest}' AND status = 'READY'"
    for known in client.search_logged_models([run.experiment_id], query):
        if client.list_logged_model_artifacts(known.model_id):
            return str(known.model_id)
    record = chosen.evaluated.record
    tags = {
        DIGEST_TAG: digest,
        "adame.row": chosen.row,
        "adame.data_hash": record.data_hash,
        "adame.params_hash": record.params_hash,
        "adame.code_hash": record.code_hash,
    }
    name = slug(chosen.method).replace(".", "_")
    model_id = client.create_logged_model(run.experiment_id, name, run.run_id, tags).model_id
    client.log_model_artifacts(model_id, str(folder))
    client.log_outputs(run.run_id, [LoggedModelOutput(model_id, 0)])
    # The same point as the run has, which only links it to the model.
    client.log_metric(
        run.run_id, worst_key(chosen.split), chosen.figures.worst, record.started, model_id=model_id
    )
    client.finalize_logged_model(model_id, "READY")
    return str(model_id)


def _registered(client: Any, name: str, model_id: str, run_id: str) -> str:
    from mlflow.exceptions import MlflowException

    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    source = f"models:/{model_id}"
    return str(client.create_model_version(name, source, run_id, model_id=model_id).version)


def _signature(chosen: Chosen, manifest: Mapping[str, Any]) -> Any:
    """A table's cells have the type `any`, so that our own reader parses them.

    MLflow would refuse a column of integers as `double`, and turn a null `string` into "None".
    """
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec
    from mlflow.types.schema import Schema as Columns

    schema = Schema.from_json(manifest["schema"])
    if schema.kind == "table":
        inputs = [ColSpec(AnyType(), name) for name in _titles(chosen, schema)]
    else:
        inputs = [ColSpec("binary" if schema.kind == "image" else "string", schema.column)]
    prediction, *numbers = output_columns(manifest)
    outputs = [ColSpec("string", prediction), *(ColSpec("double", name) for name in numbers)]
    return ModelSignature(Columns([*inputs]), Columns([*outputs]))


def _titles(chosen: Chosen, schema: Schema) -> list[str]:
    """The columns as the training file spells them, if it is here: MLflow minds their case."""
    names, data = [feature.name for feature in schema.features], chosen.params.data
    with suppress(InputError, OSError):
        table = open_table(locate(data.path, chosen.outputs.project.home), names, data.encoding)
        return [table.title(table.require(name, "data.path")) for name in names]
    return names
