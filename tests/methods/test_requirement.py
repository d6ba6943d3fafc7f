"""`require`, from an estimator's fit to its folder. The test of the thresholds is in core."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from adame import AdaMEClassifier, load
from adame.errors import InputError

RECALL = {"recall": 0.8}


def draw(rows, seed=0):
    """In the north, positives are rare and hard to find. `place` hints at the domain."""
    random = np.random.default_rng(seed)
    north, x = random.random(rows) < 0.5, random.normal(size=rows)
    X = pd.DataFrame({"x": x, "place": random.normal(3.0 * north)})
    ill = random.random(rows) < expit(np.where(north, 1.5 * x - 2, 3 * x))
    return X, np.where(ill, "ill", "well"), np.where(north, "north", "south")


def quick(member=None, **arguments):
    arguments = {"require": RECALL, "random_state": 0, "rounds": 1, **arguments}
    members, q = [LogisticRegression() if member is None else member], LogisticRegression()
    return AdaMEClassifier(members, domain_classifier=q, **arguments)


def shares(hits, among, domains):
    return pd.Series(hits[among]).groupby(domains[among]).mean()


@pytest.mark.parametrize("asked", [RECALL, {"precision": 0.5}, {"flagged": 0.1}])
def test_new_rows_meet_it_in_each_domain_without_much_to_spare(asked):
    X, y, domains = draw(20_000, seed=1)
    flagged, ill = quick(require=asked).fit(*draw(5000, seed=2)).predict(X) == "ill", y == "ill"
    [(measure, level)] = asked.items()
    spare = {
        "recall": lambda: shares(flagged, ill, domains) - level,
        "precision": lambda: shares(ill, flagged, domains) - level,
        "flagged": lambda: level - shares(flagged, ill | ~ill, domains),
    }[measure]()
    assert spare.min() >= 0 and spare.max() < (0.03 if measure == "flagged" else 0.17)


@pytest.mark.parametrize("level", [0.3, 0.8])
def test_it_holds_for_a_model_that_learns_groups_by_heart(level):
    X, y, domains = draw(600)
    groups = np.arange(600).repeat(3)
    model = quick(ExtraTreesClassifier(10), require={"recall": level})
    model.fit(X.iloc[groups], y[groups], domains[groups], groups)
    X, y, domains = draw(8000, seed=1)
    assert shares(model.predict(X) == "ill", y == "ill", domains).min() >= level
    assert not any(member.refitted for member in model.members_)


def test_rows_that_are_alike_are_not_counted_on_both_sides_of_the_threshold():
    """Three in ten positives have x = 0, and each fold's tree scores them a little differently."""
    for seed in range(4, 8):
        random = np.random.default_rng(seed)
        x = random.integers(0, 2, (2000, 1))
        y = random.random(2000) < 0.15 + 0.2 * x[:, 0]
        model = quick(DecisionTreeClassifier(), folds=5, random_state=seed)
        assert model.fit(x, y, groups=np.arange(2000)).predict([[0], [1]]).all()


def test_it_travels_with_the_folder_and_onnx(tmp_path):
    import onnxruntime

    X, y, domains = draw(1500)
    y = np.where((y == "well") & (X["x"] < -1), "fit", y)
    model = quick(positive="ill").fit(X, y, domains)
    model.save(tmp_path / "model", onnx=True)
    X, y, domains = draw(500, seed=1)
    session = onnxruntime.InferenceSession(tmp_path / "model" / "model.onnx")
    [by_onnx] = session.run(["prediction"], {name: cells.to_numpy() for name, cells in X.items()})
    predicted, likeliest = model.predict(X), model.classes_[model.predict_proba(X).argmax(axis=1)]
    assert predicted.tolist() == by_onnx.tolist() == load(tmp_path / "model").predict(X).tolist()
    assert len(set(predicted)) == 3 and (predicted != likeliest).mean() > 0.1
    promise = "With probability 0.95, the recall of ill is at least 0.8 in every domain"
    assert promise in (tmp_path / "model" / "README.md").read_text()
    report = model.report(X, y, domains)
    row = report.table.featured("test")
    assert promise in report.html and promise in row.requirement.note
    flagged = predicted == "ill"
    assert row.lead.average.mean == pytest.approx(flagged.mean())
    assert row.metrics["precision"].average.mean == pytest.approx((y[flagged] == "ill").mean())


def test_a_domain_with_too_few_positives_is_named_and_the_others_keep_the_promise():
    X, y, domains = draw(1500)
    domains[np.r_[np.flatnonzero(y == "ill")[:4], np.flatnonzero(y == "well")[:60]]] = "isle"
    with pytest.warns(UserWarning, match="in 2 of the 3 .* isle has 4 positives and needs 19"):
        quick().fit(X, y, domains)


@pytest.mark.filterwarnings("ignore:.*min_domain_rows")
def test_a_domain_too_small_for_an_expert_is_named():
    X, y, domains = draw(1500)
    domains[:10] = "isle"
    with pytest.warns(UserWarning, match="every domain that has an expert.* of their own: isle"):
        quick().fit(X, y, domains)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"require": {"recall": 0.999}}, r"any domain.* needs 3,68\d positives .* north has"),
        ({"require": {"precision": 0.9}}, "north has no threshold whose precision is surely"),
        ({"costs": {"ill": {"well": 5}}}, "require and costs"),
        ({"objective": "balanced"}, "require and objective"),
        *(
            ({"require": asked}, "Give one of recall, precision or flagged")
            for asked in ({}, 0.8, {"recall": 80}, {"f1": 0.8}, {**RECALL, "flagged": 0.1})
        ),
    ],
)
def test_what_cannot_be_met_is_refused_with_its_cause(arguments, said):
    X, y, domains = draw(600)
    with pytest.raises(InputError, match=said):
        quick(**arguments).fit(X[["place"]], y, domains)
