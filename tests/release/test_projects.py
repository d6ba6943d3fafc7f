"""A release's projects and models still open, whole. Only public names and commands are used."""

import json

import pandas as pd
import pytest

import adame
from tests.projects import adame as run
from tests.projects import all_runs
from tests.release.store import INPUTS


def read_predictions(path):
    return pd.read_csv(path, dtype={"input": str}, index_col="input")


def assert_predicts(frame, path):
    then = read_predictions(path)
    if "probability" in " ".join(then.columns):  # classes, which older exports give as text
        then["prediction"] = then["prediction"].astype(str)
        frame = frame.astype({"prediction": str})
    now = frame[then.columns].set_axis(then.index)
    pd.testing.assert_frame_equal(now, then, check_dtype=False, atol=1e-4)


def fields(value, path=""):
    """The path of every key in a JSON value."""
    if isinstance(value, list):
        return {field for item in value for field in fields(item, f"{path}[]")}
    if isinstance(value, dict):
        return {path}.union(*(fields(item, f"{path}/{key}") for key, item in value.items()))
    return {path}


def stored_answer(sh, name):
    return json.loads((sh / "expected" / f"{name}.json").read_text())


def worst_errors(sh):
    rows = json.loads((sh / "results" / "table.json").read_text())["rows"]
    return {row["id"]: row["worst"]["mean"] for row in rows}


def test_a_project_is_verified_and_traced(sh, kind):
    links = [line.split()[:2] for line in sh("adame verify").ok().out.splitlines()]
    for link in ("data", "table", "source", "dvc.lock", "MLflow"):
        assert ["ok", link] in links
    then, now = stored_answer(sh, "trace"), sh.json("adame trace adame/test")
    assert fields(then) <= fields(now)
    assert runs(now) == runs(then)


def test_its_store_gets_a_line_for_the_setting_and_still_verifies(sh):
    sh("adame sync && adame verify").ok()
    [line] = [one for one in all_runs(sh.folder) if "mlflow.parentRunId" not in one.data.tags]
    assert line.data.metrics["test/worst_error"] == worst_errors(sh)["adame/test"]
    assert any(key.startswith("test/error/") for key in line.data.metrics)


def runs(trace):
    """From `evaluate` back to `download`."""
    return [link["run"]["id"] for link in trace["replicates"][0]["links"]]


def test_a_model_predicts_the_same_in_python(projects, kind):
    folder = projects / kind
    for name, fast in (("whole", False), ("fast", True)):
        frame = adame.load(folder / "model", fast=fast).predict_frame(folder / INPUTS[kind])
        assert_predicts(frame, folder / "expected" / f"{name}.csv")


def test_a_model_predicts_the_same_through_mlflow(projects, kind):
    from mlflow.pyfunc import load_model

    folder, inputs = projects / kind, projects / kind / INPUTS[kind]
    model = load_model(str(folder / "model"))
    if kind == "image":
        request = pd.DataFrame({"image": [file.read_bytes() for file in sorted(inputs.iterdir())]})
    else:
        request = pd.read_csv(inputs)[model.metadata.get_input_schema().input_names()]
    assert_predicts(model.predict(request), folder / "expected" / "whole.csv")


def test_old_outputs_export_a_model_that_predicts_as_the_old_one(sh, kind):
    # In this process, which has torch already.
    run(sh.folder, "predict", "model", INPUTS[kind], "--out", "old.csv").ok()
    run(sh.folder, "export", "again").ok()
    assert_predicts(read_predictions(sh / "old.csv"), sh / "expected/whole.csv")
    again = adame.load(sh / "again").predict_frame(sh / INPUTS[kind])
    assert_predicts(again, sh / "expected/whole.csv")


def test_commands_keep_their_json_fields(sh):
    inspect = "inspect data.csv --label Grade --domain clinic"
    for command in ("compare model", inspect, "mixture model inputs.csv"):
        then, now = stored_answer(sh, command.split()[0]), sh.json(f"adame {command}")
        assert fields(then) <= fields(now)
    for key in ("inputs", "error", "limit", "unfamiliar"):
        assert now[key] == pytest.approx(then[key], abs=1e-4)


def test_a_result_is_made_again_from_its_stored_source(sh):
    assert "adame/test" in sh("adame verify --retrain").ok().out


def test_an_old_pipeline_runs_with_the_installed_code(sh):
    sh("git init --quiet").ok()
    sh.commit()
    errors, traced = worst_errors(sh), runs(stored_answer(sh, "trace"))
    sh("dvc repro && adame verify").ok()  # before `adame run` has added the newer params keys
    sh("adame run --set split.seed=1 && adame verify").ok()  # every stage after download runs
    assert not set(runs(sh.json("adame trace adame/test"))[:-1]) & set(traced)
    assert worst_errors(sh).keys() == {"majority/test", *errors}
    assert sh.json(f"adame trace {traced[0]}")["replicates"], "the old run is still in the store"
