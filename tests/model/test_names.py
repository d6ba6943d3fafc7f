import datetime
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from adame import AdaMEClassifier, AdaMERegressor, load
from adame.data.schema import Columns
from adame.data.sources.files import read_examples
from adame.model.names import NO_GATE, Domains, spelt_labels
from tests.model.exported import evaluated
from tests.projects import adame, make_project, set_params

DAYS = np.array(["2024-01-01", "2024-01-02"], "datetime64[ns]")


def typed(values):
    return [(type(value), value) for value in values]


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["-1", "0", "10"], [-1, 0, 10]),
        (["0.0", "1.0"], [0.0, 1.0]),
        (["1", "2.5"], [1.0, 2.5]),
        (["FALSE", "TRUE"], [False, True]),
    ],
)
def test_names_that_read_back_the_same_become_their_values(names, labels):
    assert typed(spelt_labels(names)) == typed(labels)


@pytest.mark.parametrize("odd", ["007", "1.50", "+1", "1e3", "1_0", "nan", "inf", "true", "9" * 20])
def test_one_name_that_would_change_keeps_all_as_text(odd):
    assert spelt_labels(["2", odd]) == ("2", odd)


@pytest.mark.parametrize("classes", [[3, 10], [False, True], [0.0, 1.0], ["0", "1"]])
def test_an_estimators_labels_keep_their_type_in_every_way_of_predicting(classes, tmp_path):
    from mlflow import pyfunc
    from mlflow.pyfunc.scoring_server import invocations

    X = pd.DataFrame({"x": np.linspace(-1, 1, 40)})
    y = pd.Series(classes)[(X["x"] > 0).astype(int)]
    AdaMEClassifier([LogisticRegression()], folds=2).fit(X, y).save(tmp_path / "model")
    model, ends = load(tmp_path / "model", coverage=0.8), X.iloc[[0, -1]]
    served = pyfunc.load_model(str(tmp_path / "model"))
    request = json.dumps({"dataframe_records": ends.to_dict("records")})
    answer = invocations(request, "application/json", served, served.metadata.get_input_schema())
    frame = model.predict_frame(ends)
    for found in (
        model.predict(ends).tolist(),
        frame["prediction"].tolist(),
        [json.loads(text)[0] for text in frame["set"]],
        [row["prediction"] for row in json.loads(answer.response)["predictions"]],
    ):
        assert typed(found) == typed(classes)
    ends.to_csv(tmp_path / "new.csv", index=False)
    lines = adame(tmp_path, "predict", "model", "new.csv").ok().out.splitlines()
    assert [line.split(",")[1] for line in lines[1:]] == list(map(str, classes))


@pytest.mark.parametrize("dtype", [int, str])
def test_only_a_format_with_types_can_say_that_digits_are_text(dtype, tmp_path):
    data = pd.DataFrame({"x": [0.5, 1.5] * 5, "label": [0, 1] * 5, "domain": "a"})
    data = data.astype({"label": dtype})
    data.to_csv(tmp_path / "a.csv", index=False)
    data.to_parquet(tmp_path / "a.parquet")
    data.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for file in tmp_path.iterdir():
        is_text = dtype is str and file.suffix != ".csv"
        assert read_examples(file, Columns()).text_labels == is_text


def test_a_projects_model_gives_the_integers_of_its_file(tmp_path):
    project = make_project(tmp_path / "project", "methods=[erm]")
    data = pd.read_csv(project / "data.csv")
    data["label"] = (data["label"] == "yes").astype(int)
    data.to_csv(project / "data.csv", index=False)
    adame(evaluated(project), "export", "model", "--row", "erm", "--no-log").ok()
    assert (load(project / "model").predict(data) == data["label"]).mean() > 0.5

    data.astype({"label": str}).to_parquet(project / "data.parquet")
    set_params(project, "data.path=data.parquet")
    adame(evaluated(project), "export", "model", "--row", "erm", "--no-log").ok()
    assert load(project / "model").labels == ("0", "1")


def test_a_loose_spelling_counts_only_if_it_means_one_gate():
    domains = Domains(("North", "north", "South"), {"North": 0, "north": 1, "South": 2}, True)
    assert domains.match(["north", "North", " SOUTH ", "NORTH"]).tolist() == [1, 0, 2, NO_GATE]


@pytest.mark.parametrize(
    ("fitted", "spellings"),
    [
        (["North", "South"], [[" north", "SOUTH"]]),
        ([1, 2], [["1", "2"], [1.0, 2.0], np.array([1, 2], "float32")]),
        (["1", "2"], [[1, 2]]),
        (DAYS, [DAYS, pd.Series(DAYS), ["2024-01-01", datetime.date(2024, 1, 2)]]),
    ],
)
def test_the_estimator_and_its_folder_match_names_alike(fitted, spellings, tmp_path):
    X, sites = np.random.default_rng(0).normal(size=(80, 1)), np.arange(80) % 2
    estimator = AdaMERegressor([Ridge()], folds=2, rounds=0, domain_known=True, random_state=0)
    estimator.fit(X, X[:, 0] + 30 * sites, np.array(fitted)[sites]).save(tmp_path)
    for given in spellings:
        for model in (estimator, load(tmp_path)):
            assert model.predict_gate(X[:2], given).tolist() == [[1, 0], [0, 1]]
