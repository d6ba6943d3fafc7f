"""The estimator, a saved model, the command and the server all read a table through one schema."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

from adame import AdaMEClassifier, load
from adame.errors import InputError
from tests.data.sources.test_image_folders import png
from tests.projects import STAGES, adame

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def quick(members=None):
    return AdaMEClassifier(members, folds=2, rounds=1, random_state=0)


def table(seed, rows=80):
    """Columns of every type, in spellings that the seed chooses."""
    rng = np.random.default_rng(seed)
    amounts, days = rng.integers(1000, 9999, rows) / 1000, rng.integers(0, 900, rows)
    mark, unit = rng.choice([".", ","]), rng.choice(["{} kg", "€{}", "{}%"])
    form = rng.choice(["%d/%m/%Y", "%m/%d/%Y", "%d %b %y", "%Y-%m-%d"])
    start = pd.Timestamp("2020-01-01", tz=str(rng.choice(["Asia/Tokyo", "America/Denver"])))
    frame = pd.DataFrame(
        {
            "Plain": amounts.round(2),
            "written": [f"{amount:g}".replace(".", mark) for amount in rng.permutation(amounts)],
            "measure": [unit.format(f"{amount:.1f}".replace(".", mark)) for amount in amounts],
            "day": (pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).strftime(str(form)),
            "took": [f"{amount // 60}h {amount % 60}m" for amount in rng.permutation(days)],
            "code": rng.choice(["007", "120", "Zürich"], rows),
            "ward": pd.Categorical(rng.choice([11, 12, 13], rows)),
            "account": pd.Categorical(rng.integers(10**17, 10**18) + rng.integers(3, size=rows)),
            "seen": (start + pd.to_timedelta(days * 7, "h")).strftime("%Y-%m-%dT%H:%M:%S%z"),
            "email": [f"person{n}@example.org" for n in range(rows)],
            "remark": [f"it was {rng.choice(['good', 'bad'])} on visit {n}" for n in range(rows)],
        }
    )
    y = (amounts > 5) ^ (rng.random(rows) < 0.2)
    return frame.mask(rng.random(frame.shape) < 0.05), y.astype(int)


def served(folder):
    """What gives the probabilities that MLflow's server answers to some records."""
    from mlflow import pyfunc
    from mlflow.pyfunc.scoring_server import invocations

    model = pyfunc.load_model(str(folder))

    def ask(records):
        body = json.dumps({"dataframe_records": records})
        answer = invocations(body, "application/json", model, model.metadata.get_input_schema())
        return pd.DataFrame(json.loads(answer.response)["predictions"]).filter(like="probability")

    return ask


@pytest.mark.parametrize("seed", range(3))
def test_a_table_gives_the_same_predictions_in_every_form(seed, tmp_path):
    frame, y = table(seed)
    estimator = quick().fit(frame, y, sample_domain=np.arange(len(y)) % 2)
    assert {"words", "whole-row"} <= {member.family for member in estimator.members_}
    estimator.save(tmp_path / "model")
    model, whole = load(tmp_path / "model"), estimator.predict_proba(frame)
    written = {"index": False, "decimal": model.schema.decimal}
    # Beside a gap, pandas writes short codes as `11.0`. Long ones must not pass through floats.
    frame = frame.assign(ward=frame["ward"].astype(float).map("{}".format, na_action="ignore"))
    frame["account"] = frame["account"].cat.rename_categories(str).astype("str")
    frame.to_csv(tmp_path / "a.csv.gz", **written)
    frame.iloc[:, ::-1].to_csv(tmp_path / "a.tsv", sep="\t", encoding="utf-16", **written)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frames = [pl.from_pandas(frame), pa.Table.from_pandas(frame), frame.to_numpy()]
    frames += [frame.convert_dtypes(dtype_backend="pyarrow"), frame.to_numpy().tolist()]
    answers = [model.predict_proba(given) for given in (*frames, *tmp_path.glob("a.*"))]
    for answer in (*answers, *map(estimator.predict_proba, frames)):
        np.testing.assert_allclose(answer, whole, atol=1e-5)
    alone = [model.predict_proba(row) for row in frame[:12].to_dict("records")]
    np.testing.assert_allclose(np.vstack(alone), whole[:12], atol=1e-5)
    records = json.loads(frame[:12].to_json(orient="records"))
    np.testing.assert_allclose(served(tmp_path / "model")(records), whole[:12], atol=1e-5)
    assert model.predict(frame).tolist() == estimator.predict(frame).tolist()
    assert model.predict_frame(frame[::-1]).index.equals(frame.index[::-1])


