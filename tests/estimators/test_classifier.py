import pickle
import re
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.sparse import csr_array
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from adame import AdaMEClassifier, load, worst_domain_score, worst_domain_scorer
from adame.errors import InputError


def two_sites(seed=0, rows=400):
    """The small site reverses the large one's rule, and column 1 tells the sites apart."""
    rng = np.random.default_rng(seed)
    small = np.arange(rows) % 4 == 0
    X = rng.normal(size=(rows, 3))
    X[:, 1] += 6 * small
    return X, np.where((X[:, 0] > 0) ^ small, "yes", "no"), np.where(small, "small", "large")


def linear(**params):
    return AdaMEClassifier([LogisticRegression()], **{"folds": 3, "random_state": 0} | params)


@pytest.mark.parametrize("members", [None, [LogisticRegression(), RidgeClassifier()]])
def test_passes_scikit_learns_checks(members):
    results = check_estimator(AdaMEClassifier(members, folds=2), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_serves_the_domain_that_one_model_gives_up():
    X, y, sites = two_sites()
    new_X, new_y, new_sites = two_sites(seed=1)
    model = pickle.loads(pickle.dumps(linear().fit(X, y, sample_domain=sites)))
    assert worst_domain_score(new_y, model.predict(new_X), new_sites) > 0.9
    assert worst_domain_score(new_y, linear().fit(X, y).predict(new_X), new_sites) < 0.5
    assert (model.domains_[model.predict_gate(new_X).argmax(axis=1)] == new_sites).mean() > 0.98


def test_members_print_as_their_names():
    X, y, sites = two_sites()
    member = linear().fit(X, y, sample_domain=sites).ensemble_.used[0]
    assert repr(member) == f"<Member {member.name} of 1 models>"


def test_a_member_that_memorises_earns_nothing_from_rows_or_groups_that_it_saw():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(150), 3)
    X, y = rng.normal(size=(150, 3))[groups], rng.integers(2, size=150)[groups]
    model = AdaMEClassifier([KNeighborsClassifier(1)], random_state=0)
    assert model.fit(X, y, groups=groups).domain_errors_[0] > 0.35
    assert model.fit(X, y).domain_errors_[0] > 0.35  # the copies are found


def test_the_defaults_read_a_frame_with_gaps_categories_and_dates():
    def frame(seed):
        X, y, sites = two_sites(seed, 200)
        gaps = np.arange(200) % 7 == 0
        columns = {
            "sign": pd.Categorical(np.where(X[:, 0] > 0, "up", "down")),
            "level": np.where(gaps, None, X[:, 1]),
            "count": pd.Series((X[:, 1] > 3).astype(int), dtype="Int64").mask(np.roll(gaps, 1)),
            "note": pd.Series([None, 3, f"text {seed}", pd.NA] * 50)
            .sample(frac=1, random_state=0)
            .to_numpy(),
            "day": pd.Series(pd.date_range("2020-01-01", periods=200, tz="UTC")).mask(gaps),
            "empty": np.nan,
        }
        return pd.DataFrame(columns).set_axis(np.arange(200)[::-1]), y, sites

    X, y, sites = frame(0)
    model = AdaMEClassifier(folds=2, random_state=0).fit(X, y, sample_domain=pd.Series(sites))
    X, y, sites = frame(1)
    assert worst_domain_score(y, model.predict(X), sites) > 0.9
    with pytest.raises(InputError, match=r"'level': 'high'.* not a finite number"):
        model.predict(X.assign(level="high"))
    with pytest.raises(ValueError, match="level"):
        model.predict(X.drop(columns="level"))


def test_the_defaults_take_a_sparse_matrix():
    X, y, sites = two_sites()
    model = AdaMEClassifier(folds=2, random_state=0).fit(csr_array(X), y, sites)
    assert model.score(csr_array(X), y) > 0.9


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_members_may_read_text_and_need_no_probabilities(container):
    X, y, sites = two_sites(rows=200)
    texts = container(
        [f"{s} {'long' if x > 0 else 'short'}" for s, x in zip(sites, X[:, 0], strict=True)]
    )
    model = AdaMEClassifier([make_pipeline(TfidfVectorizer(), RidgeClassifier())], random_state=0)
    assert model.fit(texts, y, sites).score(texts, y) == 1


def test_a_class_may_be_absent_from_a_domain_or_have_one_row():
    X, y, sites = two_sites()
    y = np.where(sites == "small", "yes", y)
    y[1] = "odd"
    model = linear().fit(X, y, sites)
    assert model.predict_proba(X).shape == (400, 3)
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize(
    ("tiny", "expected"), [(3, ["large", "small"]), (40, ["large", "small", "(small domains)"])]
)
def test_tiny_domains_are_pooled_or_left_to_the_all_domain_members(tiny, expected):
    X, y, sites = two_sites()
    sites[:tiny] = [f"t{row // 2}" for row in range(tiny)]
    with pytest.warns(UserWarning, match="under 30 rows.*'t0'"):
        model = linear().fit(X, y, sites)
    assert model.domains_.tolist() == expected
    assert model.score(X, y) > 0.9


def test_domains_that_are_each_one_group_keep_their_experts():
    X, y, sites = two_sites()
    with pytest.warns(UserWarning, match="single group.*'large', 'small'"):
        model = linear().fit(X, y, sites, groups=sites)
    assert worst_domain_score(y, model.predict(X), sites) > 0.9


