"""A user's program, written against 0.1.0, that uses every documented name.

    python tests/release/program.py FOLDER

FOLDER holds the stored projects. A new fit may give other weights than it did, so its results are
checked for what the manual says of them. Sums that have one right answer are checked exactly.
"""

import dataclasses
import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from PIL import Image
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss, zero_one_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import adame
import adame.core
from adame import AdaMEClassifier, load, weigh_scores, worst_domain_score, worst_domain_scorer
from adame.core import Mixtures, Solution, solve_weights
from adame.errors import AdameError, InputError, TrainingError


def sites(rows=400):
    """The small site follows the opposite rule."""
    rng = np.random.default_rng(0)
    site = rng.choice(["city", "village"], size=rows, p=[0.7, 0.3])
    X = rng.normal(size=(rows, 3))
    X[:, 1] += 5 * (site == "village")
    return X, ((X[:, 0] > 0) ^ (site == "village")).astype(int), site


def patients(rows):
    """Each clinic's rule suits another kind of model. The grades sort otherwise as text."""
    rng = np.random.default_rng(0)
    clinic = np.arange(rows) // 2 % 3
    dose, days = rng.normal(size=rows), rng.integers(0, 700, rows)
    ward, weight = rng.choice(["east", "west", "007"], rows), rng.normal(75, 12, rows)
    rules = [dose + (days - 350) / 200, 2 * np.abs(dose) - 1.5, (ward == "east") * 3 * dose]
    lead = np.choose(clinic, rules) + rng.normal(0, 0.2, rows)
    columns = {
        "Age": rng.normal(40 + 15 * clinic, 4).round().astype(int),
        "dose": dose.round(2),
        "weight": np.where(rng.random(rows) < 0.2, np.nan, weight.round()),
        "ward": np.where(rng.random(rows) < 0.1, None, ward),
        "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
        "patient": [f"p{row // 2}" for row in range(rows)],
        "clinic": np.array(["city", "coast", "São Paulo"])[clinic],
        "Grade": np.array([1, 2, 10])[np.digitize(lead, [-0.5, 0.5])],
    }
    return pd.DataFrame(columns)


def with_default_members():
    frame = patients(120).astype({"ward": "category"})
    y, clinic, patient = (frame.pop(name) for name in ("Grade", "clinic", "patient"))
    model = AdaMEClassifier(folds=2, rounds=1, random_state=0)
    return model.fit(frame, y, sample_domain=clinic == "city", groups=patient), frame