def test_a_long_code_that_a_gap_has_rounded_is_refused_and_never_mistaken(tmp_path):
    codes = 610_000_000_000_000_021 + np.arange(90) % 3
    frame = pd.DataFrame({"shop": pd.array([*codes[:-1], None], "Int64"), "x": np.arange(90) % 7})
    quick().fit(frame, codes % 3 == 0).save(tmp_path / "model")
    ask, rows = served(tmp_path / "model"), [{"shop": int(code), "x": 1} for code in codes[:3]]
    assert (ask(rows).iloc[:, 1] > 0.5).tolist() == (codes[:3] % 3 == 0).tolist()
    with pytest.raises(InputError, match=r"row 1, column 'shop'.*lost its last digits"):
        ask([*rows, {"shop": None, "x": 1}])


def test_a_label_may_follow_the_local_hour_and_weekday(tmp_path):
    minutes = np.random.default_rng(0).integers(0, 500_000, 900)
    seen = pd.Timestamp("2023-01-01", tz="Asia/Tokyo") + pd.to_timedelta(minutes, "min")
    frame, y = pd.DataFrame({"seen": seen}), (seen.day_of_week < 5) & (seen.hour >= 9)
    model = quick().fit(frame[:600], y[:600])
    assert model.score(frame[600:], y[600:]) > 0.95
    model.save(tmp_path / "model", onnx=True)  # which refuses a file that answers otherwise


@pytest.mark.parametrize("dtype", ["category", "str", object, float])
def test_a_column_that_is_empty_in_fit_may_be_filled_later(dtype):
    x = np.random.default_rng(0).normal(size=60)
    frame = pd.DataFrame({"voucher": pd.Series([None] * 60, dtype=dtype), "x": x})
    model = quick().fit(frame, x > 0)
    assert (model.predict(frame.assign(voucher="spring")) == (x > 0)).mean() > 0.9


@pytest.mark.parametrize("form", [pd.DataFrame, np.array])
def test_ids_reach_no_member_and_no_folder(form, tmp_path):
    rng, y = np.random.default_rng(0), np.arange(200) >= 100
    columns = {"a": np.arange(200), "b": rng.integers(10**8, 10**9, 200), "c": rng.normal(size=200)}
    X = form(pd.DataFrame(columns))
    with pytest.warns(UserWarning, match="identify rows or are empty, and are left out: '.', '.'"):
        model = quick().fit(X, y)
    assert model.domain_errors_[0] > 0.3
    model.save(tmp_path / "model", onnx=True)
    loaded = load(tmp_path / "model")
    for inputs in (X, np.array(X), np.array(X)[:, 2:]):
        np.testing.assert_allclose(loaded.predict_proba(inputs), model.predict_proba(X), atol=1e-5)
    assert len(served(tmp_path / "model")([{"c" if form is pd.DataFrame else "2": 0.5}])) == 1


def test_a_column_keeps_its_meaning_whatever_holds_it():
    rng = np.random.default_rng(0)
    x, days = rng.integers(0, 500, 120), rng.integers(0, 500, 120)
    dates = [datetime.date(2020, 1, 1) + datetime.timedelta(int(day)) for day in days]
    frame, y = pd.DataFrame({"x": x.astype(str), "day": dates}), pd.array(x > days, "boolean")
    model = quick().fit(frame[:90], y[:90])
    new, expected = frame[90:], model.predict(frame[90:])
    assert expected.dtype == bool and (expected == y[90:]).mean() > 0.85
    for other in (
        new.astype({"x": int, "day": "date32[pyarrow]"}),
        new.astype({"x": "category", "day": str}),
        new.astype({"x": float, "day": "datetime64[s]"}),
    ):
        assert model.predict(other).tolist() == expected.tolist()
    assert np.isfinite(model.predict_proba(new.assign(x=1e39))).all()
    with pytest.raises(InputError, match=r"column 'x': 'inf'"):
        model.predict(new.assign(x=np.inf))
    with pytest.raises(ValueError, match="order"):
        model.predict(pl.from_pandas(new[["day", "x"]]))


