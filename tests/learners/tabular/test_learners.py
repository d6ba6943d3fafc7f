import subprocess
import sys
from dataclasses import replace

import lightgbm  # noqa: F401  so that limits on threads reach its OpenMP
import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from threadpoolctl import threadpool_limits

from adame.core.losses import cross_entropy, softmax
from adame.errors import InputError
from adame.learners.base import GateLoss, Labels, Task, Teacher, Values, Workspace, WorstDomain
from adame.learners.model_folders import load_model, save_model
from adame.learners.objectives import held_out
from adame.learners.sharing import for_one_batch
from adame.learners.tabular.boosting import BoostedTrees
from adame.learners.tabular.forest import ExtraTrees, Forest
from adame.learners.tabular.linear import Linear
from adame.learners.tabular.mlp import Mlp
from adame.learners.tabular.tree_model import Trees
from adame.provenance.hashing import digest_files
from tests.learners.toy_tasks import as_table, toy

each_learner = pytest.mark.parametrize(
    "learner",
    [
        Linear(),
        BoostedTrees(extra_rounds=100),
        Forest(trees=20),
        ExtraTrees(trees=20),
        Mlp(width=32, steps=300),
    ],
    ids=lambda learner: learner.kind,
)
each_stopper = pytest.mark.parametrize(
    "learner",
    [BoostedTrees(), BoostedTrees(random_splits=True), Mlp(width=64, steps=500)],
    ids=["trees", "random", "mlp"],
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
    wanted = features[:, :3] * features[:, 2:]
    features[:, 1:][random.random((9000, 4)) < 0.15] = np.nan
    forest = RandomForestRegressor(10, random_state=0).fit(features[:500], wanted[:500])
    features[::9, 0] = np.nan  # in a column that had no empty cell in training
    trees = Trees.from_sklearn(forest, 3)
    np.testing.assert_allclose(trees.total(features) / 10, forest.predict(features), atol=2e-3)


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
    later = np.arange(1500) >= 400
    labels = (values[:, 0] + 0.3 * random.normal(size=1500) > 0) ^ (later & flipped)
    inputs, labels = as_table(dict(zip("abc", values.T, strict=True))), labels.astype(int)
    parent, rows = train(learner, inputs, labels[:500]), np.arange(400, 500)
    expert = learner.fit(Task(inputs, rows, Labels(labels[rows]), 2, 1), Workspace(), parent).model
    return score(parent, inputs)[500:], score(expert, inputs)[500:], labels[500:]


@pytest.mark.parametrize(
    "learner", [Linear(), BoostedTrees(), Mlp()], ids=lambda learner: learner.kind
)
def test_an_expert_leaves_its_parent_only_when_its_rows_call_for_it(learner):
    parent, expert, labels = adapted_to_minority(learner, flipped=True)
    assert (parent.argmax(axis=1) != labels).mean() > 0.7
    assert (expert.argmax(axis=1) != labels).mean() < 0.25
    parent, expert, _ = adapted_to_minority(learner, flipped=False)
    assert (parent.argmax(axis=1) != expert.argmax(axis=1)).mean() < 0.04


def numbers(count, columns):
    values = np.random.default_rng(0).normal(size=(count, columns))
    return values, as_table({f"x{index}": column for index, column in enumerate(values.T)})


@each_learner
@pytest.mark.parametrize("absolute", [False, True], ids=["squared", "absolute"])
def test_values_are_learnt_and_an_expert_follows_a_shift(learner, absolute):
    values, inputs = numbers(900, 3)
    wanted, rows = values[:, 0] - 0.5 * values[:, 1], np.arange(600)
    task = Task(inputs, rows, Values(wanted[rows], absolute), 1, 0)
    parent = learner.fit(task, Workspace()).model
    assert np.abs(score(parent, inputs)[600:, 0] - wanted[600:]).mean() < 0.5
    shifted = replace(task, objective=Values(wanted[rows] + 1, absolute))
    expert = learner.fit(shifted, Workspace(), parent).model
    assert 0.5 < (score(expert, inputs) - score(parent, inputs)).mean() < 1.2


@pytest.mark.parametrize(
    "learner", [Linear(), BoostedTrees(), Mlp(width=32)], ids=lambda learner: learner.kind
)
def test_the_absolute_loss_finds_the_median_and_the_squared_loss_the_mean(learner):
    _, inputs = numbers(600, 1)
    wanted = np.where(np.arange(600) % 5, 0.0, 3.0)
    for absolute, centre in [(True, 0.0), (False, 0.6)]:
        fit = learner.fit(Task(inputs, np.arange(600), Values(wanted, absolute), 1, 0), Workspace())
        assert score(fit.model, inputs).mean() == pytest.approx(centre, abs=0.15)


@each_learner
def test_a_table_that_never_varies_gives_the_weighted_class_shares(learner):
    inputs = as_table({"constant": np.ones(200), "word": "same"})
    task = Task(inputs, np.arange(200), Labels(LABELS), 2, 0, np.where(LABELS, 1.6, 0.4))
    shares = softmax(score(learner.fit(task, Workspace()).model, inputs))
    np.testing.assert_allclose(shares[:, 1], 0.8, atol=0.05)


@pytest.mark.parametrize("outputs", [1, 2, 3])
@pytest.mark.parametrize(
    "learner", [BoostedTrees(), Mlp(width=8)], ids=lambda learner: learner.kind
)
def test_every_objective_trains_with_any_number_of_outputs(learner, outputs):
    (values, inputs), rows = numbers(200, 3), np.arange(200)
    labels, logits = values[:, :outputs].argmax(axis=1), values[:, :outputs].astype(np.float32)
    experts = np.broadcast_to(np.eye(outputs, dtype=np.float32), (200, outputs, outputs))
    for objective in [
        Labels(labels),
        WorstDomain(labels, LABELS, 0.01),
        Teacher(softmax(logits)),
        GateLoss(logits, experts, labels, 0.8, 2.0),
    ]:
        task, model = Task(inputs, rows, objective, outputs, 0), None
        for _ in range(2):
            model = learner.smoke().fit(task, Workspace(), model).model
            assert (score(model, inputs).argmax(axis=1) == labels).mean() > 0.6


def test_rows_are_held_out_in_whole_groups():
    groups = np.random.default_rng(0).integers(40, size=200)
    task = Task(None, np.arange(200), Labels(LABELS), 2, 0, groups=groups)
    held = held_out(task)
    assert 30 <= held.sum() <= 50 and not set(groups[held]) & set(groups[~held])
    assert not held_out(replace(task, groups=np.zeros(200, int))).any()


@each_stopper
def test_groups_stop_a_learner_from_remembering_them(learner):
    """The rows of a group are copies, and its label is noise."""
    (_, inputs), labels = numbers(400, 6), np.random.default_rng(1).integers(2, size=400)
    rows = np.repeat(np.arange(100), 5)
    task = Task(inputs, rows, Labels(labels[rows]), 2, 0)
    fits = [learner.fit(replace(task, groups=groups), Workspace()) for groups in (rows, None)]
    told, untold = (cross_entropy(score(f.model, inputs), labels)[0][100:].mean() for f in fits)
    assert told < 0.9 and told + 0.1 < untold


@each_stopper
def test_a_category_can_reverse_the_rule(learner):
    values, inputs = numbers(1500, 2)
    sites = np.arange(1500) % 12
    labels = ((values[:, 0] > 0) ^ (sites % 3 == 0)).astype(int)
    inputs = as_table(inputs.frame.assign(site=sites.astype(str)))
    guesses = score(train(learner, inputs, labels[:1000]), inputs).argmax(axis=1)
    assert (guesses == labels)[1000:].mean() > 0.9


@pytest.mark.parametrize(
    "learner", [BoostedTrees(), Mlp(width=32)], ids=lambda learner: learner.kind
)
def test_group_dro_moves_weight_to_the_harder_domain(learner):
    """With equal weights the best share of class 1 is 0.35, and the minimax one is 0.5."""
    inputs, domains = as_table({"constant": np.ones(400)}), np.arange(400) // 200
    labels = np.where(domains, np.arange(400) % 10 < 7, 0)
    task = Task(inputs, np.arange(400), WorstDomain(labels, domains, 0.01), 2, 0)
    assert softmax(score(learner.fit(task, Workspace()).model, inputs))[0, 1] > 0.43


@pytest.mark.parametrize(
    "learner", [BoostedTrees(extra_rounds=6), Mlp(steps=20)], ids=lambda learner: learner.kind
)
def test_the_number_of_threads_changes_no_byte(learner, tmp_path):
    values, inputs = numbers(4000, 8)
    labels, results = (values[:, :2] > 0).sum(axis=1), []
    for threads in (1, 3):
        with threadpool_limits(threads):
            model = train(learner, inputs, labels)
            save_model(model, tmp_path / str(threads))
            results.append((digest_files(tmp_path / str(threads)), score(model, inputs).tobytes()))
    assert results[0] == results[1]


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
from adame.provenance.hashing import digest_files
from adame.learners.base import *
from adame.learners.registry import BoostedTrees, ExtraTrees, Forest, Linear, Mlp, Tfidf
from tests.learners.toy_tasks import toy
for learner in (BoostedTrees, ExtraTrees, Forest, Linear, Mlp, Tfidf):
    inputs, labels, _ = toy(learner.reads[0])
    task = Task(inputs, np.arange(120), Labels(labels), 3, 0)
    learner().smoke().fit(task, Workspace()).model.scores(inputs, task.rows, Workspace())
print(bool({"torch", "timm", "transformers"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_loosened_linear_model_learns_a_category_with_few_rows_for_each_value():
    random = np.random.default_rng(0)
    shops, effects = random.integers(100, size=1200), random.normal(size=100)
    inputs, values = as_table({"shop": [f"s{shop}" for shop in shops]}), effects[shops]
    noisy = Values(values[:800] + random.normal(0, 0.1, 800), absolute=False)
    task = Task(inputs, np.arange(800), noisy, 1, 0)

    def error(learner):
        model = learner.fit(task, Workspace()).model
        found = model.scores(inputs, np.arange(800, 1200), Workspace())[:, 0]
        return np.abs(found - values[800:]).mean()

    assert error(Linear(loosen=True)) < 0.1 < 0.4 < error(Linear())


@each_learner
def test_a_code_for_missing_cells_does_not_flatten_its_column(learner):
    x = np.random.default_rng(0).normal(size=400)
    coded = np.arange(400) % 40 == 0
    inputs, labels = as_table({"x": np.where(coded, -999_999_999, x)}), (x > 0).astype(int)
    found = train(learner, inputs, labels).scores(inputs, np.arange(400), Workspace())
    assert (found.argmax(axis=1) == labels)[~coded].mean() > 0.9
