import os
import re
import sqlite3
import sys
from contextlib import closing
from functools import partial
from importlib.resources import files
from pathlib import Path

import pytest
from sqlalchemy import Engine, event

from adame.errors import InputError
from adame.experiment.project.layout import Project
from adame.experiment.tracking.failures import redact
from adame.experiment.tracking.registry import add_version
from adame.experiment.tracking.store import RECORD_TAG, Store, StoreError
from tests.pipeline.servers import server_with_login
from tests.projects import adame, all_runs, record, set_params, shell


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "at postgresql+psycopg2://ann:p%40ss@db:5432/runs",
            "at postgresql+psycopg2://db:5432/runs",
        ),
        ("postgresql://db/runs?password=hunter22&ssl=1", "postgresql://db/runs?password=***&ssl=1"),
        ("https://s3/a.tgz?X-Amz-Signature=abc123", "https://s3/a.tgz?X-Amz-Signature=***"),
        ("denied for t0ken-value in finetune@0", "denied for *** in finetune@0"),
    ],
)
def test_credentials_are_left_out_of_text(text, shown, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "t0ken-value")
    assert redact(text) == shown


@pytest.mark.parametrize("password", ["hun/ter", "hun#ter", "hun@ter"])
def test_a_password_that_would_be_read_as_a_host_is_refused_unseen(password, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"postgresql://ann:{password}@127.0.0.1/runs")
    with pytest.raises(InputError, match="%2F") as refused:
        Store(Project.at(tmp_path))
    assert "hun" not in str(refused.value)


def test_a_signed_mirror_reaches_no_run_and_no_output(sh):
    set_params(sh.folder, "data.mirror=http://127.0.0.1/unused.tgz?token=abc123xyz")
    sh("adame download && adame verify").ok()
    mirrors = {run.data.params["data.mirror"] for run in all_runs(sh.folder)}
    assert mirrors == {"null", "http://127.0.0.1/unused.tgz?token=***"}
    files = [path for name in ("outputs", "mlartifacts") for path in (sh / name).rglob("*")]
    assert not [path for path in files if path.is_file() and b"abc123xyz" in path.read_bytes()]


def test_a_full_disk_is_not_taken_for_a_damaged_store(tmp_path):
    def leave_no_room(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")

    store = Store(Project.at(tmp_path))
    store.create_run("e", "a" * 32, "first", 0, {})
    event.listen(Engine, "checkout", leave_no_room)
    try:
        with pytest.raises(StoreError, match="Check that the disk has room"), store.requesting():
            store.create_run("e", "b" * 32, "second", 0, {f"{n}": "x" * 5000 for n in range(90)})
    finally:
        event.remove(Engine, "checkout", leave_no_room)
    with pytest.raises(StoreError, match="move it away"), store.requesting():
        store.client.get_run("disk is full")


def test_a_late_run_is_found_beyond_the_first_page_of_experiments(tmp_path):
    store = Store(Project.at(tmp_path))
    assert (store.find("a" * 32), store.database.exists()) == (None, False)
    client, late = store.client, {}
    for name in "abc":
        late[name * 32] = client.create_run(store.experiment_id(name), tags={RECORD_TAG: name * 32})
    client.search_experiments = partial(client.search_experiments, max_results=1)
    assert all(store.find(key).info.run_id == run.info.run_id for key, run in late.items())
    assert store.find("d" * 32) is None


def test_sync_needs_mlflow_only_after_someone_else_has_changed_the_store(sh):
    def imports_mlflow():
        code = "import sys; from adame_stages.cli import invoke; invoke(['sync', '--stage'])"
        ran = shell(sh.folder, sys.executable, "-c", f"{code}; print('mlflow' in sys.modules)")
        return ran.ok().out.strip() == "True"

    sh("adame report").ok()
    assert not imports_mlflow()
    client, run = Store(Project.at(sh.folder)).client, record(sh.folder, "boost").run.id
    client.delete_run(run)
    sh("adame sync --stage").ok()
    assert client.get_run(run).info.lifecycle_stage == "active"
    assert not imports_mlflow()


def stamp(database, revision):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = ?", [revision])


def downgrade(database):
    """Undo MLflow's last migration, by its own script."""
    from alembic import command, config

    settings = config.Config()
    settings.set_main_option("script_location", str(files("mlflow") / "store" / "db_migrations"))
    settings.set_main_option("sqlalchemy.url", f"sqlite:///{database}")
    command.downgrade(settings, "-1")


def test_a_store_from_an_older_mlflow_is_upgraded_with_its_registry(project):
    store = Store(Project.at(project))
    store.client.create_registered_model("kept")
    downgrade(store.database)
    before = store.database.read_bytes()
    (project / "mlflow.db.backup").write_text("an earlier copy")

    said = shell(project, sys.executable, "-P", "-m", "adame_stages", "sync").err
    assert "An older MLflow" in said and "damaged" not in said
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell(project, "sh", "-c", re.search("`(.*?)`", said)[1], env={"PATH": path}).ok()

    assert [model.name for model in store.client.search_registered_models()] == ["kept"]
    assert (project / "mlflow.db.backup2").read_bytes() == before
    assert (project / "mlflow.db.backup").read_text() == "an earlier copy"


def test_a_store_from_a_newer_mlflow_is_not_called_damaged(project):
    stamp(project / "mlflow.db", "ffffffffffff")
    said = adame(project, "sync").err
    assert "A newer MLflow" in said and "mv " not in said and "db upgrade" not in said


def test_a_store_in_use_is_not_called_damaged(tmp_path):
    store = Store(Project.at(tmp_path))
    with (
        closing(sqlite3.connect(store.database)) as holder,
        closing(sqlite3.connect(store.database, timeout=0)) as waiter,
    ):
        holder.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StoreError, match="Another program") as failed, store.requesting():
            waiter.execute("BEGIN EXCLUSIVE")
    assert failed.value.command == "adame sync"


def test_models_are_registered_where_mlflow_registry_uri_says(tmp_path, monkeypatch):
    registry = Store(Project.at(tmp_path / "registry"))
    assert not registry.client.search_registered_models()
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_REGISTRY_URI", registry.uri)
        store = Store(Project.at(tmp_path))
        run = store.create_run("e", "a" * 32, "first", 0, {})
        model = store.client.create_logged_model(store.experiment_id("e"), "model", run)
        number = str(add_version(store, "shared", model.model_id, run, {}).number)
    assert registry.client.get_model_version("shared", number).source == model.artifact_location
    assert not Store(Project.at(tmp_path)).client.search_registered_models()


def test_a_store_is_created_by_a_python_that_cannot_serialize(tmp_path, monkeypatch):
    class Plain(sqlite3.Connection):
        serialize = None

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Plain))
    (tmp_path / "mlflow.db.new").write_text("left by a killed process")
    assert Store(Project.at(tmp_path)).create_run("e", "a" * 32, "first", 0, {}) == "a" * 32


@pytest.mark.slow
def test_a_user_who_is_no_admin_syncs_to_a_server_with_a_login(project, tmp_path, monkeypatch):
    with server_with_login(tmp_path, "ann", "ann-pass-4c2e") as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "ann")
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "ann-pass-4c2e")
        assert "logged now: 8" in adame(project, "sync").ok().out
        assert "logged now: 0" in adame(project, "sync").ok().out
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "a-wrong-password")
        assert "Check your login" in adame(project, "sync").err
