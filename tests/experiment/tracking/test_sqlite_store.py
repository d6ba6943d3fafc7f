"""What we write to MLflow's tables. These fail if it keeps a run's id or a path somewhere new."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import adame
from adame.experiment.project.layout import Project
from adame.experiment.tracking import sqlite_store
from adame.experiment.tracking.store import Store

RECORDED = "a" * 32


def dump(database):
    with closing(sqlite3.connect(database)) as connection:
        return "\n".join(connection.iterdump())


def test_a_renamed_run_leaves_its_first_id_in_no_table(tmp_path):
    store = Store(Project.at(tmp_path))
    first = store.client.create_run(store.experiment_id("e"), 0, {"k": "v"}, "name").info.run_id
    assert first in dump(store.database)
    sqlite_store.rename_run(store.database, first, RECORDED)
    assert first not in dump(store.database)
    run = store.client.get_run(RECORDED)
    assert (run.info.run_name, run.data.tags["k"]) == ("name", "v")


def test_a_moved_store_keeps_its_old_folder_in_no_table(tmp_path):
    before, after = tmp_path / "before", tmp_path / "after"
    store = Store(Project.at(before))
    client, run = store.client, store.create_run("e", RECORDED, "name", 0, {})
    client.log_text(run, "kept", "note.txt")
    model = client.create_logged_model(store.experiment_id("e"), "model", run)
    client.create_registered_model("registered")
    client.create_model_version("registered", model.artifact_location, run)
    assert before.as_uri() in dump(store.database)

    moved = Store(Project.at(before.rename(after)))
    assert moved.fetch(run, "note.txt", tmp_path)
    assert (tmp_path / "note.txt").read_text() == "kept"
    assert before.as_uri() not in dump(moved.database)


def test_no_other_file_reaches_into_mlflow():
    private = r"mlflow\.(store|utils|tracking)[\w.]* import|mlflow[\w.]*(\.| import )_|client\._"
    root = Path(adame.__file__).parents[1]
    files = [*root.glob("adame/**/*.py"), *root.glob("stages/**/*.py")]
    pattern = re.compile(rf"{private}|\brun_uuid\b|FROM (runs|experiments|tags)")
    found = [file.name for file in files if pattern.search(file.read_text(encoding="utf-8"))]
    assert found == ["sqlite_store.py"]
