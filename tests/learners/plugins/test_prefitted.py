"""A `FrozenEstimator` is a member as it is, in the labels that it was fitted on."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

from adame import AdaMEClassifier, AdaMERegressor, load
from adame.core.losses import softmax
from adame.errors import InputError
from adame.learners.base import Labels, Task, Workspace
from adame.learners.plugins.scikit import Instance
from adame.learners.plugins.scikit_model import AsGiven

ROWS = np.arange(180)
CLASSES, SITES = ROWS % 3, ROWS // 90
X = np.c_[np.eye(3)[CLASSES], SITES] + np.random.default_rng(0).normal(0, 0.1, (180, 4))


def scores(estimator, names, rows=ROWS):
    task = Task(AsGiven(X), rows, Labels(CLASSES[rows]), 3, seed=0, class_names=names)
    return Instance(estimator).fit(task, Workspace()).model.scores(task.inputs, ROWS, Workspace())


@pytest.mark.parametrize("labels", [["b", "c", "a"], [10, 9, -1], [2, 0, 1]])
@pytest.mark.parametrize("rows", [ROWS, ROWS[CLASSES == 1]], ids=["all", "one class"])
def test_its_probabilities_go_to_the_classes_of_the_same_name(labels, rows):
    fitted = LogisticRegression().fit(X, np.array(labels)[CLASSES])
    found = softmax(scores(FrozenEstimator(fitted), tuple(map(str, labels)), rows))
    wanted = fitted.predict_proba(X)[:, np.searchsorted(fitted.classes_, labels)]
    np.testing.assert_allclose(found, wanted, atol=1e-3)


@pytest.mark.parametrize("wrap", [make_pipeline, CalibratedClassifierCV])
def test_it_may_lie_inside_another_estimator(wrap):
    names = ("b", "c", "a")
    frozen = FrozenEstimator(LogisticRegression().fit(X, np.array(names)[CLASSES]))
    assert (scores(wrap(frozen), names).argmax(axis=1) == CLASSES).all()


def test_one_that_knows_other_classes_is_refused():
    with pytest.raises(InputError, match="same classes"):
        scores(FrozenEstimator(LogisticRegression().fit(X, CLASSES)), ("a", "b", "c"))


def test_a_frozen_classifier_stays_as_it_is_while_a_copy_learns_the_domains(tmp_path):
    y = np.array(["late", "early", "on time"])[CLASSES]
    fitted = LogisticRegression().fit(X, y)
    before = fitted.coef_.copy()
    model = AdaMEClassifier([FrozenEstimator(fitted)], folds=2, rounds=1)
    model.fit(X, y, sample_domain=SITES).save(tmp_path, onnx=True)
    assert (model.predict(X) == y).all() and (load(tmp_path).predict(X) == y).all()
    assert model.ensemble_.gate and (fitted.coef_ == before).all()


def test_a_frozen_regressor_predicts_in_the_labels_units(tmp_path):
    y = 500 + X @ [30, -20, 10, 5]
    model = AdaMERegressor([FrozenEstimator(LinearRegression().fit(X, y))], folds=2, rounds=0)
    model.fit(X, y, sample_domain=SITES).save(tmp_path, onnx=True)
    np.testing.assert_allclose(load(tmp_path).predict(X), y, atol=0.5)
