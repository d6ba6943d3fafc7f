"""Prediction sets, from an estimator and from its saved folder."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from adame import AdaMEClassifier, load
from adame.core.tasks import ClassAnswers
from adame.evaluation.coverage import cover


def screening(seed, rows):
    """One patient in twelve is ill, and illness shows less clearly in the small clinic."""
    random = np.random.default_rng(seed)
    small, ill = random.random(rows) < 0.3, random.random(rows) < 0.08
    marker = np.where(small, 1.0, 2.5) * ill + random.normal(size=rows)
    X = pd.DataFrame({"marker": marker, "age": random.normal(size=rows)})
    return X, ill.astype(int), np.where(small, "small", "large")


def classifier(**params):
    return AdaMEClassifier([LogisticRegression()], folds=2, random_state=0, **params)


@pytest.mark.parametrize(
    "params",
    [
        {"costs": {1: {0: 12}}},
        {"objective": "balanced"},
        {"objective": "worst-class", "domain_known": True},
    ],
)
def test_a_set_holds_the_prediction_and_covers_each_class_in_each_domain(params):
    model = classifier(**params).fit(*screening(0, 6000))
    X, ill, clinic = screening(1, 30_000)
    given = {"sample_domain": clinic} if "domain_known" in params else {}
    rows, sets = np.arange(len(X)), model.predict_set(X, 0.9, **given)
    assert pd.Series(sets[rows, ill]).groupby([clinic, ill]).mean().min() > 0.87
    assert sets.all(axis=1).mean() < 0.8
    assert model.predict_set(X, 0.1, **given)[rows, model.predict(X, **given)].all()


def test_a_saved_model_gives_the_estimator_s_sets(tmp_path):
    model = classifier(objective="balanced")
    X, ill, clinic = screening(0, 400)
    model.fit(X, ill, clinic).save(tmp_path / "model")
    sets = load(tmp_path / "model", coverage=0.9).predict_frame(X)["set"]
    assert ["1" in str(classes) for classes in sets] == model.predict_set(X, 0.9)[:, 1].tolist()


def test_a_small_cell_takes_its_class_s_threshold_and_a_tiny_class_is_never_ruled_out():
    X, ill, clinic = screening(0, 1000)
    ill[np.flatnonzero(ill & (clinic == "small"))[4:]] = 0
    model = classifier(objective="balanced").fit(X, ill, clinic)
    assert not model.predict_set(X, 0.9)[:, 1].all()
    with pytest.warns(UserWarning, match="a class has too few training rows"):
        sets = model.predict_set(X, 0.99)
    assert sets[:, 1].all() and not sets[:, 0].all()


def test_misfits_that_were_stored_by_domain_alone_still_give_sets():
    calibration = {"gate": {"ranked": [[0.1] * 50, [0.75] * 50], "worth": [50, 50]}}
    probabilities = np.array([[0.9, 0.1], [0.7, 0.3], [0.9, 0.1]])
    answers = ClassAnswers(np.array([0, 0, 1]), probabilities, np.ones((3, 1)))
    sets = cover(calibration, 0.9, answers, None)
    assert sets.tolist() == [[True, False], [True, True], [True, True]]
