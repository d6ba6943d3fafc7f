"""The only code that knows MLflow's tables. Its tests fail if they change.

MLflow's client can neither choose a run's id nor change where its artifacts lie. A rebuilt store
needs the first to keep the table's links, and a moved project the second to keep its artifacts.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

ARTIFACTS = "mlartifacts"

_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def sqlite_uri(file: str | Path) -> str:
    from sqlalchemy import URL

    return str(URL.create("sqlite", database=str(file)))


def rename_run(database: Path, old: str, new: str) -> None:
    """Give a run that has only tags another id."""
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
            for table, column in _LOCATIONS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:root) + 1) "
                    f"WHERE substr({column}, 1, length(:root)) = :root",
                    {"here": here, "root": root},
                )


@contextmanager
def _transaction(database: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        yield connection
