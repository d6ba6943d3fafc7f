"""The MLflow store of a project: `mlflow.db`, or what MLFLOW_TRACKING_URI names."""

import logging
import os
import posixpath
import socket
import sqlite3
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from filelock import FileLock

from adame.errors import InputError
from adame.experiment.project.layout import Project
from adame.experiment.tracking import sqlite_store
from adame.experiment.tracking.failures import StoreError as StoreError
from adame.experiment.tracking.failures import explain, redact
from adame.experiment.tracking.keys import slug

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run as StoredRun

UI_PORT = 5000
PARENT_TAG = "mlflow.parentRunId"
UPSTREAM_TAG = "adame.upstream."
RECORD_TAG = "adame.record"
"""Holds the id in `run.json`. A server chooses its own run ids, so the two can differ."""

MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own defaults would hold training up for minutes when a server is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}
"""Environment variables, each set unless the user has set it."""

_DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}

# With its own login, a server does not tell others than admins whether a run exists.
_NO_SUCH_RUN = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "PERMISSION_DENIED")


class Store:
    """Making one imports nothing and connects to nothing."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._named = os.environ.get("MLFLOW_TRACKING_URI", "").strip()
        self._scheme = self._named.partition(":")[0].partition("+")[0].lower()
        self.database = self._database()
        """The file of a SQLite store."""

    @cached_property
    def uri(self) -> str:
        """It may hold a password: show `name` instead."""
        if self.database is None:
            # SQLAlchemy 2.1 would choose another driver than MLflow's, which `[team]` installs.
            if self._named.startswith("postgresql://") and find_spec("psycopg2"):
                return self._named.replace("://", "+psycopg2://", 1)
            return self._named
        return sqlite_store.sqlite_uri(self.database)

    @property
    def name(self) -> str:
        return str(self.database) if self.database else redact(self._named)

    @property
    def is_server(self) -> bool:
        return self._scheme in ("http", "https")

    @cached_property
    def client(self) -> "MlflowClient":
        """Its registry is the one that MLFLOW_REGISTRY_URI names, or else the store's own."""
        set_mlflow_defaults()
        with self.requesting():
            self._check_connection()
            from mlflow import MlflowClient

            # Its notes on creating tables, and urllib3's on retries, would bury our progress.
            for logger in ("mlflow.store", "alembic", "urllib3"):
                logging.getLogger(logger).setLevel(logging.ERROR)
            # It would print a traceback for each error that it then raises.
            logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
            if self.database is None:
                return MlflowClient(self.uri)
            self.database.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self.database}.lock"):  # two processes that create it collide
                if self._is_missing():
                    _create(self.database)
                client = MlflowClient(self.uri)
            self.relocate()
            return client

    @contextmanager
    def requesting(self) -> Iterator[None]:
        """Turn a failed request into a `StoreError` that names the fix."""
        try:
            yield
        except StoreError:
            raise
        except Exception as error:  # MLflow passes on those of requests, SQLAlchemy and boto
            raise explain(error, self.name, self.database, self.project.root) from error

    def relocate(self) -> None:
        """Fix the artifact paths of the project's own store, in case its folder has moved."""
        database = self.database
        if database and database.parent == self.project.repository and database.exists():
            with suppress(sqlite3.Error):  # `client` reports a damaged file
                sqlite_store.relocate(database)

    def experiment_id(self, name: str) -> str:
        """Creates the experiment, or restores it if it was deleted."""
        client = self.client
        from mlflow.exceptions import MlflowException

        if (found := client.get_experiment_by_name(name)) is None:
            location = None
            if self.database or self._scheme in _DATABASE_PORTS:
                folder = self.database.parent if self.database else self.project.repository
                location = (folder / sqlite_store.ARTIFACTS / slug(name)).as_uri()
            kind = {"mlflow.experimentKind": "custom_model_development"}  # the UI's view of runs
            try:
                return str(client.create_experiment(name, location, kind))
            except MlflowException:  # another process may have been first
                if (found := client.get_experiment_by_name(name)) is None:
                    raise
        if found.lifecycle_stage == "deleted":
            client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def find(self, recorded: str) -> "StoredRun | None":
        """The run with this id, or the one logged from a record with this id. It may be deleted."""
        if self._is_missing() or not recorded.isalnum():
            return None
        client = self.client  # it sets MLflow's defaults, so it comes before any import
        from mlflow.entities import ViewType
        from mlflow.exceptions import MlflowException

        with self.requesting():
            try:
                return client.get_run(recorded)
            except MlflowException as error:
                if error.error_code not in _NO_SUCH_RUN:
                    raise
            everywhere = pages(partial(client.search_experiments, ViewType.ALL))
            query = f"tags.`{RECORD_TAG}` = '{recorded}'"
            ids = [experiment.experiment_id for experiment in everywhere]
            return next(self.search(ids, query, run_view_type=ViewType.ALL), None)

    def search(self, experiments: list[str], query: str, **options: Any) -> Iterator["StoredRun"]:
        """Oldest first."""
        order = ["start_time ASC"]
        return pages(
            partial(self.client.search_runs, experiments, query, order_by=order, **options)
        )

    def fetch(self, run_id: str, name: str, folder: Path) -> bool:
        """Download an artifact to `folder / name`. False if the run has none of that name."""
        parent = posixpath.dirname(name) or None
        with self.requesting():
            if name not in [file.path for file in self.client.list_artifacts(run_id, parent)]:
                return False
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            # Kinds of artifact store differ in whether they keep the name's folders.
            Path(self.client.download_artifacts(run_id, name, str(folder))).replace(folder / name)
        return True

    def create_run(
        self, experiment: str, recorded: str, name: str, started: int, tags: Mapping[str, str]
    ) -> str:
        """The new run's id, which in a SQLite store is `recorded`."""
        tags = {**tags, RECORD_TAG: recorded}
        run = self.client.create_run(self.experiment_id(experiment), started, tags, name)
        if self.database is None:
            return str(run.info.run_id)
        sqlite_store.rename_run(self.database, run.info.run_id, recorded)
        return recorded

    def address(self, port: int = UI_PORT) -> str:
        return self.name.rstrip("/") if self.is_server else f"http://127.0.0.1:{port}"

    def _is_missing(self) -> bool:
        return bool(self.database and not (self.database.exists() and self.database.stat().st_size))

    def _database(self) -> Path | None:
        if not self._named:
            return self.project.repository / "mlflow.db"
        if self._scheme == "sqlite" and ":///" in self._named:
            # A relative path would be lost with the copy that `dvc exp run --temp` works in.
            path = unquote(self._named.partition(":///")[2].partition("?")[0])
            return self.project.repository / path
        is_folder = "://" not in self._named and not self._scheme.startswith("databricks")
        if is_folder or self._scheme in ("file", "sqlite"):
            raise InputError(
                f"MLFLOW_TRACKING_URI is {redact(self._named)}, which names no server or database. "
                "Use a form such as http://HOST:5000 or sqlite:///runs.db, or unset it."
            )
        password = self._named.partition("://")[2].rpartition("@")[0].partition(":")[2]
        if set(password) & set("/?#@"):  # a parser would take part of it for the host, and show it
            raise InputError(
                "The password in MLFLOW_TRACKING_URI holds one of / ? # @. "
                "Spell them as %2F %3F %23 %40."
            )
        return None

    def _check_connection(self) -> None:
        """MLflow retries a database that is down, or refuses the password, for two minutes."""
        if self._scheme in _DATABASE_PORTS and (parts := urlsplit(self._named)).hostname:
            port = parts.port or _DATABASE_PORTS[self._scheme]
            socket.create_connection((parts.hostname, port), timeout=5).close()
            from sqlalchemy import NullPool, create_engine

            create_engine(self.uri, poolclass=NullPool).connect().close()


def set_mlflow_defaults() -> None:
    """Call it before MLflow is imported."""
    for key, value in MLFLOW_DEFAULTS.items():
        os.environ.setdefault(key, value)


def experiment_name(recipe: str) -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME", "").strip() or f"adame-{recipe}"


def run_page(experiment_id: str, run_id: str) -> str:
    return f"/#/experiments/{experiment_id}/runs/{run_id}"


def pages(search: Callable[..., Any]) -> Iterator[Any]:
    """All that one of the client's searches finds. It gives a page at a time."""
    page = search()
    yield from page
    while page.token:
        yield from (page := search(page_token=page.token))


def _create(database: Path) -> None:
    """Let MLflow build it in memory: on disk that is slow, and a kill halfway damages it."""
    from mlflow import MlflowClient

    memory = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
    scratch = Path(f"{database}.new")  # a name that git ignores; the caller holds a lock
    with closing(sqlite3.connect(memory, uri=True)) as built:
        MlflowClient(f"sqlite:///{memory}&uri=true&check_same_thread=false")
        scratch.unlink(missing_ok=True)  # what a killed process left
        with closing(sqlite3.connect(scratch)) as copy:
            built.backup(copy)
    scratch.replace(database)
