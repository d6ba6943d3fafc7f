import pickle
import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from adame.core.losses import softmax
from adame.errors import InputError
from adame.experiment.params.sections import flatten, parse_params
from adame.learners.base import Labels, Task, Values, Workspace
from adame.learners.model_folders import load_model, save_model
from adame.learners.plugins.scikit import Instance, Sklearn
from adame.learners.plugins.scikit_model import AsGiven
from adame.provenance import plugins
from adame.provenance.hashing import digest_files
from tests.learners.toy_tasks import toy

ROWS = np.arange(120)
LABELS = toy("table")[1]
X = np.eye(3)[LABELS] + np.random.default_rng(0).normal(0, 0.1, (120, 3))


def task(inputs, rows=ROWS, **changes):
    return replace(Task(inputs, rows, Labels(LABELS[rows]), 3, seed=0), **changes)


def scores(learner, task):
    return learner.fit(task, Workspace()).model.scores(task.inputs, ROWS, Workspace())


@pytest.mark.parametrize(
    ("inputs", "steps"),
    [
        (AsGiven(X), []),
        (AsGiven(X.tolist()), []),
        (AsGiven(sparse.csr_array(X)), []),
        (toy("text")[0], [CountVectorizer()]),
        (toy("table")[0], [make_column_transformer((StandardScaler(), ["dose"]))]),
    ],
)
def test_an_instance_gets_the_inputs_as_they_are_and_survives_a_pickle(inputs, steps):
    learner = Instance(make_pipeline(*steps, LogisticRegression()))
    model = pickle.loads(pickle.dumps(learner.fit(task(inputs), Workspace()).model))
    assert (model.scores(inputs, ROWS, Workspace()).argmax(axis=1) == LABELS).mean() > 0.9


@pytest.mark.parametrize("classes", [[1], [0, 2]])
@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
def test_classes_without_rows_get_the_least_score(classes, estimator):
    rows = ROWS[np.isin(LABELS, classes)]
    found = scores(Instance(estimator), task(AsGiven(X), rows))
    assert np.isfinite(found).all() and (found[rows].argmax(axis=1) == LABELS[rows]).all()


@pytest.mark.parametrize(
    ("names", "key"),
    [(("a", "B", "b"), "b"), (("-1", "0", "1"), 1), (("1.0", "2.0", "3.0"), 3), ("xyz", 2)],
)
def test_a_class_weight_lands_on_its_class_in_a_fold_that_lacks_another(names, key):
    learner = Instance(make_pipeline(LogisticRegression(class_weight={key: 50})))
    blank = task(AsGiven(0 * X), ROWS[LABELS > 0], class_names=tuple(names))
    assert softmax(scores(learner, blank))[0, 2] > 0.95


def test_a_class_weight_for_no_class_is_refused():
    learner = Instance(LogisticRegression(class_weight={"cat": 2}))
    with pytest.raises(InputError, match="cat"):
        scores(learner, task(AsGiven(X), class_names=("a", "b", "c")))


@pytest.mark.parametrize("estimator", [DummyClassifier(), KNeighborsClassifier(60)])
def test_row_weights_count_with_or_without_sample_weight(estimator):
    weights = np.where(LABELS == 1, 2.8, 0.1)
    found = scores(Instance(estimator), task(AsGiven(X), weights=weights))
    assert softmax(found)[:, 1].mean() > 0.7


def test_a_members_warnings_are_silenced():
    with warnings.catch_warnings(action="error"):
        scores(Instance(LogisticRegression(max_iter=1)), task(AsGiven(X)))


@pytest.mark.parametrize("estimator", [LinearRegression(), KNeighborsRegressor(1)])
def test_a_regressor_learns_values_and_refuses_classes(estimator):
    values = task(AsGiven(X), objective=Values(X[:, 0], False), outputs=1)
    np.testing.assert_allclose(scores(Instance(estimator), values), X[:, :1], atol=1e-5)
    with pytest.raises(InputError, match="regressor"):
        scores(Instance(estimator), task(AsGiven(X)))


@pytest.mark.parametrize("kind", ["table", "text", "image"])
def test_a_named_estimator_is_saved_as_equal_bytes_and_scores_the_same(kind, tmp_path):
    learner = Sklearn(estimator="sklearn.ensemble:ExtraTreesClassifier", params={"n_estimators": 3})
    problem = task(toy(kind)[0])
    for name in "ab":
        save_model(learner.fit(problem, Workspace()).model, tmp_path / name)
    assert digest_files(tmp_path / "a") == digest_files(tmp_path / "b")
    with plugins.watched(pytest.fail):
        loaded = load_model(tmp_path / "a")
    np.testing.assert_array_equal(
        loaded.scores(problem.inputs, ROWS, Workspace()), scores(learner, problem)
    )


def test_a_lambda_cannot_be_saved(tmp_path):
    learner = Instance(make_pipeline(FunctionTransformer(lambda x: x), LogisticRegression()))
    with pytest.raises(InputError, match="lambda"):
        save_model(learner.fit(task(AsGiven(X)), Workspace()).model, tmp_path)


def test_params_keep_their_yaml_types():
    entry = "{kind: sklearn, params: {C: 1e-2, n: 3, on: true, s: '3', w: {0: 2.5}, l: [1, null]}}"
    params = parse_params(f"finetune: {{families: {{a: {entry}}}}}\ntrain_q: {{learner: {entry}}}")
    wanted = {"C": 0.01, "n": 3, "on": True, "s": "3", "w": {0: 2.5}, "l": [1, None]}
    assert repr(params.train_q.learner.params) == repr(wanted)
    assert flatten(params, ["train_q"])["train_q.learner.params"]["C"] == 0.01
