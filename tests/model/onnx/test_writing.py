"""`model.onnx` of a table answers as the folder does, on ONNX Runtime alone."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from onnxruntime import InferenceSession
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

from adame import AdaMEClassifier, AdaMERegressor, load
from adame.data.selection import take_inputs
from adame.errors import InputError
from adame.estimators import fitting
from adame.estimators.reading import read_inputs
from adame.learners.base import Labels, Task, Workspace
from adame.learners.constant import Constant
from adame.learners.last_layer import LastLayer
from adame.learners.stumps import AdaBoost
from adame.learners.tabular import conditioned
from adame.learners.tabular.boosting import BoostedTrees
from adame.learners.tabular.forest import ExtraTrees, Forest
from adame.learners.tabular.linear import Linear
from adame.learners.tabular.mlp import Mlp
from adame.methods.scoring import BatchScores
from adame.model.onnx import writing
from tests.learners.toy_tasks import CLASSES, as_table, toy
from tests.model.onnx_models import assert_converts, run, typed
from tests.projects import adame

SITES = np.array(["North", "south", "São Paulo"])
ROWS = np.arange(90)


def clinic(count, seed):
    """Columns of every type, under awkward names. Each site has its own rule."""
    random = np.random.default_rng(seed)
    site, dose = random.integers(3, size=count), random.normal(size=count).round(1)
    colour = random.choice(["Red", "Grün", "ÉCRU", "7", None, "sea blue", "blue sea"], count)
    day = pd.Series(
        pd.Timestamp("1969-06-01") + pd.to_timedelta(random.integers(400, size=count), "D")
    )
    X = pd.DataFrame(
        {
            "Dose (mg/µl)": np.where(random.random(count) < 0.1, np.nan, dose),
            "gate": site + random.normal(0, 0.6, count),
            "Colour": colour,
            "seen on": day.where(random.random(count) < 0.9),
            "stamp": 1.7e9 + random.integers(20, size=count),  # float32 cannot tell these apart
        }
    )
    value = (
        dose * (site - 1) + (colour == "ÉCRU") + (day.dt.day_of_week > 4) + (X["stamp"] % 20 > 9)
    )
    return X, (value + day.dt.month / 6).to_numpy(), SITES[site]


@pytest.fixture(autouse=True)
def small_pool(monkeypatch):
    usual = fitting.TABULAR
    families = {name: learner.smoke() for name, learner in usual.finetune.families.items()}
    finetune = replace(usual.finetune, families=families)
    q = replace(usual.train_q, learner=Mlp(steps=100))
    monkeypatch.setattr(fitting, "TABULAR", replace(usual, finetune=finetune, train_q=q))


def new_rows():
    X, _, sites = clinic(200, 1)
    X.loc[:9, "Colour"] = ["RED", "grÜn", "écru", "7.0", "teal", "?", "", "red", "Écru", "GRÜN"]
    X.loc[30:34, "Colour"] = " red ", "Sea   blue", " blue sea", "sea", "  "
    X.loc[10:29, "gate"] = [np.nan, 1e6, -40, 1e300] * 5  # strangers, and gaps that are new
    return X.drop(index=1), sites[1:]


@pytest.mark.filterwarnings("ignore:.*did not see")
@pytest.mark.parametrize(
    ("cuts", "options"),
    [
        ([2], {"objective": "worst-class"}),
        ([1.5, 2.5], {"costs": {2: {1: 4}}, "domain_known": True}),
    ],
)
def test_a_classifier_answers_alike_on_new_and_odd_rows(cuts, options, tmp_path, capfd):
    X, value, sites = clinic(400, 0)
    model = AdaMEClassifier(folds=2, rounds=1, random_state=0, **options)
    model.fit(X, np.digitize(value, cuts), sample_domain=sites).save(tmp_path, onnx=True)
    onnx.checker.check_model(tmp_path / "model.onnx")
    names = [node.name for node in onnx.load(tmp_path / "model.onnx").graph.node]
    assert all(names) and len(set(names)) == len(names), "ONNX Runtime 1.20 would refuse it."
    X, sites = new_rows()
    sites[:3] = "", "Mars", "NORTH"
    given = [np.array(names, object) for names in (sites, [""], ["south"])]
    saved = load(tmp_path)
    for domain in given if model.domain_known else [None]:
        extra = {} if domain is None else {"domain": domain}
        found, wanted = run(tmp_path, **typed(X), **extra), saved.predict_frame(X, domain)
        np.testing.assert_allclose(found["probabilities"], wanted.filter(like="probab"), atol=1e-5)
        np.testing.assert_allclose(found["gate_"], wanted.filter(like="gate_"), atol=1e-5)
        assert found["prediction"].tolist() == wanted["prediction"].astype(str).tolist()
        decided = found["prediction"].astype(int)
        assert (decided != found["probabilities"].argmax(axis=1)).any(), "The rule does nothing."
    assert found["class_names"] == list(saved.class_names) and found["format"] == 1
    assert found["gate_names"] == list(saved.gate_names)
    alone = run(tmp_path, **typed(X[:1]), **extra)
    np.testing.assert_allclose(alone["probabilities"], found["probabilities"][:1], atol=1e-6)
    listed = {feed.name for feed in InferenceSession(tmp_path / "model.onnx").get_inputs()}
    assert ("domain" in listed) == model.domain_known
    assert "onnxruntime" not in capfd.readouterr().err


@pytest.mark.filterwarnings("ignore:.*did not see")
@pytest.mark.parametrize("columns", [slice(None), ["Colour"], ["gate"]], ids=str)
def test_a_regression_gives_its_values(columns, tmp_path):
    X, value, sites = clinic(200, 0)
    model = AdaMERegressor(folds=2, rounds=1, random_state=0)
    model.fit(X.loc[:, columns], 1e9 + value, sample_domain=sites).save(tmp_path, onnx=True)
    X = new_rows()[0].loc[:, columns]
    found = run(tmp_path, **typed(X))["prediction"]
    np.testing.assert_allclose(found - 1e9, model.predict(X) - 1e9, atol=1e-4)


@pytest.mark.parametrize("learner", [Linear, BoostedTrees, Forest, ExtraTrees, Mlp])
def test_each_learner_converts_adapted_and_under_a_new_last_layer(learner):
    (inputs, labels, domains), workspace = toy("table"), Workspace()
    task = Task(inputs, ROWS, Labels(labels[ROWS]), CLASSES, seed=0)
    first = learner().smoke().fit(task, workspace).model
    asked = conditioned.DomainColumn(domains[ROWS], 2).fit(learner().smoke(), task, workspace).model
    for step, start in ((learner().smoke(), first), (LastLayer(), first), (LastLayer(), asked)):
        assert_converts(step.fit(task, workspace, start).model, inputs)


def test_stumps_convert():
    inputs, labels, _ = toy("table")
    task = Task(inputs, ROWS, Labels(labels[ROWS]), CLASSES, seed=0)
    assert_converts(AdaBoost(10).fit(task, Workspace()).model, inputs)


@pytest.mark.parametrize(
    "learner", [BoostedTrees(leaf_rows=1, bins=255), Forest(trees=5, leaf_rows=1)]
)
def test_a_number_beside_a_threshold_goes_the_same_way(learner):
    """Between neighbours in float32, a threshold in float64 rounds to either."""
    numbers = np.r_[
        -1, 1, 0.3 + np.arange(198) % 40 * 2.0**-25 * 0.3, -3 * np.ones(50), 3 * np.ones(50)
    ]
    inputs, rows = as_table({"x": numbers}), np.arange(len(numbers))
    task = Task(inputs, rows, Labels(rows % 2 * (numbers < 2)), 2, seed=0)
    assert_converts(learner.smoke().fit(task, Workspace()).model, take_inputs(inputs, rows))


def test_export_writes_it_and_a_later_export_replaces_it(shipped, tmp_path):
    frame = pd.read_csv(shipped / "data.csv")[["a", "b", "place"]]
    for row in ("adame", "erm"):
        ran = adame(shipped, "export", tmp_path, "--onnx", "--no-log", "--row", row).ok()
        assert "model.onnx" in ran.out
        found = run(tmp_path, **typed(frame))["probabilities"]
        np.testing.assert_allclose(found, load(tmp_path).predict_proba(frame), atol=1e-5)
    adame(shipped, "export", tmp_path, "--no-log").ok()
    assert not (tmp_path / "model.onnx").exists()


def test_a_graph_that_answers_otherwise_is_not_written(project, monkeypatch):
    monkeypatch.setattr(writing, "_TOLERANCE", 1e-12)  # finer than float32
    ran = adame(project, "export", "model", "--onnx")
    assert ran.code == 2 and "differ by up to" in ran.err and "Logged to MLflow" in ran.out
    assert load(project / "model").class_names and not (project / "model/model.onnx").exists()


def test_a_graph_with_the_right_probabilities_and_other_classes_is_not_written(
    tmp_path, monkeypatch
):
    def with_classes_swapped(ensemble, source, domains, class_names):
        return usual(ensemble, source, domains, class_names[::-1])

    usual, X = writing.answers, np.random.default_rng(0).normal(size=(60, 2))
    monkeypatch.setattr(writing, "answers", with_classes_swapped)
    model = AdaMEClassifier([LogisticRegression()], folds=2, rounds=0).fit(X, X[:, 0] > 0)
    with pytest.raises(InputError, match="predicts another class"):
        model.save(tmp_path, onnx=True)
    assert not (tmp_path / "model.onnx").exists()


def test_importing_adame_turns_the_runtimes_telemetry_off(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    code = "import adame, os, sys; print(os.environ['ORT_DISABLE_TELEMETRY'], *sys.modules)"
    setting, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert setting == "1" and "onnxruntime" not in modules


def test_a_member_with_no_converter_is_named_and_the_folder_is_kept(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = AdaMEClassifier([("spread", LabelSpreading())], folds=2).fit(X, X[:, 0] > 0)
    with pytest.raises(InputError, match=r"is whole, but has no model\.onnx.*: spread \("):
        model.save(tmp_path, onnx=True)
    np.testing.assert_allclose(load(tmp_path).predict_proba(X), model.predict_proba(X))


def test_told_models_are_asked_only_as_the_domain_that_is_given(monkeypatch):
    X, value, sites = clinic(200, 0)
    model = AdaMERegressor(folds=2, rounds=1, domain_known=True, random_state=0)
    ensemble = model.fit(X, value, sample_domain=sites).ensemble_
    every = BatchScores(read_inputs(X, model.schema_), Workspace())
    wanted = ensemble.answer(every.of, model.domains_.searchsorted(sites)).predicted
    passes, usual = [], conditioned.ConditionedModel.scores

    def counted(self, inputs, rows, workspace, wanted):
        passes.append(wanted.sum(axis=1).max())
        return usual(self, inputs, rows, workspace, wanted)

    monkeypatch.setattr(conditioned.ConditionedModel, "scores", counted)
    np.testing.assert_allclose(model.predict(X, sample_domain=sites), wanted, atol=1e-6)
    assert 0 < max(passes) <= 2  # a row's own view, and the one with no domain


def test_the_constant_model_converts():
    inputs, labels, _ = toy("table")
    model = Constant().fit(Task(inputs, ROWS, Labels(labels[ROWS]), CLASSES, 0), Workspace()).model
    assert_converts(model, inputs)
