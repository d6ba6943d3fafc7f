"""MLflow's model registry: versions that carry their figures, and the alias `champion`."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from adame.errors import InputError
from adame.evaluation.figures import Figures
from adame.experiment.tracking.keys import slug
from adame.experiment.tracking.store import Store, pages

CHAMPION = "champion"
SCHEME = "models:/"
DIGEST_TAG = "adame.model"

_ADDRESS = re.compile(rf"{SCHEME}(?P<name>[^/]+?)(?:/(?P<number>\d+|latest)|@(?P<alias>[^@/]+))")


@dataclass(frozen=True)
class Version:
    name: str
    number: int

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"


def check_name(name: str, option: str) -> None:
    if not name.strip() or {"/", ":"} & set(name):
        raise InputError(f"{option} is {name!r}. Give a name with no / and no : in it.")


def version_at(store: Store, address: str) -> Version:
    """`address` is `models:/NAME/NUMBER`, `models:/NAME/latest` or `models:/NAME@ALIAS`."""
    if not (parts := _ADDRESS.fullmatch(address)):
        raise InputError(f"{address} names no version. Write models:/NAME/2 or models:/NAME@ALIAS.")
    name, number, alias = parts.groups()
    numbers = [int(version.version) for version in _versions(store, name)]
    if alias:
        found = aliased(store, name, alias)
    else:
        wanted = max(numbers, default=0) if number == "latest" else int(number)
        found = Version(name, wanted) if wanted in numbers else None
    if found is None:
        has = f"Its latest version of {name} is {max(numbers)}." if numbers else ""
        fix = "Run this in the project that registered it, or set MLFLOW_TRACKING_URI."
        raise InputError(f"The registry of {store.name} has no {address}. {has or fix}")
    return found


def aliased(store: Store, name: str, alias: str = CHAMPION) -> Version | None:
    if not _versions(store, name):
        return None
    with store.requesting():
        number = store.client.get_registered_model(name).aliases.get(alias)
    return None if number is None else Version(name, int(number))


def versions_of(store: Store, name: str, digest: str) -> list[Version]:
    """Those of `name` that are the model with this hash, from the latest back."""
    same = [int(v.version) for v in _versions(store, name) if v.tags.get(DIGEST_TAG) == digest]
    return [Version(name, number) for number in sorted(same, reverse=True)]


def download(store: Store, version: Version, folder: Path) -> Path:
    """The version's files, at or below `folder`."""
    with store.requesting():
        source = store.client.get_model_version_download_uri(version.name, str(version.number))
        from mlflow.artifacts import download_artifacts

        return Path(download_artifacts(source, dst_path=str(folder), tracking_uri=store.uri))


def log_folder(store: Store, run: Any, name: str, folder: Path, tags: Mapping[str, str]) -> str:
    """Log an export as an output of `run`, unless its experiment has it. Gives the model's id."""
    from mlflow.entities import LoggedModelOutput

    client, query = store.client, f"tags.`{DIGEST_TAG}` = '{tags[DIGEST_TAG]}' AND status = 'READY'"
    for known in pages(partial(client.search_logged_models, [run.experiment_id], query)):
        if client.list_logged_model_artifacts(known.model_id):
            return str(known.model_id)
    name = slug(name).replace(".", "_")
    model_id = client.create_logged_model(run.experiment_id, name, run.run_id, dict(tags)).model_id
    client.log_model_artifacts(model_id, str(folder))
    client.log_outputs(run.run_id, [LoggedModelOutput(model_id, 0)])
    client.finalize_logged_model(model_id, "READY")
    return str(model_id)


def add_version(
    store: Store, name: str, model_id: str, run_id: str, tags: Mapping[str, str]
) -> Version:
    client = store.client
    from mlflow.exceptions import MlflowException

    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    if os.environ.get("MLFLOW_REGISTRY_URI"):  # Another server cannot look up this store's ids.
        source = client.get_logged_model(model_id).artifact_location
        made = client.create_model_version(name, source, run_id, dict(tags))
    else:
        source = f"{SCHEME}{model_id}"
        made = client.create_model_version(name, source, run_id, dict(tags), model_id=model_id)
    return Version(name, int(made.version))


def figure_tags(prefix: str, figures: Figures) -> dict[str, str]:
    """What a version says of itself in the registry, by the objective's own measure."""
    metric = figures.metrics[figures.measure]
    tags = {
        "measure": figures.measure,
        "rows": str(sum(domain.n for domain in figures.domains.values())),
        **{part: f"{getattr(metric, part).mean:.6g}" for part in ("worst", "uniform", "average")},
    }
    return {f"{slug(prefix)}.{key}": value for key, value in tags.items()}


def _versions(store: Store, name: str) -> list[Any]:
    """Asking creates no store."""
    if store.database and not store.database.exists() and not os.environ.get("MLFLOW_REGISTRY_URI"):
        return []
    quote = '"' if "'" in name else "'"
    with store.requesting():
        return list(
            pages(partial(store.client.search_model_versions, f"name={quote}{name}{quote}"))
        )