def test_a_list_of_texts_needs_no_members():
    texts, y = [f"{word} film {n}" for n in range(30) for word in ("good", "bad")], [1, 0] * 30
    assert quick().fit(texts, y).predict(["a bad one", "so good"]).tolist() == [0, 1]


def test_images_in_a_frame_get_a_member():
    frame = pd.DataFrame({"photo": [png(n % 2) for n in range(24)], "x": np.arange(24) % 3})
    for X in (frame, frame[["photo"]]):
        assert quick().fit(X, np.arange(24) % 2).predict(X[:4]).tolist() == [0, 1, 0, 1]


def test_labels_and_columns_that_would_mislead_are_refused():
    X, model = np.random.default_rng(0).normal(size=(60, 2)), quick([LogisticRegression()])
    for y, message in [(["a", np.nan, "b"] * 20, "missing"), (np.arange(60.0), "AdaMERegressor")]:
        with pytest.raises(InputError, match=message):
            model.fit(X, y)
    with pytest.raises(InputError, match="Order them"):
        model.fit(pd.DataFrame(X), X[:, 0] > 0).predict(pd.DataFrame(X)[[1, 0]])


def test_the_estimator_warns_as_inspect_does():
    X, y = np.random.default_rng(0).normal(size=(40, 2)).repeat(2, axis=0), np.arange(80) // 2 % 2
    with pytest.warns(UserWarning) as warned:
        quick([LogisticRegression()]).fit(X, y * (np.arange(80) < 40), np.arange(80) // 40)
    texts = " ".join(str(warning.message) for warning in warned)
    assert "missing from domain '1'" in texts


def test_a_project_uses_every_part_and_carries_ids_and_signs_to_each_face(tmp_path):
    from mlflow import pyfunc
    from mlflow.exceptions import MlflowException
    from mlflow.pyfunc.scoring_server import invocations

    frame, y = table(0, 60)
    frame = frame.assign(image=[png(n) for n in range(60)], key=[f"p{n}" for n in range(60)])
    frame.assign(label=np.where(y, "+", "-")).to_parquet(data := tmp_path / "a.parquet")
    keys = ["data.id=key", "data.domain=none", "split.folds=2", "methods=[adame]"]
    keys += ["finetune.families={linear: {kind: linear}}", "boost.weak_learner.calls=0"]
    adame(tmp_path, "init", "p", "--data", str(data), *(f"--set={key}" for key in keys)).ok()
    for stage in STAGES[:-1]:
        adame(tmp_path / "p", stage).ok()
    stored = "".join(path.read_text() for path in tmp_path.glob("p/outputs/finetune/0/*.json"))
    assert all(f'"{name}"' in stored for name in ("words", "whole-row", "pixels"))
    adame(tmp_path / "p", "export", "model").ok()
    adame(tmp_path / "p", "predict", "model", str(data), "--out", "out.csv").ok()
    written = pd.read_csv(tmp_path / "p/out.csv")
    assert written["key"].equals(frame["key"]) and set(written["prediction"]) == {"+", "-"}

    served = pyfunc.load_model(str(tmp_path / "p/model"))
    assert served.predict(frame[:3]).iloc[:, :2].equals(written[["key", "prediction"]][:3])
    row = {
        **json.loads(frame[:1].drop(columns="image").to_json(orient="records"))[0],
        "image": "AAAA",
    }
    request = json.dumps({"dataframe_records": [{**row, "Plain": "high"}]})
    with pytest.raises(MlflowException, match="row 1, column 'Plain': 'high'") as refused:
        invocations(request, "application/json", served, served.metadata.get_input_schema())
    assert refused.value.get_http_status_code() == 400
