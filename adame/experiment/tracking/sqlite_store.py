"""What MLflow's client cannot do to a SQLite store, or cannot do without a slow import."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

ARTIFACTS = "mlartifacts"
RECORD_TAG = "adame.record"
"""Holds the id in `run.json`. A server chooses its own run ids, so the two can differ."""

_LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


@dataclass(frozen=True)
class Listed:
    """Where a store keeps a run."""

    run_id: str
    experiment_id: str
    deleted: bool


def create(database: Path) -> None:
    """Build a new store under another name, since a kill halfway leaves one that won't open."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import URL, create_engine, event

    scratch = Path(f"{database}.new")  # a name that git ignores; the caller holds a lock
    for left in (scratch, Path(f"{scratch}-journal")):
        left.unlink(missing_ok=True)
    engine = create_engine(URL.create("sqlite", database=str(scratch)))
    event.listen(engine, "connect", lambda link, _: link.execute("PRAGMA synchronous = 0"))
    _initialize_tables(engine)
    engine.dispose()
    scratch.replace(database)


def finished_runs(database: Path) -> dict[str, str]:
    """The store's id of each finished run that is not deleted, by its recorded id."""
    if not database.exists():
        return {}
    query = """
        SELECT tags.value, run_uuid FROM runs JOIN tags USING (run_uuid)
        WHERE tags.key = ? AND status = 'FINISHED' AND lifecycle_stage = 'active'
    """
    try:
        with _transaction(database) as connection:
            found = dict(connection.execute(query, (RECORD_TAG,)))
    except sqlite3.Error:
        return {}  # it has no tables yet, or MLflow will say what is wrong with it
    return {**found, **{run_id: run_id for run_id in found.values()}}


def look_up(database: Path, recorded: str) -> Listed | None:
    """The run with this id, or the one logged from a record with this id."""
    if not (database.exists() and database.stat().st_size):
        return None
    query = """
        SELECT run_uuid, experiment_id, lifecycle_stage FROM runs WHERE run_uuid = :id
        OR run_uuid IN (SELECT run_uuid FROM tags WHERE key = :tag AND value = :id)
    """
    with _transaction(database) as connection:
        row = connection.execute(query, {"id": recorded, "tag": RECORD_TAG}).fetchone()
    return Listed(row[0], str(row[1]), row[2] == "deleted") if row else None


def rename_run(database: Path, old: str, new: str) -> None:
    """Give a run that has only tags its recorded id, so that a rebuilt store keeps every link."""
    with _transaction(database) as connection:
        connection.execute(
            "UPDATE runs SET run_uuid = :new, artifact_uri = replace(artifact_uri, :old, :new) "
            "WHERE run_uuid = :old",
            {"old": old, "new": new},
        )
        connection.execute("UPDATE tags SET run_uuid = ? WHERE run_uuid = ?", (new, old))


def relocate(database: Path) -> None:
    """Point artifact paths, which MLflow stores as absolute, at the folder beside `database`."""
    here = f"{(database.parent / ARTIFACTS).as_uri()}/"
    with _transaction(database) as connection:
        stored = [
            path for (path,) in connection.execute("SELECT artifact_location FROM experiments")
        ]
        marker = f"/{ARTIFACTS}/"
        roots = {
            path.rpartition(marker)[0] + marker
            for path in stored
            if path and path.startswith("file:") and marker in path
        }
        for root in roots - {here}:
            for table, column in _LOCATIONS.items():
                connection.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:root) + 1) "
                    f"WHERE substr({column}, 1, length(:root)) = :root",
                    {"here": here, "root": root},
                )


@contextmanager
def _transaction(database: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        yield connection
