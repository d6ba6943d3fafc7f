"""A fitted estimator in a notebook, and its report."""

import html
import pickle
import re
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from adame import AdaMEClassifier, AdaMERegressor
from adame.errors import InputError
from adame.evaluation.importance import _columns


def wards(seed, rows=600):
    """The dose decides in the east, and the age in the west."""
    random = np.random.default_rng(seed)
    ward = pd.Series(random.choice(["east", "<i>west"], rows), name="ward")
    X = pd.DataFrame(random.normal(size=(rows, 3)), columns=["dose", "age", "noise"])
    X["floor"] = 4.0 * (ward == "east") + random.normal(size=rows) / 4
    value = X["dose"].where(ward == "east", X["age"]) + random.normal(size=rows) / 5
    return X, value.rename("<u>level"), ward


def classifier(member=None, **params):
    return AdaMEClassifier([member or LogisticRegression()], folds=2, random_state=0, **params)


@pytest.fixture(scope="module")
def model():
    X, value, ward = wards(0)
    return classifier(learning_curve=True).fit(X, value > 0, ward)


def column_figures(page):
    table = page.split('<table class="columns">')[1].split("</table>")[0]
    rows = (re.findall("<t[hd][ >].*?</t[hd]>", row) for row in table.split("<tr>")[1:])
    (_, *domains), *lines = ([html.unescape(re.sub("<.*?>", "", c)) for c in row] for row in rows)
    return pd.DataFrame({name: map(float, cells) for name, *cells in lines}, domains)


def test_a_notebook_shows_the_held_out_figures_and_keeps_its_own_styles(model):
    shown = pickle.loads(pickle.dumps(model))._repr_mimebundle_()["text/html"]
    ours, diagram = shown.split("</div>\n<style>")
    assert all(f"{error:.3f}" in ours for error in model.domain_errors_)
    assert all(word in ours for word in ("erm", "Confusion matrices", "Would more data help?"))
    assert "AdaMEClassifier" in diagram
    assert not re.search("<i>west|<u>|<script| id=", ours)
    style = re.sub(r"/\*.*?\*/|@media.*?{|:is\(.*?\) ?(?=[^,]*{)", "", ours.split("</style>")[0])
    selectors = ",".join(re.findall(r"([^{}]+){", style.partition("<style>")[2])).split(",")
    assert len(selectors) > 50 and all(
        selector.strip().startswith(".adame") for selector in selectors
    )


def test_an_unfitted_estimator_shows_scikit_learn_s_diagram(model):
    shown = classifier()._repr_html_()
    assert "AdaMEClassifier" in shown and "Ship" not in shown
    with sklearn.config_context(display="text"):
        assert list(model._repr_mimebundle_()) == ["text/plain"]
    with pytest.raises(NotFittedError):
        classifier().report(*wards(1))


def test_the_report_measures_what_predict_says_and_finds_each_domain_s_column(model, tmp_path):
    X, value, ward = wards(1)
    report = model.report(X, value > 0, ward)
    assert [row.method for row in report.table.rows] == ["majority", "erm-ensemble", "adame"]
    row = report.table.rows[-1]
    errors = (model.predict(X) != (value > 0)).groupby(ward).mean().to_dict()
    assert {name: figure.mean for name, figure in row.domains.items()} == pytest.approx(errors)
    assert row.held_out.mean == pytest.approx(model.domain_errors_.max())
    assert row.certificate > row.worst.mean and report.table.recommended.row == "adame/test"
    rises = column_figures(report.html)
    assert rises.idxmax(axis=1).to_dict() == {"east": "dose", "<i>west": "age"}
    assert rises["noise"].abs().max() < 0.03
    (tmp_path / "mine.html").write_text("<title>My notes</title>")
    with pytest.raises(InputError, match="Name another file"):
        report.save(tmp_path / "mine.html")
    report.mistakes.save(tmp_path / "page.html")
    report.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == report.html
    assert html.unescape(re.search('srcdoc="([^"]*)"', report._repr_html_())[1]) == report.html
    assert list(model.feature_names_in_) == list(X)


