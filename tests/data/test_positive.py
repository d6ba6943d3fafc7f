"""Which class is the positive one, and that figures follow it."""

import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from adame import AdaMEClassifier
from adame.data.positive import positive_class
from adame.errors import InputError
from adame.evaluation.report.table import build_table
from adame.experiment.reporting.formats import table_files
from adame.experiment.reporting.replicates import load_evaluation
from adame.experiment.tracking.evaluation_log import name_tags
from adame.methods.params import ObjectiveParams
from tests.evaluation.made_evaluations import make_evaluated, make_examples
from tests.projects import adame, write_table


@pytest.mark.parametrize(
    ("classes", "labels", "asked", "expected"),
    [
        (("late", "on time"), [0, 1, 1], None, "late"),
        (("late", "on time"), [0, 0, 1], None, "on time"),
        (("late", "on time"), [0, 1], None, "on time"),
        (("YES", "no"), [0, 0, 1], None, "YES"),
        (("False", "True"), [0, 1, 1], None, "True"),
        (("0.0", "1.0"), [0, 1, 1], None, "1.0"),
        (("0", "1", "2"), [0, 1, 2], None, None),
        (("False", "True"), [0, 1], "false", "False"),
        (("A", "a"), [0, 1], "A", "A"),
    ],
)
def test_the_positive_class(classes, labels, asked, expected):
    assert positive_class(classes, np.array(labels), asked) == expected


def test_a_class_that_the_data_lacks_is_refused_before_any_training(tmp_path):
    data = write_table(tmp_path / "data.csv")
    ran = adame(tmp_path, "init", "project", "--data", data, "--set", "data.positive=ill")
    assert ran.code == 2 and "There are: no, yes" in " ".join(ran.err.split())
    with pytest.raises(InputError, match="a regression has none"):
        positive_class((), np.zeros(3), "yes")
    with pytest.raises(InputError, match=r"positive: there is no '2'.*There are: 0, 1"):
        AdaMEClassifier(positive=2).fit(np.eye(40), [0, 1] * 20)


def test_test_labels_have_no_say_in_the_default():
    examples = make_examples(classes=("late", "on time"))
    labels = np.where(examples.splits == "test", 0, np.arange(len(examples)) % 3 > 0)
    assert make_evaluated(replace(examples, labels=labels)).evaluation.positive == "late"


@pytest.mark.parametrize(("cuts", "asked"), [([-1], None), ([-1], "on time"), ([-1, 1], "on time")])
def test_ranking_measures_are_about_the_positive_class(cuts, asked, tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(600, 2)), columns=["slack", "load"])
    grades = np.digitize(X["slack"] + random.normal(size=600), cuts)
    y = np.array(["late", "on time", "too early"])[grades]
    model = AdaMEClassifier([LogisticRegression()], positive=asked, folds=2, random_state=0)
    report, positive = model.fit(X[:300], y[:300]).report(X[300:], y[300:]), asked or "late"
    scores = model.predict_proba(X[300:])[:, model.classes_.tolist().index(positive)]
    metrics = report.table.rows[-1].metrics
    for name, reference in {
        "auroc": roc_auc_score,
        "average_precision": average_precision_score,
    }.items():
        assert metrics[name].average.mean == pytest.approx(reference(y[300:] == positive, scores))
    assert f"average precision for {positive}" in report.html
    model.save(tmp_path / "model")
    assert f"The positive class is {positive}." in (tmp_path / "model" / "README.md").read_text()


def test_every_format_names_the_positive_class():
    made = make_evaluated(
        make_examples(classes=("dull", "keen")), objective=ObjectiveParams(positive="dull")
    )
    files = table_files(build_table("made", [made]))
    stored = json.loads(files["table.json"])
    assert {part["positive"] for part in (stored, *stored["rows"])} == {"dull"}
    assert all("average precision for dull" in files[name] for name in ("table.md", "table.tex"))
    assert ",error,dull," in files["table.csv"]
    assert name_tags(made.evaluation)["adame.positive"] == "dull"


def test_an_evaluation_of_the_first_format_was_about_the_second_class(tmp_path):
    stored = asdict(make_evaluated(make_examples(classes=("yes", "no"))).evaluation)
    text = json.dumps({"format": 1, **stored}).replace(', "positive": "yes"', "")
    assert "positive" not in text
    (tmp_path / "evaluation.json").write_text(text)
    assert load_evaluation(tmp_path).positive == "no"
