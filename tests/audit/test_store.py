import sys
from functools import partial

import pytest
from sqlalchemy import Engine, event

from adame.errors import InputError
from adame.experiment.project.paths import Project
from adame.experiment.tracking.redaction import redact
from adame.experiment.tracking.store import RECORD_TAG, Store, StoreError
from tests.projects import all_runs, record, set_params, shell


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
