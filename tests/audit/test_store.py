import pytest

from adame.errors import InputError
from adame.experiment.project.paths import Project
from adame.experiment.tracking.redaction import redact
from adame.experiment.tracking.store import Store
from tests.projects import all_runs, set_params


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
    error = OSError("(sqlite3.OperationalError) database or disk is full\n[SQL: INSERT INTO tags]")
    said = str(Store(Project.at(tmp_path)).failure(error))
    assert said.endswith("database or disk is full. Check that the disk has room.")