@pytest.mark.parametrize("members", [None, [LogisticRegression()]])
@pytest.mark.parametrize("container", [np.asarray, lambda X: pd.DataFrame(X, columns=[*"Abc"])])
def test_a_saved_folder_predicts_the_same(members, container, tmp_path):
    X, y, sites = two_sites()
    X = container(X)
    model = AdaMEClassifier(members, folds=2, random_state=0).fit(X, y, sites)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-6)
    assert loaded.mixture(X).sources[1].share == pytest.approx(0.25, abs=0.03)
    assert "held-out training rows" in (tmp_path / "model" / "README.md").read_text()


def test_the_seed_decides_the_model_whatever_the_number_of_jobs():
    X, y, sites = two_sites()

    def fitted(seed, jobs):
        model = AdaMEClassifier([ExtraTreeClassifier()], random_state=seed, n_jobs=jobs)
        with joblib.parallel_config("threading"):
            return model.fit(X, y, sites).predict_proba(X)

    assert np.array_equal(fitted(0, 1), fitted(0, 2))
    assert not np.array_equal(fitted(0, 1), fitted(1, 1))


def test_bounds_are_given_by_domain_name():
    model = linear(bounds={"small": (0.25, 0.25)}).fit(*two_sites())
    np.testing.assert_allclose(model.mixture_, [0.75, 0.25])


def test_a_search_over_a_pipeline_routes_the_domains_and_groups():
    X, y, sites = two_sites()
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            make_pipeline(StandardScaler(), linear()),
            {"adameclassifier__penalty": [100, 0.001]},
            scoring=worst_domain_scorer(),
            cv=GroupKFold(2),
            error_score="raise",
        ).fit(X, y, sample_domain=sites, groups=np.arange(400) // 8)
    assert search.best_params_ == {"adameclassifier__penalty": 0.001}
    assert search.best_score_ > 0.85
    assert search.best_estimator_[-1].domains_.tolist() == ["large", "small"]


def test_the_scorer_takes_the_worst_of_a_loss_too():
    X, y, sites = two_sites()
    model, small = LogisticRegression().fit(X, y), sites == "small"
    scorer = worst_domain_scorer(log_loss, greater_is_better=False, response_method="predict_proba")
    with sklearn.config_context(enable_metadata_routing=True):
        score = scorer(model, X, y, sample_domain=sites)
    assert score == pytest.approx(-log_loss(y[small], model.predict_proba(X[small])))


@pytest.mark.filterwarnings("ignore:The gate stands in")
def test_the_scorer_gives_the_domain_to_a_model_that_takes_it():
    X, sites = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 2
    y = (X[:, 0] > 0) == sites  # opposite rules, on rows that look alike
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(StandardScaler(), linear(domain_known=True))
        model.fit(X, y, sample_domain=sites)
        scorer = worst_domain_scorer()
        search = GridSearchCV(model, {}, scoring=scorer, cv=2).fit(X, y, sample_domain=sites)
        ranking = worst_domain_scorer(roc_auc_score, response_method=("predict_proba", "predict"))
        for estimator in (model, model[-1], search):
            assert scorer(estimator, X, y, sample_domain=sites) > 0.9
            assert ranking(estimator, X, y, sample_domain=sites) > 0.9
        assert GridSearchCV(model[-1], {}, cv=2).fit(X, y, sample_domain=sites).best_score_ > 0.9
        with pytest.raises(InputError, match="no domain was given"):  # it passes none on
            CalibratedClassifierCV(model[-1], cv=2).fit(X, y, sample_domain=sites)
        assert worst_domain_score(y, model.predict(X, sample_domain=""), sites) < 0.7


def test_the_scorer_says_how_to_turn_routing_on():
    X, y, sites = two_sites()
    search = GridSearchCV(
        linear(), {}, scoring=worst_domain_scorer(), cv=KFold(2), error_score="raise"
    )
    with pytest.raises(InputError, match="enable_metadata_routing"):
        search.fit(X, y, sample_domain=sites)


@pytest.mark.parametrize(
    ("params", "metadata", "message"),
    [
        ({"folds": 1}, {}, "folds is 1"),
        ({"floor": "high"}, {}, "floor is 'high'"),
        ({"members": []}, {}, "one classifier or more"),
        ({"members": LogisticRegression()}, {}, "must be a list"),
        ({"members": [LinearRegression()]}, {}, r"members\[0\]"),
        ({"bounds": {"north": (0, 1)}}, {}, "'north'"),
        ({}, {"sample_domain": ["a"] * 399}, "each of 400 rows"),
        ({}, {"sample_domain": ["a"] * 399 + [np.nan]}, "missing in row 399"),
        ({}, {"groups": np.zeros(400)}, "one group"),
        ({"min_domain_rows": 1}, {"sample_domain": np.arange(400)}, "400 domains"),
    ],
)
def test_bad_input_is_named(params, metadata, message):
    X, y, _ = two_sites()
    with pytest.raises(InputError, match=message):
        linear().set_params(**params).fit(X, y, **metadata)


def test_the_python_interface_loads_no_network_or_tracking_library():
    code = (
        "import sys, adame; assert 'sklearn' not in sys.modules; "
        "adame.AdaMEClassifier, adame.weigh_scores; "
        "print({'torch', 'mlflow', 'dvc', 'pydantic', 'typer'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    names = {}
    with sklearn.config_context():
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert "<title>Two sites" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert names["search"].best_score_ > 0.8
    assert names["result"].table["worst"].idxmin() == "adame"
