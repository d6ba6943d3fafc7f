"""The estimators with `sample_time`."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from adame import AdaMEClassifier, AdaMERegressor
from adame.errors import InputError

N = 600
RNG = np.random.default_rng(0)
DAY = RNG.permutation(N)
DATES = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(DAY, "D"), index=DAY + 5)
X = pd.DataFrame(RNG.normal(size=(N, 2)), columns=["a", "b"])
SITES = np.where(DAY % 2, "steady", np.where(DAY < 150, "closed", "late"))
FADING = np.where(DAY < 400, X.a, RNG.normal(size=N))
"""In the last third, the inputs no longer tell of it."""


def classifier():
    return AdaMEClassifier([LogisticRegression()], folds=3, random_state=0, learning_curve=False)


@pytest.fixture(scope="module")
def fitted():
    return classifier().fit(X, FADING > 0, SITES, sample_time=DATES)


def test_held_out_errors_are_those_of_the_latest_rows(fitted):
    errors = dict(zip(fitted.domains_, fitted.domain_errors_, strict=True))
    assert np.isnan(errors.pop("closed")) and min(errors.values()) > 0.4
    assert classifier().fit(X, FADING > 0, SITES).domain_errors_.max() < 0.3


def test_dated_rows_keep_the_models_of_their_blocks(fitted):
    assert {len(member.models) for member in fitted.ensemble_.used} == {3}


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_passes_the_times_on(routing):
    order = DAY.argsort()
    search = GridSearchCV(
        classifier(), {"floor": [0.2]}, cv=TimeSeriesSplit(2), error_score="raise"
    )
    with config_context(enable_metadata_routing=routing):
        given = {"sample_domain": SITES[order], "sample_time": DATES.iloc[order]}
        search.fit(X.iloc[order], FADING[order] > 0, **given)
    assert search.cv_results_["split1_test_score"][0] < 0.6
    assert np.nanmin(search.best_estimator_.domain_errors_) > 0.4


def test_a_report_has_periods_and_no_certificate(fitted):
    later = X + RNG.normal(size=(N, 2))
    dates = DATES + pd.Timedelta(days=N)
    page = fitted.report(later, later.a > 0, SITES, sample_time=dates).html
    assert "By period" in page and "2025 Q1" in page
    assert "certificate is withheld" in page
    assert "certificate is withheld" in fitted.report(later, later.a > 0, SITES).html


def test_the_card_says_which_fit_its_figures_are_from(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    assert "by a fit of the earlier ones" in (tmp_path / "model" / "README.md").read_text()


def test_a_regressor_takes_numbers_as_times_and_groups():
    model = AdaMERegressor([Ridge()], folds=3, random_state=0)
    model.fit(X, FADING, SITES, groups=(DAY + 1) // 4, sample_time=DAY.tolist())
    assert np.nanmin(model.domain_errors_) > 1


@pytest.mark.parametrize(
    ("times", "named"), [(DAY[1:], "shape"), (DATES.where(DAY != 3), "an empty cell")]
)
def test_bad_times_are_named(times, named):
    with pytest.raises(InputError, match=named):
        classifier().fit(X, FADING > 0, SITES, sample_time=times)
