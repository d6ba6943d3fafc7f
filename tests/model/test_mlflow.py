import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests

from adame import load
from adame.model.folder import read_manifest
from tests.projects import adame, copy_project, make_project, run_stages, set_params, store

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@contextmanager
def serving(uri, log, *options, **variables):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["-m", uri, *options, "--host", "127.0.0.1", "--port", str(port)]
    env = {**os.environ, "PATH": PATH, "MLFLOW_DISABLE_TELEMETRY": "true", **variables}
    command = [sys.executable, "-m", "mlflow", "models", "serve", *options]
    with log.open("w") as file, requests.Session() as session:
        server = subprocess.Popen(
            command, cwd=log.parent, env=env, stdout=file, stderr=file, start_new_session=True
        )
        session.trust_env = False
        try:
            for _ in range(2400):
                assert server.poll() is None, log.read_text()
                with suppress(requests.ConnectionError):
                    if session.get(f"http://127.0.0.1:{port}/ping").ok:
                        break
                time.sleep(0.25)
            yield lambda **request: session.post(f"http://127.0.0.1:{port}/invocations", **request)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


@pytest.fixture(scope="module")
def data(shipped):
    rows = pd.read_csv(shipped / "data.csv")[::50].reset_index(drop=True)
    rows.loc[2, "a"] = np.nan
    return rows.assign(place=rows["place"].round().astype(int))


def test_the_registered_model_answers_requests_on_loopback(shipped, folder, data, tmp_path):
    expected = load(folder).predict_frame(data).reset_index(drop=True)
    records = data.astype(object).where(data.notna(), None).to_dict("records")
    split = {"columns": list(data), "data": [list(row.values()) for row in records]}
    local, tracking = ("--env-manager", "local"), store(shipped).uri
    with serving("models:/demo/1", tmp_path / "log", *local, MLFLOW_TRACKING_URI=tracking) as post:
        for request in (
            {"json": {"dataframe_records": records}},
            {"json": {"inputs": records}},
            {"json": {"dataframe_split": split}},
        ):
            answer = post(**request)
            assert answer.ok, answer.text
            pd.testing.assert_frame_equal(pd.DataFrame(answer.json()["predictions"]), expected)
        alone = post(json={"dataframe_records": records[2:3]}).json()["predictions"]
        assert alone == [pytest.approx(expected.iloc[2].to_dict())]
        refused = post(json={"dataframe_records": [{**records[0], "b": "high"}]})
        assert refused.status_code == 400 and "column 'b'" in refused.text
        misspelt = {"aa" if key == "a" else key: value for key, value in records[0].items()}
        for form in ("dataframe_records", "inputs", "instances"):
            for record in ({}, misspelt, {"a": 1, "b": 2}):
                refused = post(json={form: [records[0], record]})
                assert refused.status_code == 400 and "Record 2 lacks" in refused.text
        refused = post(json={"dataframe_records": [records[0], dict.fromkeys(records[0])]})
        assert refused.status_code == 400 and "Record 2 has no value" in refused.text


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["default", "uv"])
def test_mlflow_serves_it_from_an_environment_of_its_own(folder, data, tmp_path, manager):
    """It downloads the libraries."""
    program, options = ("uv", ["--env-manager", "uv"]) if manager == "uv" else ("pyenv", [])
    if not shutil.which(program, path=PATH):
        pytest.skip(f"MLflow needs {program} for this")
    records = data.astype(object).where(data.notna(), None).to_dict("records")
    envs = tmp_path / "envs"
    with serving(str(folder), tmp_path / "log", *options, MLFLOW_ENV_ROOT=str(envs)) as post:
        answer = post(json={"dataframe_records": records})
    assert answer.ok, answer.text
    expected = load(folder).predict_frame(data).reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.DataFrame(answer.json()["predictions"]), expected)
    there = {path.name.partition("-")[0] for path in envs.glob("*/lib/*/site-packages/*.dist-info")}
    assert "adame_ml" in there and not there & {"torch", "timm", "transformers", "dvc", "wilds"}
    shutil.rmtree(envs)


def test_the_folder_is_an_mlflow_model_with_a_signature(folder, data):
    from mlflow import pyfunc

    model = pyfunc.load_model(str(folder))
    assert model.metadata.get_input_schema().input_names() == ["a", "b", "place"]
    assert model.metadata.get_output_schema().input_names() == load(folder).columns
    assert model.predict(data)["prediction"].tolist() == load(folder).predict(data).tolist()


def test_a_model_is_logged_once_under_its_rows_run(shipped, folder, tmp_path):
    project = copy_project(shipped, tmp_path / "moved")
    assert "models:/demo/2" in adame(project, "export", "model", "--register", "demo").ok().out
    client = store(project).client
    run = client.get_run(read_manifest(folder)["provenance"]["run"])
    [logged] = client.search_logged_models([run.info.experiment_id])
    assert logged.source_run_id == run.info.run_id and logged.tags["adame.row"] == "adame/test"
    assert [output.model_id for output in run.outputs.model_outputs] == [logged.model_id]
    assert client.get_model_version("demo", "2").run_id == run.info.run_id
    assert len(client.get_metric_history(run.info.run_id, "test/worst_error")) == 1


def test_a_store_that_fails_costs_no_model(project):
    (project / "mlflow.db").write_bytes(b"not a database" * 100)
    assert "export again to log it" in adame(project, "export", "model").ok().err
    assert load(project / "model").class_names == ("no", "yes")
    assert adame(project, "export", "model", "--register", "demo").code == 1


def test_the_domain_and_the_id_reach_the_model_as_the_training_file_spells_them(tmp_path):
    from mlflow import pyfunc

    project = make_project(tmp_path / "project", "data.domain_known=true", "methods=[adame]")
    rows = pd.read_csv(project / "data.csv").rename(columns={"domain": "Domain"})
    rows = rows.assign(**{"Case ID": rows.index + 100, "place": rows.index % 3})
    rows.to_csv(project / "data.csv", index=False)
    set_params(project, "data.id=case id")
    adame(run_stages(project), "export", tmp_path / "model", "--no-log").ok()
    expected, served = (
        load(tmp_path / "model").predict_frame(rows),
        pyfunc.load_model(tmp_path / "model"),
    )
    for sent in (rows, rows.rename(columns=str.lower)):
        pd.testing.assert_frame_equal(served.predict(sent), expected.reset_index(drop=True))