def with_own_members():
    X, y, site = sites()
    tree = DecisionTreeClassifier(max_depth=2)
    model = AdaMEClassifier(
        members=[("linear", LogisticRegression()), ("tree", tree), ("ridge", RidgeClassifier())],
        domain_classifier=LogisticRegression(),
        folds=2,
        floor=0.1,
        bounds={"city": (0.2, 0.8), "village": (0.2, 0.8)},
        penalty=0.002,
        rounds=2,
        gamma=0.4,
        tau=2,
        min_domain_rows=20,
        n_jobs=1,
        random_state=0,
    )
    return model.fit(X=X, y=y, sample_domain=site, groups=np.arange(len(y)) // 2), X


def expert_scores():
    """One model's probabilities and another's logits, and a gate."""
    X, y, site = sites()
    logits = np.c_[-X[:, 0], X[:, 0]] + np.random.default_rng(1).normal(0, 0.5, (len(y), 2))
    village = 1 / (1 + np.exp(5 - 2 * X[:, 1]))
    scores = {"city": np.exp(logits) / np.exp(logits).sum(axis=1)[:, None], "village": -logits}
    return scores, y, site, np.c_[1 - village, village]


def use_the_names():
    names = {"AdaMEClassifier", "load", "weigh_scores", "worst_domain_score", "worst_domain_scorer"}
    assert names <= set(adame.__all__)
    assert {"Mixtures", "Solution", "solve_weights"} <= set(adame.core.__all__)
    assert issubclass(InputError, AdameError) and issubclass(InputError, ValueError)
    assert issubclass(TrainingError, AdameError)


def use_the_classifier():
    own, X = with_own_members()
    for model, inputs in (with_default_members(), (own, X)):
        assert model.alpha_.shape == (len(model.domains_), len(model.members_))
        assert len(model.losses_) == len(model.mixture_) == len(model.domain_errors_) == 2
        assert_allclose(sum(model.mixture_), 1)
        assert model.predict_gate(inputs).shape == (len(inputs), 2)
        likeliest = model.classes_[model.predict_proba(inputs).argmax(axis=1)]
        assert (model.predict(inputs) == likeliest).all()
    _, y, site = sites()
    assert list(own.domains_) == ["city", "village"]
    assert worst_domain_score(y, own.predict(X), site) > 0.85
    assert sklearn.clone(own).set_params(floor=0.5).get_params()["floor"] == 0.5

    ungated = AdaMEClassifier([LogisticRegression()], folds=2, rounds=0)
    assert ungated.fit(sparse.csr_matrix(X), X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.9
    reader = AdaMEClassifier([make_pipeline(TfidfVectorizer(), LogisticRegression())], folds=2)
    texts = [f"{where} {('bad', 'good')[label]}" for where, label in zip(site, y, strict=True)]
    assert reader.fit(texts, y, site).predict(["city good", "village bad"]).tolist() == [1, 0]
    with pytest.raises(InputError):
        AdaMEClassifier(floor=2).fit(X, y, sample_domain=site)


def use_the_scorers():
    truth, said, domain = [0, 1, 0, 1], [0, 1, 0, 0], list("aabb")
    assert worst_domain_score(y_true=truth, y_pred=said, sample_domain=domain) == 0.5
    assert worst_domain_score(truth, said, domain, metric=zero_one_loss, worst=min) == 0
    X, y, site = sites()
    with sklearn.config_context(enable_metadata_routing=True):
        model = AdaMEClassifier([LogisticRegression()], folds=2, random_state=0)
        search = GridSearchCV(
            make_pipeline(StandardScaler(), model),
            {"adameclassifier__floor": [0.0, 0.5]},
            scoring=worst_domain_scorer(),
            cv=2,
        ).fit(X, y, sample_domain=site)
        assert search.best_score_ > 0.8
        scorer = worst_domain_scorer(
            metric=log_loss, greater_is_better=False, response_method="predict_proba", labels=[0, 1]
        )
        each = [log_loss(y[site == s], search.predict_proba(X[site == s])) for s in set(site)]
        assert_allclose(scorer(search, X, y, sample_domain=site), -max(each))


def use_the_weighing():
    scores, y, site, gate = expert_scores()
    result = weigh_scores(
        scores=scores,
        labels=np.array(["yes", "no"])[y],
        domains=site,
        gate=gate,
        classes=["yes", "no"],
        groups=np.arange(len(y)) // 2,
        floor=0.1,
        bounds={"city": (0.1, 0.9), "village": (0.1, 0.9)},
        penalty=[0.001, 0.002],
        holdout=0.4,
        delta=0.1,
        seed=3,
    )
    assert result.weights.shape == (2, 2) and list(result.weights) == ["city", "village"]
    assert {"adame", "city", "village"} <= set(result.table.index)
    assert {"worst", "uniform", "average", "city", "village"} <= set(result.table)
    assert result.table.loc["adame", "worst"] < result.certificate == result.limits.max() < 0.5
    assert list(result.limits.index) == ["city", "village"]
    assert (result.as_probabilities, list(result.classes)) == ((True, False), ["yes", "no"])
    assert 0.3 < result.held_out.mean() < 0.5
    likeliest = result.classes[result.predict_proba(scores=scores, gate=gate).argmax(axis=1)]
    assert (result.predict(scores=scores, gate=gate) == likeliest).all()
    assert weigh_scores(scores, y, site).predict(scores).shape == y.shape


def use_the_solver():
    scores, y, site, gate = expert_scores()
    logits, domains = np.stack([np.log(scores["city"]), scores["village"]]), site == "village"
    solution = solve_weights(logits, gate, y, domains, 0.2, 0.001)
    assert isinstance(solution, Solution)
    assert_allclose(solution.alpha, [[1.7457, 0], [0, 2.1427]], atol=1e-3)
    assert_allclose(solution.objective, 0.2528626, atol=1e-6)
    assert_allclose(solution.losses @ solution.mixture, solution.objective, atol=1e-6)
    assert solution.worst_domain == solution.mixture.argmax()
    bounds = [(0.3, 0.3), (0.7, 0.7)]
    fixed = solve_weights(
        scores=logits, gate=gate, labels=y, domains=domains, floor=0, penalty=[0, 1], bounds=bounds
    )
    assert_allclose(fixed.mixture, [0.3, 0.7])
    by_hand = Solution(alpha=fixed.alpha, objective=1, losses=np.ones(2), mixture=fixed.mixture)
    assert by_hand.worst_domain == 1

    assert_allclose(Mixtures(floor=0.2).limits(count=2), [[0.1, 0.1], [1, 1]])
    assert_allclose(Mixtures().worst(losses=np.array([1.0, 2.0])), [0.1, 0.9])
    assert_allclose(Mixtures(0, bounds=bounds).middle(count=2), [0.3, 0.7])


def use_the_models(projects):
    rows = pd.read_csv(projects / "table" / "inputs.csv", dtype={"ward": str})
    reviews = pd.read_csv(projects / "text" / "inputs.csv")
    files = sorted((projects / "image" / "inputs").iterdir())
    photos = [Image.open(io.BytesIO(file.read_bytes())).convert("RGB") for file in files]
    forms = {
        "table": [rows, rows.to_dict("records"), rows.iloc[:, :5].to_numpy()],
        "text": [reviews, list(reviews["review"]), str(projects / "text" / "inputs.csv")],
        "image": [files, [file.read_bytes() for file in files], photos, np.stack(photos)],
    }
    for kind, (inputs, *others) in forms.items():
        model = load(folder=projects / kind / "model", fast=False, device="cpu", batch=3)
        frame = model.predict_frame(inputs)
        probabilities = frame[[f"probability_{name}" for name in model.class_names]]
        for same in (inputs, *others):
            assert_allclose(model.predict_proba(same), probabilities, atol=1e-5)
        assert list(model.predict(inputs=inputs)) == list(frame["prediction"])
        gate = frame[[f"gate_{name}" for name in model.gate_names]]
        assert_allclose(model.predict_gate(inputs), gate, atol=1e-5)

        first = next(model.stream(inputs))
        assert len(first.names) == 3
        assert [model.class_names[one] for one in first.classes] == list(frame["prediction"][:3])
        assert_allclose(first.probabilities, probabilities[:3], atol=1e-5)
        assert_allclose(first.gate, gate[:3], atol=1e-5)

        mixture = model.mixture(inputs)
        assert dataclasses.is_dataclass(mixture) and mixture.inputs == len(frame)
        assert [source.name for source in mixture.sources] == list(model.gate_names)
        assert_allclose(mixture.error, sum(s.share * s.error for s in mixture.sources), atol=1e-6)
        assert mixture.limit <= max(source.limit for source in mixture.sources) + 1e-6
        assert mixture.warnings or not mixture.unfamiliar
    with pytest.raises(InputError):
        load(str(projects))


PARTS = (
    use_the_names,
    use_the_classifier,
    use_the_scorers,
    use_the_weighing,
    use_the_solver,
)

if __name__ == "__main__":
    for part in PARTS:
        part()
    use_the_models(Path(sys.argv[1]))
