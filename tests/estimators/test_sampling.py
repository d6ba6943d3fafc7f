"""The part of a table that is fitted under `time_limit`. The clock stands still."""

import time

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from adame import AdaMEClassifier, AdaMERegressor
from adame.data.copies import near_copies
from adame.estimators import sampling
from tests.learners.toy_tasks import as_table

pytestmark = pytest.mark.filterwarnings("error:These columns")


@pytest.fixture(autouse=True)
def still_clock(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 0.0)


def test_a_wide_table_keeps_the_columns_that_tell_of_the_label(monkeypatch):
    monkeypatch.setattr(sampling, "_COLUMNS", 1.1)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 60))).add_prefix("x")
    X["word"] = np.where(X["x0"] > 0.5, "high", "low")
    y = X["x57"] + 2 * (X.pop("x0") > 0.5) > 0.5
    model = AdaMEClassifier(time_limit=5, folds=2, random_state=0).fit(X, y)
    assert model.cut_short_ == ["the table, to 5 columns"] and model.score(X, y) > 0.9
    # The others are no better than chance, so the labels have no say among them.
    assert [column.name for column in model.schema_.columns] == ["x1", "x2", "x3", "x57", "word"]


def test_a_long_table_keeps_its_rare_class_and_the_gate_of_its_small_domain(monkeypatch):
    monkeypatch.setattr(sampling, "_ROWS", 60)
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    y, sites = (X[:, 0] > 0).astype(int), np.where(np.arange(len(X)) < 40, "small", "large")
    y[-6:] = 2
    model = AdaMEClassifier([LogisticRegression()], time_limit=5, folds=2, random_state=0)
    model.fit(X, y, sites, groups=np.arange(len(X)) // 2)
    [cut] = model.cut_short_
    assert 300 <= int(cut.split()[3]) <= 346 and model.score(X, y) > 0.9
    assert (
        model.domains_.tolist() == ["large", "small"] and model.predict_proba(X)[-6:, 2].min() > 0
    )


def test_a_column_of_many_categories_counts_as_several(monkeypatch):
    monkeypatch.setattr(sampling, "_COLUMNS", 2)
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(60, size=(600, 4))).add_prefix("kind ").astype("category")
    X["x"] = random.normal(size=600)
    model = AdaMERegressor(time_limit=5, folds=2, random_state=0).fit(X, X["x"])
    assert [column.name for column in model.schema_.columns] == ["kind 0", "x"]


def test_many_classes_shrink_the_sample_and_each_still_occurs(monkeypatch):
    monkeypatch.setattr(sampling, "_SCORES", 10_000)
    X, y = np.random.default_rng(0).normal(size=(2000, 2)), np.arange(2000) % 40
    model = AdaMEClassifier([GaussianNB()], time_limit=5, folds=2, random_state=0).fit(X, y)
    assert 96 <= int(model.cut_short_[0].split()[3]) < 160
    assert model.predict_proba(X).shape == (2000, 40)


def test_an_endless_limit_cuts_nothing():
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = AdaMEClassifier([GaussianNB()], time_limit=np.inf).fit(X, X[:, 0] > 0)
    assert not model.cut_short_


def test_the_rough_search_still_finds_near_copies():
    random, originals = np.random.default_rng(0), np.arange(2000) // 4
    cells = random.normal(size=(500, 12))[originals] + 0.01 * random.normal(size=(2000, 12))
    found = near_copies(as_table(cells), np.zeros(2000, int), seconds=0).likely
    assert (pd.Series(found).groupby(originals).nunique() == 1).mean() > 0.95
    assert 495 <= len(np.unique(found)) <= 505
