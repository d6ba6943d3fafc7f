"""Logs an exported folder as an MLflow model, and registers it."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from adame.errors import InputError
from adame.experiment.exporting import Chosen
from adame.experiment.tracking.evaluation_log import worst_key
from adame.experiment.tracking.keys import slug
from adame.experiment.tracking.publishing import hash_tags
from adame.experiment.tracking.store import Store, pages
from adame.experiment.tracking.tracker import sync

DIGEST_TAG = "adame.model"


def log_model(
    store: Store, chosen: Chosen, manifest: Mapping[str, Any], folder: Path, register: str | None
) -> tuple[str, str | None]:
    """Log `folder` as an output of the row's run. A model that is there is not sent again.

    Gives its address, and its number in the registry.
    """
    with store.requesting():
        sync(store)
        if (run := store.find(manifest["provenance"]["run"])) is None:
            raise InputError("it lacks the row's run, which `adame sync` logs again")
        model_id = _logged(store.client, run.info, chosen, manifest["digest"], folder)
        version = register and _registered(store.client, register, model_id, run.info.run_id)
    return f"models:/{model_id}", version


def _logged(client: Any, run: Any, chosen: Chosen, digest: str, folder: Path) -> str:
    from mlflow.entities import LoggedModelOutput

    query = f"tags.`{DIGEST_TAG}` = '{digest}' AND status = 'READY'"
    for known in pages(partial(client.search_logged_models, [run.experiment_id], query)):
        if client.list_logged_model_artifacts(known.model_id):
            return str(known.model_id)
    record = chosen.evaluated.record
    tags = {DIGEST_TAG: digest, "adame.row": chosen.row, **hash_tags(record)}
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
    if os.environ.get("MLFLOW_REGISTRY_URI"):  # Another server cannot look up this store's ids.
        source = client.get_logged_model(model_id).artifact_location
        return str(client.create_model_version(name, source, run_id).version)
    source = f"models:/{model_id}"
    return str(client.create_model_version(name, source, run_id, model_id=model_id).version)
