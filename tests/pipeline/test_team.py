"""A team with an MLflow server on PostgreSQL and a DVC remote on S3, and a server that fails."""

import zipfile
from types import SimpleNamespace

import pytest
import requests

from tests.pipeline.servers import AWS, DATABASE_PASSWORD, HOST, Relay, team_servers
from tests.projects import figures, record, table

SERVER_PASSWORD = "web-pass-9d3a"
SECRETS = (
    SERVER_PASSWORD,
    DATABASE_PASSWORD,
    AWS["AWS_SECRET_ACCESS_KEY"],
    AWS["AWS_ACCESS_KEY_ID"],
)


@pytest.fixture(scope="module")
def servers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        with team_servers() as started:
            yield started


@pytest.fixture(scope="module")
def client(servers):
    from mlflow import MlflowClient

    return MlflowClient(f"http://{HOST}:{servers.mlflow_port}")


@pytest.fixture(scope="module")
def ann(terminal, servers, client, tmp_path_factory):
    """She trains through two outages, changes a param once the server is back, and pushes."""
    relay, folder = Relay(servers.mlflow_port), tmp_path_factory.mktemp("ann") / "project"
    uri = f"http://ann:{SERVER_PASSWORD}@{HOST}:{relay.port}"
    sh = terminal.init(folder).cd(folder, MLFLOW_TRACKING_URI=uri, **AWS)
    seen = SimpleNamespace(sh=sh, address=f"http://{HOST}:{relay.port}")
    try:
        seen.down = sh("dvc repro split@0").ok()
        relay.open(until=(folder / "outputs/.partial/finetune@0/provenance").exists)
        seen.lost = sh("adame run").ok()
        seen.offline_figures, seen.offline_statuses = figures(folder), statuses(client)
        seen.offline_verify, seen.offline_trace = sh("adame verify"), sh("adame trace adame").ok()
        relay.open()
        seen.back = sh("dvc repro && adame verify").ok()
        seen.table = table(folder)
        sh.commit()
        seen.pushed = sh(
            "adame run --set boost.rounds=1 && dvc remote add --default team s3://team/dvc && "
            f"dvc remote modify team endpointurl {servers.s3} && dvc push"
        ).ok()
        sh.commit()
        yield seen
    finally:
        relay.close()


def statuses(client):
    runs = client.search_runs([item.experiment_id for item in client.search_experiments()])
    return sorted((run.data.tags["adame.stage"], run.info.status) for run in runs)


def clone(ann, folder, **env):
    ann.sh(f"git clone --quiet . {folder}").ok()
    return ann.sh.cd(folder, **env)


def test_training_outlives_a_server_that_is_down_or_goes_away(ann, reproduced):
    assert "Nothing is lost" in ann.down.err
    assert ann.offline_statuses == [
        ("download", "FINISHED"),
        ("finetune", "RUNNING"),
        ("split", "FINISHED"),
    ]
    assert ann.offline_figures == figures(reproduced.folder)
    assert ann.offline_verify.code == 1
    assert "that the server is up" in ann.offline_verify.out
    assert "download" in ann.offline_trace.out


def test_the_runs_are_completed_later_and_the_table_gets_the_servers_ids(ann, client):
    assert "Trained" not in ann.back.err
    assert {status for _, status in statuses(client)} == {"FINISHED"}
    assert statuses(client).count(("finetune", "FINISHED")) == 1
    for row in [*ann.table["rows"], *table(ann.sh.folder)["rows"]]:
        assert (
            client.get_run(row["runs"][0]).data.metrics["test/worst_error"] == row["worst"]["mean"]
        )
    finetune = client.get_run(record(ann.sh.folder, "finetune").run.id)
    assert finetune.data.metrics.keys() == record(ann.sh.folder, "finetune").run.metrics.keys()
    assert "members.json" in [item.path for item in client.list_artifacts(finetune.info.run_id)]


def test_a_colleague_checks_the_table_without_training_or_logging(ann, client, tmp_path):
    bob, before = clone(ann, tmp_path / "bob"), statuses(client)
    assert table(bob.folder) == table(ann.sh.folder)
    traced = bob.json("adame trace adame/test")  # from the server alone
    assert all(
        link["run"]["url"].startswith(ann.address) for link in traced["replicates"][0]["links"]
    )
    bob(bob.broken("data", "missing")).ok()
    verified = bob("adame verify && adame sync").ok().out
    assert "data.csv is not on this machine" in verified
    assert bob.json("adame trace adame/test") == traced
    assert bob.json("adame compare HEAD~")["params"] == {"boost.rounds": [2, 1]}
    assert statuses(client) == before
    assert not (bob / "mlflow.db").exists()


def test_a_colleague_with_no_server_rebuilds_the_runs_from_the_outputs(ann, tmp_path):
    eve = clone(ann, tmp_path / "eve", MLFLOW_TRACKING_URI="")
    assert "has no MLflow store" in eve("dvc pull && adame trace adame && adame verify").ok().out
    assert "12 runs in" in eve("adame sync && adame verify").ok().out
    ours = eve.json("adame trace adame/test")["replicates"][0]["run"]
    assert [ours["id"]] == table(eve.folder)["rows"][-1]["runs"]
    assert ours["url"]


def test_no_credential_is_printed_logged_or_stored(ann, servers):
    sh = ann.sh
    direct = sh("adame verify && adame trace adame --json", MLFLOW_TRACKING_URI=servers.database)
    assert "ok      MLflow" in direct.out
    refused = sh("adame sync", MLFLOW_TRACKING_URI=servers.database.replace("team:", "nobody:"))
    assert (refused.code, "authentication failed" in refused.err) == (1, True), refused.err
    assert (servers.folder / "postgres.log").read_text().count("authentication failed") == 1

    commands = [direct, refused, *(ran for ran in vars(ann).values() if hasattr(ran, "code"))]
    texts = {"the terminal": "".join(ran.out + ran.err for ran in commands).encode()}
    texts["the database"] = servers.database_dump()
    texts |= {path: path.read_bytes() for path in sh.folder.rglob("*") if path.is_file()}
    with zipfile.ZipFile(sh / "outputs/boost/0/provenance/source.zip") as source:
        texts |= {name: source.read(name) for name in source.namelist()}
    assert b"adame.content_hash" in texts["the database"]
    assert not [where for where, text in texts.items() if any(s.encode() in text for s in SECRETS)]


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [("mlflow", "mlflow", 200), ("other", "mlflow", 403), ("mlflow", "other", 403)],
)
def test_the_server_answers_to_the_names_that_it_was_given(servers, host, origin, status):
    headers = {"Host": f"{host}.example.org", "Origin": f"https://{origin}.example.org"}
    address = f"http://{HOST}:{servers.mlflow_port}/api/2.0/mlflow/experiments/search"
    with requests.Session() as session:
        session.trust_env = False
        assert session.post(address, json={"max_results": 1}, headers=headers).status_code == status
