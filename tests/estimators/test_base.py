"""Both estimators' objectives, known domains, coverage and time limit, and their saved folders."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import estimator_checks

from adame import AdaMEClassifier, AdaMERegressor, load
from adame.errors import InputError
from tests.projects import adame


def clinics(seed=0, rows=1500):
    """The small clinic is far noisier and has a higher level, and no column gives it away."""
    random = np.random.default_rng(seed)
    small = random.random(rows) < 0.25
    X = pd.DataFrame(random.normal(size=(rows, 2)), columns=["dose", "age"])
    values = 2 * X["dose"] + 2 * small + np.where(small, 3, 0.5) * random.normal(size=rows)
    return X, values.to_numpy(), np.where(small, "small", "large")


def grades(values):
    return np.digitize(values, [-2, 0, 2])


def classifier(**params):
    return AdaMEClassifier([LogisticRegression()], folds=2, random_state=0, **params)


def regressor(**params):
    return AdaMERegressor([Ridge()], folds=2, random_state=0, **params)


@pytest.mark.parametrize("members", [None, [Ridge()]])
def test_the_regressor_passes_scikit_learns_checks(members):
    estimator_checks.check_estimator(AdaMERegressor(members, folds=2), on_skip=None)


@pytest.mark.parametrize(
    "check", ["pandas_series", "not_an_array", "list", "shape", "not_overwritten"]
)
@pytest.mark.parametrize("estimator", [classifier, regressor])
def test_weights_pass_scikit_learns_checks_of_their_form(estimator, check):
    getattr(estimator_checks, f"check_sample_weights_{check}")("AdaME", estimator())


@pytest.mark.parametrize("known", [False, True])
def test_sets_and_intervals_cover_every_domain_in_simulation(known):
    rates = []
    X_new, new, sites_new = clinics(100, 8000)
    domain_given = {"sample_domain": sites_new} if known else {}
    for seed in range(4):
        X, values, sites = clinics(seed)
        sets = (
            classifier(domain_known=known)
            .fit(X, grades(values), sites)
            .predict_set(X_new, 0.9, **domain_given)
        )
        low, high = (
            regressor(domain_known=known)
            .fit(X, values, sites)
            .predict_interval(X_new, 0.9, **domain_given)
            .T
        )
        hits = pd.DataFrame(
            {"set": sets[np.arange(8000), grades(new)], "interval": (low <= new) & (new <= high)}
        )
        rates.append(hits.groupby(sites_new).mean().to_numpy())
    assert np.min(rates) > 0.87
    large, small = np.mean(rates, axis=0)
    assert (small > 0.9).all() and (small < 0.95).all()
    assert (large < 0.94).all() if known else (large > 0.97).all()


def test_too_few_rows_for_a_coverage_give_every_class():
    X, values, sites = clinics(rows=200)
    model = classifier().fit(X, grades(values), sites)
    with pytest.warns(UserWarning, match="too few training rows"):
        assert model.predict_set(X, 0.999).all()
    assert not model.predict_set(X, 0.5).all()
    with pytest.raises(InputError, match="between 0 and 1"):
        model.predict_set(X, 90)


def test_objectives_costs_and_weights_find_a_rare_class():
    X, values, sites = clinics(rows=3000)
    rare = values > 4.5

    def recall(weights=None, **params):
        model = classifier(**params).fit(X, rare, sites, sample_weight=weights)
        return recall_score(rare, model.predict(X))

    assert recall() < 0.35
    found = recall(objective="balanced"), recall(costs={True: {False: 15}}), recall(1 + 14 * rare)
    assert min(found) > 0.6


def test_a_known_domain_with_no_expert_is_warned_of(tmp_path):
    X, values, sites = clinics()
    sites = np.where(np.arange(len(sites)) < 5, "tiny", sites)
    with pytest.warns(UserWarning, match="tiny"):
        model = AdaMERegressor([Ridge()], folds=2, domain_known=True).fit(X, values, sites)
    with pytest.warns(UserWarning, match="no expert: 'tiny'"):
        model.predict(X[:2], "tiny")
    model.save(tmp_path / "model")
    loaded, warned = load(tmp_path / "model"), []
    loaded.warn = warned.append
    loaded.predict(X[:2], sample_domain="tiny")
    assert "no expert: 'tiny'" in warned[0]


@pytest.mark.filterwarnings("ignore:The gate stands in")
def test_a_known_domain_reaches_the_estimator_the_folder_the_command_and_mlflow(tmp_path):
    from mlflow import pyfunc

    X, values, sites = clinics()
    model = AdaMERegressor(folds=2, domain_known=True, random_state=0).fit(X, values, sites)
    X = X[:4]
    given = ["small", "large", None, "new"]
    with pytest.warns(UserWarning, match="none given, 'new'"):
        predicted = model.predict(X, sample_domain=given)
    np.testing.assert_array_equal(predicted[2:], model.predict(X, "")[2:])
    assert model.predict_gate(X, given)[:2].tolist() == [[0, 1], [1, 0]]
    assert np.mean(model.predict(X, "small") - model.predict(X, "large")) == pytest.approx(
        2, abs=0.6
    )

    model.save(tmp_path / "model")
    table = X.assign(domain=[" Small", "large", None, "new"])
    table.to_csv(tmp_path / "new.csv", index=False)
    result = adame(tmp_path, "predict", "model", "new.csv", "--coverage", "0.9", "--out", "out.csv")
    assert "none given, 'new'" in result.ok().err
    assert "with every source given" in (tmp_path / "model" / "README.md").read_text()
    written = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(
        written[["low", "high"]], model.predict_interval(X, 0.9, given), atol=1e-4
    )
    served = pyfunc.load_model(str(tmp_path / "model"))
    for found in (
        written["prediction"],
        load(tmp_path / "model", batch=3).predict(X, sample_domain=given),
        served.predict(table)["prediction"],
    ):
        np.testing.assert_allclose(found, predicted, atol=1e-4)
    for refusing in (model.predict, load(tmp_path / "model").predict, served.predict):
        with pytest.raises(InputError, match="no domain was given"):
            refusing(X)


def test_each_part_of_a_combined_domain_may_be_spelt_as_a_decimal(tmp_path):
    X, values, sites = clinics(rows=200)
    years = np.where(sites == "small", "1 / 2023", "1 / 2024")
    classifier(domain_known=True).fit(X, grades(values), years).save(tmp_path / "model")
    gate = load(tmp_path / "model").predict_gate(X[:2], ["1.0 / 2024.0", "1 / 2023.0"])
    assert gate.tolist() == [[0, 1], [1, 0]]


def test_a_saved_classifier_keeps_its_rule_and_its_sets(tmp_path):
    X, values, sites = clinics()
    model = classifier(objective="worst-class").fit(X, grades(values), sites)
    model.save(tmp_path / "model")
    frame = load(tmp_path / "model", coverage=0.8).predict_frame(X)
    assert (frame["prediction"] == model.predict(X)).all()
    assert (model.predict(X) != model.predict_proba(X).argmax(axis=1)).any()
    sets = [model.classes_[chosen].tolist() for chosen in model.predict_set(X, 0.8)]
    assert frame["set"].map(json.loads).tolist() == sets
    for refusing in (model.predict, load(tmp_path / "model").predict):
        with pytest.raises(InputError, match="domain_known"):
            refusing(X, sample_domain=sites)


def test_a_time_limit_leaves_members_out_and_says_which(monkeypatch):
    monkeypatch.setattr("time.time", itertools.count().__next__)  # each look takes a second
    X, values, sites = clinics()
    model = AdaMERegressor(time_limit=1, folds=2).fit(X, values, sites)
    assert {member.family for member in model.members_} == {"linear"}
    assert {"trees", "mlp"} <= set(model.cut_short_) and model.score(X, values) > 0.4


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"objective": "fair"}, "worst-class"),
        ({"costs": {7: {0: 2}}}, "'7'"),
        ({"costs": [1, 2]}, "costs by class"),
        ({"time_limit": 0}, "time_limit is 0"),
    ],
)
def test_bad_arguments_are_named(params, message):
    X, values, sites = clinics(rows=200)
    with pytest.raises(InputError, match=message):
        classifier(**params).fit(X, grades(values), sites)


def test_a_domain_with_no_weight_is_as_good_as_absent():
    X, values, sites = clinics(rows=300)
    sites, kept = np.where(np.arange(300) < 200, sites, "junk"), slice(200)
    weighted = regressor().fit(X, values, sites, sample_weight=sites != "junk")
    without = regressor().fit(X[kept], values[kept], sites[kept])
    assert weighted.domains_.tolist() == ["large", "small"]
    np.testing.assert_allclose(weighted.predict_interval(X), without.predict_interval(X))


@pytest.mark.filterwarnings("ignore:The domain")
def test_a_domain_may_lie_in_one_fold():
    X, values, sites = clinics(rows=200)
    sites[0] = "alone"
    model = regressor(min_domain_rows=1).fit(X, values, sites)
    assert len(model.domains_) == 3 and model.score(X, values) > 0.3


def test_dates_may_be_known_domains_until_the_next_fit():
    X, values, sites = clinics(rows=200)
    days = pd.Series(pd.to_datetime(1 * (sites == "small"), unit="D").as_unit("ns"))
    model = regressor(domain_known=True).fit(X, values, days).set_params(domain_known=False)
    np.testing.assert_array_equal(model.predict_gate(X, days)[:, 1], sites == "small")
    with pytest.raises(InputError, match="fit with domain_known"):
        model.fit(X, values, days).set_params(domain_known=True).predict(X, days)


def test_a_subclass_may_take_other_arguments():
    class Quick(AdaMEClassifier):
        def __init__(self, strength=1.0):
            super().__init__([LogisticRegression(C=strength)], folds=2)
            self.strength = strength

    X, values, sites = clinics(rows=200)
    assert Quick().fit(X, values > 0, sites).score(X, values > 0) > 0.7


def test_a_folder_hands_members_their_categories_or_says_that_it_cannot(tmp_path):
    X, values, _ = clinics(rows=200)
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["grade"]))
    model = AdaMERegressor([make_pipeline(encoder, Ridge())], folds=2)
    X["grade"] = pd.Categorical(grades(values))
    model.fit(X, values).save(tmp_path / "model")
    np.testing.assert_allclose(load(tmp_path / "model").predict(X), model.predict(X))
    model.fit(X.assign(grade=pd.to_datetime(grades(values), unit="D")), values)
    with pytest.warns(UserWarning, match="may answer otherwise.*'grade'"):
        model.save(tmp_path / "model")


@pytest.mark.filterwarnings("ignore:Classes missing")
def test_a_class_of_one_row_among_many_does_not_win_every_decision():
    X, values, sites = clinics(rows=24_000)
    labels = np.r_[2, values[1:] > 0]
    model = classifier(objective="balanced", costs={0: {1: 2}}, rounds=1).fit(X, labels, sites)
    assert model.score(X, labels) > 0.8


def test_a_value_far_out_in_the_tail_is_not_cut_off():
    X = np.random.default_rng(0).normal(size=(300, 1))
    assert regressor().fit(X, X[:, 0]).predict([[50.0]]) == pytest.approx(50, rel=0.02)