def test_the_report_recommends_what_the_estimator_predicts_with_and_says_if_that_is_behind(model):
    X, value, ward = wards(1)
    behind, held_out = copy(model), model._reporter.held_out
    predicted = held_out.predicted.copy()
    predicted[held_out.index("erm-ensemble")] = held_out.labels
    behind._reporter = replace(model._reporter, held_out=replace(held_out, predicted=predicted))
    report = behind.report(X, value > 0, ward)
    assert report.table.recommended.row == "adame/test" and "Think twice about" in report.html
    assert "adame is clearly behind erm-ensemble" in report.table.recommended.why


def test_a_regressor_told_the_domain_reports_on_an_array_with_a_new_domain():
    X, value, ward = wards(0)
    model = AdaMERegressor([Ridge()], folds=2, domain_known=True, random_state=0)
    model.fit(X.to_numpy(), value, ward == "east")
    X, value, ward = wards(1)
    ward = (ward == "east").astype(object).mask(X.index < 50, "new")
    report = model.report(X.to_numpy(), value, ward, name="wards")
    with pytest.warns(UserWarning, match="gate stands in"):
        misses = model.predict(X.to_numpy(), ward) - value
    assert report.table.rows[-1].average.mean == pytest.approx((misses**2).mean() ** 0.5)
    assert "<title>wards" in report.html and "Residuals" in report.html
    assert column_figures(report.html).loc["True"].idxmax() == "0"


def test_texts_of_one_domain_get_a_report_with_no_columns():
    texts, labels = [f"{word} film {k}" for k in range(40) for word in ("good", "bad")], [1, 0] * 40
    model = classifier(make_pipeline(TfidfVectorizer(), LogisticRegression())).fit(texts, labels)
    report = model.report(["good fun", "bad fun", "bad, they say"], [1, 0, 1])
    assert "Which columns" not in report.html
    assert "bad, they say" in report.mistakes.html
    assert "they say" not in report.html + report._repr_html_() + model._repr_html_()


def test_mistakes_show_dates_as_dates():
    X, value, _ = wards(0)
    X["seen"] = pd.date_range("2021-01-01", periods=len(X))
    model = AdaMERegressor(folds=2, time_limit=1, random_state=0).fit(X[:80], value[:80])
    mistakes = model.report(X[80:99], value[80:99]).mistakes.html
    assert "2021-04-0" in mistakes and "since 1970" not in mistakes


def test_bad_rows_for_a_report_are_named(model):
    X, value, ward = wards(1)
    with pytest.raises(InputError, match="Give sample_domain"):
        model.report(X, value > 0)
    with pytest.raises(InputError, match="y holds 'yes', and fit saw only False, True"):
        model.report(X, ["yes"] * len(X), ward)


def test_a_date_is_shuffled_with_its_calendar_and_a_very_wide_table_in_runs():
    names = ["day (days since 1970)", "price (euros)", "day (month)"]
    assert _columns(names) == {"day": [0, 2], "price (euros)": [1]}
    wide = _columns([f"x{k}" for k in range(450)])
    assert len(wide) == 150 and wide["x3 … x5"] == [3, 4, 5]


def test_a_fit_trains_no_model_for_its_report(monkeypatch):
    sizes, fit = [], Ridge.fit
    monkeypatch.setattr(Ridge, "fit", lambda self, X, y: sizes.append(len(y)) or fit(self, X, y))
    X, value, _ = wards(0)
    AdaMERegressor([Ridge()], folds=2, random_state=0).fit(X, value)
    assert sizes == [len(X) // 2, len(X) // 2, len(X)]  # each fold, and the refit


def test_a_report_names_a_weak_slice_and_the_column_that_would_serve_as_domain():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=1600), "ward": random.choice(["<a>", *"bcd"], 1600)})
    y = (X["x"] > 0) ^ (random.random(1600) < np.where(X["ward"] == "<a>", 0.4, 0.05))
    model = AdaMEClassifier(
        [make_pipeline(make_column_transformer(("passthrough", ["x"])), LogisticRegression())]
    )
    page = model.fit(X[:400], y[:400]).report(X[400:], y[400:]).html
    assert "ward = &lt;a&gt;" in page and "<code>ward</code> would serve as" in page
