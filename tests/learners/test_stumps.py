import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier

from adame.learners.base import Labels, Task, Workspace, WorstDomain
from adame.learners.model_folders import load_model, save_model
from adame.learners.stumps import AdaBoost, multiboost
from tests.learners.toy_tasks import CLASSES, as_table, toy


def gated_scores(fits, gate, inputs):
    rows = np.arange(len(inputs))
    return sum(gate[:, [k]] * f.model.scores(inputs, rows, Workspace()) for k, f in enumerate(fits))


@pytest.mark.parametrize("classes", [2, 4])
def test_adaboost_agrees_with_scikit_learn(classes):
    random = np.random.default_rng(0)
    values = random.integers(0, 12, (900, 6)).astype(float)
    labels = (values[:, :classes] + 3 * random.gumbel(size=(900, classes))).argmax(axis=1)
    inputs, weights = as_table(dict(zip("abcdef", values.T, strict=True))), random.random(600) * 2
    task = Task(inputs, np.arange(600), Labels(labels[:600]), classes, 0, weights)
    fit = AdaBoost(40).fit(task, Workspace())
    theirs = AdaBoostClassifier(n_estimators=40).fit(values[:600], labels[:600], weights)
    np.testing.assert_allclose([error for _, error in fit.losses], theirs.estimator_errors_)
    ours = fit.model.scores(inputs, np.arange(900), Workspace()).argmax(axis=1)
    np.testing.assert_array_equal(ours, theirs.predict(values))


@pytest.mark.parametrize("kind", ["image", "text", "table"])
def test_both_learn_each_kind_of_input_and_survive_saving(kind, tmp_path):
    inputs, labels, domains = toy(kind)
    rows, gate = np.arange(120), np.eye(2)[domains] * 0.8 + 0.1
    fit = AdaBoost(20).fit(Task(inputs, rows[:90], Labels(labels[:90]), CLASSES, 0), Workspace())
    save_model(fit.model, tmp_path)
    scores = load_model(tmp_path).scores(inputs, rows, Workspace())
    np.testing.assert_array_equal(scores, fit.model.scores(inputs, rows, Workspace()))
    assert (scores.argmax(axis=1) == labels).mean() > 0.9
    task = Task(inputs, rows[:90], WorstDomain(labels[:90], domains[:90], 0.01), CLASSES, 0)
    fits = multiboost(task, gate[:90], 20, Workspace())
    assert (gated_scores(fits, gate, inputs).argmax(axis=1) == labels).mean() > 0.9


def test_adaboost_takes_one_class_and_constant_features():
    inputs = as_table({"x": np.ones(5)})
    task = Task(inputs, np.arange(5), Labels(np.full(5, 2)), 3, 0)
    scores = AdaBoost().fit(task, Workspace()).model.scores(inputs, task.rows, Workspace())
    assert (scores.argmax(axis=1) == 2).all()


def test_multiboost_does_not_stall_on_tied_domains_with_opposite_labels():
    x, domains = np.tile(np.arange(20.0), 2), np.repeat([0, 1], 20)
    labels, gate, inputs = ((x > 9) ^ domains), np.eye(2)[domains], as_table({"x": x})
    task = Task(inputs, np.arange(40), WorstDomain(labels, domains, 0.01), 2, 0)
    fits = multiboost(task, gate, 5, Workspace())
    assert (gated_scores(fits, gate, inputs).argmax(axis=1) == labels).all()


def test_multiboost_reports_the_worst_domains_exponential_loss_and_lowers_it():
    random = np.random.default_rng(0)
    values, domains = random.normal(size=(400, 2)), (np.arange(400) < 40).astype(int)
    labels = (values[np.arange(400), domains] + random.normal(size=400) > 0).astype(int)
    inputs, gate = as_table({"a": values[:, 0], "b": values[:, 1]}), np.ones((400, 1))
    task = Task(inputs, np.arange(400), WorstDomain(labels, domains, 0.01), 2, 0)
    fits = multiboost(task, gate, 30, Workspace())
    margins = np.diff(gated_scores(fits, gate, inputs))[:, 0] * (2 * labels - 1)
    losses = np.bincount(domains, np.exp(-margins / 2)) / np.bincount(domains)
    assert fits[0].losses[-1][1] == pytest.approx(losses.max(), rel=1e-4)
    assert losses.max() < 0.85
