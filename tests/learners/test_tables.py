import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor

from adame.errors import InputError
from adame.learners.base import Labels, Task, Workspace
from adame.learners.registry import load_model, save_model
from adame.learners.sharing import for_one_batch
from adame.learners.tabular.linear import Linear
from adame.learners.tabular.tree_model import Trees
from adame.learners.tabular.trees import BoostedTrees, Forest
from tests.learners.toy_tasks import as_table, toy

each_learner = pytest.mark.parametrize(
    "learner", [Linear(), BoostedTrees(rounds=40), Forest(trees=20)], ids=lambda one: one.kind
)
LABELS = np.arange(200) % 2


def train(learner, inputs, labels):
    task = Task(inputs, np.arange(len(labels)), Labels(labels), labels.max() + 1, 0)
    return learner.fit(task, Workspace()).model


def score(model, inputs):
    return model.scores(inputs, np.arange(len(inputs)), Workspace())


@each_learner
@pytest.mark.parametrize(
    "column",
    [
        np.where(LABELS, np.nan, 1.0),
        np.array(["a", np.nan], object)[LABELS],
        1.7e12 + LABELS,
        1e-12 * LABELS,
        np.where(np.arange(200) == 1, 1e300, LABELS),
        np.where(np.arange(200) == 1, np.inf, LABELS),
    ],
    ids=["empty number", "empty category", "timestamp", "tiny", "outlier", "infinity"],
)
def test_an_awkward_column_still_teaches(learner, column):
    inputs = as_table({"x": column, "constant": 0.1, "void": np.nan})
    assert (score(train(learner, inputs, LABELS), inputs).argmax(axis=1) == LABELS).all()


@each_learner
def test_columns_are_matched_by_name_and_unseen_values_are_scored(learner):
    inputs, labels, _ = toy("table")
    model = train(learner, inputs, labels)
    shuffled = as_table(inputs.frame[["colour", "patchy", "dose"]].assign(extra="x"))
    np.testing.assert_array_equal(score(model, shuffled), score(model, inputs))
    for colours in (["mauve", "taupe"], [np.nan, np.nan]):
        scores = score(model, as_table({"dose": np.nan, "patchy": 0.0, "colour": colours}))
        assert np.isfinite(scores).all() and (scores[0] == scores[1]).all()
    with pytest.raises(InputError, match="'dose', which the input lacks"):
        score(model, as_table(inputs.frame.drop(columns="dose")))
    with pytest.raises(InputError, match="'dose' held numbers"):
        score(model, as_table(inputs.frame.assign(dose="high")))


def test_a_column_of_many_categories_is_learnt_in_full():
    codes = np.arange(3000) % 600
    inputs = as_table({"zip": [f"{code:05d}" for code in codes], "age": codes % 7 * 1.0})
    assert (score(train(Linear(), inputs, codes % 2), inputs).argmax(axis=1) == codes % 2).all()


def test_plain_arrays_predict_as_scikit_learn_does():
    random = np.random.default_rng(0)
    features = random.normal(size=(9000, 5)).astype(np.float32)
    wanted = features[:, :2] * features[:, 2:4]
    features[:, 1:][random.random((9000, 4)) < 0.15] = np.nan
    forest = RandomForestRegressor(10, random_state=0).fit(features[:500], wanted[:500])
    features[::9, 0] = np.nan  # in a column that had no empty cell in training
    trees = Trees.join([Trees.from_sklearn(t.tree_, t.tree_.value[:, :, 0]) for t in forest])
    np.testing.assert_allclose(trees.total(features) / 10, forest.predict(features), atol=1e-5)


def test_boosted_trees_learn_an_interaction_about_as_well_as_scikit_learns():
    random = np.random.default_rng(0)
    values = random.normal(size=(3000, 4))
    labels = (values[:, 0] * values[:, 1] > 0) + (values[:, 2] > 0.5).astype(int)
    inputs = as_table(dict(zip("abcd", values.T, strict=True)))
    ours = score(train(BoostedTrees(), inputs, labels[:2000]), inputs).argmax(axis=1)
    theirs = HistGradientBoostingClassifier(max_iter=40).fit(values[:2000], labels[:2000])
    best = theirs.score(values[2000:], labels[2000:])
    assert (ours == labels)[2000:].mean() > best - 0.05


@pytest.mark.parametrize("learner", [BoostedTrees(rounds=9), Forest(trees=4)], ids=["sum", "vote"])
def test_an_expert_reuses_its_parents_descent_and_scores_the_same(learner):
    inputs, labels, _ = toy("table")
    parent, rows = train(learner, inputs, labels), np.arange(len(labels))
    task = Task(inputs, rows[:60], Labels(labels[:60]), 3, 1)
    expert = learner.fit(task, Workspace(), parent).model
    workspace = for_one_batch(Workspace())
    for model in (parent, expert):
        np.testing.assert_array_equal(model.scores(inputs, rows, workspace), score(model, inputs))
    assert len(workspace.memo["shared"]) == 3  # one encoding, and two sets of trees
    assert for_one_batch(workspace).memo == {"shared": {}}


def adapted_to_minority(learner, flipped):
    """The parent's and the expert's scores on new rows of a domain that is a fifth of the data."""
    random = np.random.default_rng(0)
    values = random.normal(size=(1500, 3))
    own = np.arange(1500) >= 400
    labels = (values[:, 0] + 0.3 * random.normal(size=1500) > 0) ^ (own & flipped)
    inputs, labels = as_table(dict(zip("abc", values.T, strict=True))), labels.astype(int)
    parent, rows = train(learner, inputs, labels[:500]), np.arange(400, 500)
    expert = learner.fit(Task(inputs, rows, Labels(labels[rows]), 2, 1), Workspace(), parent).model
    return score(parent, inputs)[500:], score(expert, inputs)[500:], labels[500:]


@pytest.mark.parametrize("learner", [Linear(), BoostedTrees()], ids=lambda one: one.kind)
def test_an_expert_leaves_its_parent_only_when_its_rows_call_for_it(learner):
    parent, expert, labels = adapted_to_minority(learner, flipped=True)
    assert (parent.argmax(axis=1) != labels).mean() > 0.7
    assert (expert.argmax(axis=1) != labels).mean() < 0.25
    parent, expert, _ = adapted_to_minority(learner, flipped=False)
    assert (parent.argmax(axis=1) != expert.argmax(axis=1)).mean() < 0.04


def test_a_saved_tree_with_a_loop_is_refused(tmp_path):
    model = train(Forest(trees=2), *toy("table")[:2])
    [trees] = model.parts
    children = trees.children.copy()
    children[children[0, 0]] = 0
    save_model(replace(model, parts=(replace(trees, children=children),)), tmp_path)
    with pytest.raises(InputError, match="do not form trees"):
        load_model(tmp_path)


def test_tables_and_tfidf_never_import_torch():
    code = """
import sys, numpy as np
from adame.learners.base import *
from adame.learners.registry import BoostedTrees, Forest, Linear, Tfidf
from tests.learners.toy_tasks import toy
for learner in (BoostedTrees, Forest, Linear, Tfidf):
    inputs, labels, _ = toy(learner.reads[0])
    task = Task(inputs, np.arange(120), Labels(labels), 3, 0)
    learner().smoke().fit(task, Workspace()).model.scores(inputs, task.rows, Workspace())
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
