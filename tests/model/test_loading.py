import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from adame import load
from adame.data.streams import stream_inputs
from adame.errors import InputError
from adame.learners.base import Workspace
from adame.learners.sharing import for_one_batch
from adame.methods.scoring import BatchScores
from adame.model.cascade import cascade, fit_exits
from adame.model.folder import read_manifest
from tests.projects import adame, shell, write_table

WHOLE = {"a": 1, "b": 2, "place": 3, "remark": "seen"}


@pytest.fixture(scope="module")
def data(shipped):
    return pd.read_csv(shipped / "data.csv")


def test_every_form_of_a_table_gives_the_same_answers(folder, data, tmp_path):
    model, features = load(str(folder)), data[["a", "b", "place"]]
    other = features[["place", "b", "a"]].rename(columns={"a": " A "}).assign(extra="x")
    other.to_csv(tmp_path / "excel.csv", sep=";", decimal=",", encoding="utf-16", index=False)
    other.to_parquet(tmp_path / "rows.parquet")
    expected = model.predict_proba(data)
    forms = [other, features.to_numpy(), other.to_dict("records"), *tmp_path.iterdir()]
    for form in forms:
        np.testing.assert_allclose(model.predict_proba(form), expected, atol=1e-9)
    assert model.predict(features.iloc[0].to_dict()).tolist() == model.predict(data)[:1].tolist()
    assert model.predict(data[:0]).shape == (0,)
    np.testing.assert_allclose(model.predict_gate(data).sum(axis=1), 1)
    assert (
        np.array(model.gate_names)[model.predict_gate(data).argmax(1)] == data["domain"]
    ).mean() > 0.9


def test_a_frame_of_predictions_lines_up_with_its_inputs(folder, shipped, data):
    model = load(folder)
    expected, features = model.predict(data).tolist(), data[["a", "b", "place"]]
    for inputs in (data, features.to_numpy(), data.to_dict("records")):
        assert data.assign(p=model.predict_frame(inputs).prediction)["p"].tolist() == expected
    assert model.predict_frame(data[::-7]).index.equals(data.index[::-7])
    assert model.predict_frame(shipped / "data.csv").index[:2].tolist() == ["1", "2"]


def test_a_stream_reads_no_further_than_it_is_asked(folder, data):
    rows = pd.concat([data] * 20).astype({"a": object})
    rows.iloc[-1, 0] = "high"
    stream = load(folder, batch=100).stream(rows)
    assert next(stream).names == [str(number) for number in range(1, 101)]
    with pytest.raises(InputError, match="row 10000, column 'a'"):
        list(stream)


def test_predicting_imports_no_pipeline_library_and_unpickles_nothing(folder, shipped, tmp_path):
    shutil.copytree(folder, tmp_path / "moved")
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["mlflow", "dvc", "torch"]))
from adame_stages.cli import invoke
import adame.model.loading
found = []
sys.addaudithook(lambda event, details: event == "pickle.find_class" and found.append(details))
for command in ("predict", "mixture"):
    assert invoke([command, "moved", {str(shipped / "data.csv")!r}]) == 0
assert not found, found
"""
    assert shell(tmp_path, sys.executable, "-c", code).ok().out.startswith("input,prediction,")


def test_each_damaged_or_missing_file_is_named(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "model")
    for name in ["manifest.json", *read_manifest(folder)["files"]]:
        content = (copy / name).read_bytes()
        (copy / name).write_bytes(content[:-9])
        with pytest.raises(InputError, match=name):
            load(copy)
        (copy / name).unlink()
        with pytest.raises(InputError, match=name):
            load(copy)
        (copy / name).write_bytes(content)
    (copy / "README.md").write_text("A card may be edited.")
    assert load(copy).class_names == ("no", "yes")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 99}, "Upgrade"), ({"class_names": ["yes", "no"]}, "has changed")],
)
def test_a_newer_or_edited_manifest_is_refused(folder, tmp_path, change, message):
    manifest = shutil.copytree(folder, tmp_path / "model") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    ran = adame(tmp_path, "predict", "model", "any.csv")
    assert ran.code == 2 and message in ran.err


def test_what_is_no_model_is_told_apart(tmp_path):
    with pytest.raises(InputError, match="no folder"):
        load(tmp_path / "absent")
    with pytest.raises(InputError, match="is not a model"):
        load(tmp_path)


def test_exits_keep_the_classes_and_run_fewer_models(folder, data, tmp_path):
    whole, fast = load(folder), load(folder, fast=True)
    assert fast.predictor.exits == ()  # a table is exported with none
    [known] = stream_inputs(data, whole.schema, len(data))
    scores = BatchScores(known.inputs, for_one_batch(Workspace()))
    exits = tuple(fit_exits(fast.ensemble, scores, np.arange(len(data))))
    fast.predictor = replace(fast.predictor, exits=exits)
    assert (fast.predict(data) == whole.predict(data)).all()
    fresh = write_table(tmp_path / "fresh.csv", (1000, 1000, 1000), seed=1)
    assert (fast.predict(fresh) != whole.predict(fresh)).mean() < 0.01
    [batch] = stream_inputs(fresh, whole.schema, 3000)
    runs = []
    for exits in (whole.predictor.exits, fast.predictor.exits):
        scores = BatchScores(batch.inputs, for_one_batch(Workspace()))
        cascade(whole.ensemble, exits, scores, np.arange(3000))
        runs.append(scores.runs)
    assert runs[0] == 3000 * whole.manifest["evaluation"]["networks"] and runs[1] < 0.7 * runs[0]
    alone = np.vstack([fast.predict_proba(data[row : row + 1]) for row in range(30)])
    np.testing.assert_allclose(alone, fast.predict_proba(data)[:30], atol=1e-6)


@pytest.mark.parametrize(
    ("record", "message"),
    [({}, "lacks 'a', 'b', 'place'"), ({"a": 1, "b": 2, "plaec": 3}, "'place', and has 'plaec'")],
)
def test_an_empty_or_misspelt_record_is_refused_beside_a_whole_one(folder, record, message):
    with pytest.raises(InputError, match=f"Record 2 .*{message}"):
        load(folder).predict([WHOLE, record])


def test_other_keys_and_missing_values_are_no_fault(folder):
    records = [WHOLE, {**WHOLE, "a": None, "why": "no scale"}, {"b": 2, "place": 3, "remark": ""}]
    _, null, left_out = load(folder).predict_proba(records)
    assert null == pytest.approx(left_out)
