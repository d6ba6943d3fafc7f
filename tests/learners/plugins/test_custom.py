from dataclasses import replace

import numpy as np
import pytest

from adame.errors import AdameError, InputError
from adame.jobs.job import run_job
from adame.learners.base import Labels, Task, Values, Workspace
from adame.learners.last_layer import LastLayer
from adame.learners.model_folders import load_model, save_model
from adame.learners.neural.networks import Training
from adame.learners.plugins.custom import Custom
from adame.learners.plugins.module import Torch
from adame.learners.plugins.scikit import Sklearn
from adame.methods.gating import distill
from adame.testing import check_learner
from tests.jobs.made_jobs import model_bytes, table_job
from tests.learners.network_tasks import Stop, stop_at
from tests.learners.toy_tasks import toy
from tests.methods.contexts import context_of, examples_of

OWN = "tests.learners.outside.own"
SHORT = Training(steps=15, learning_rate=0.03)


def network(name, **keys):
    return Torch(model=f"{OWN}:{name}", size=8, train=SHORT, adapt=SHORT, **keys)


@pytest.mark.parametrize(
    ("learner", "kind"),
    [
        (f"{OWN}:Doses", "table"),
        (network("convolutions"), "image"),
        (network("dense"), "table"),
        *((Sklearn(), kind) for kind in Sklearn.reads),
    ],
)
def test_it_passes_the_checks_for_all_learners(learner, kind):
    check_learner(learner, examples_of(*toy(kind)))


@pytest.mark.parametrize(
    ("learner", "kind"),
    [
        (network("convolutions"), "image"),
        *((Sklearn(estimator="sklearn.linear_model:Ridge"), kind) for kind in ("image", "text")),
    ],
)
def test_it_learns_values_and_adapts_to_them(learner, kind):
    inputs, labels, _ = toy(kind)
    rows, model = np.arange(len(labels)), None
    for values in (labels - 1.0, labels + 0.0):
        task = Task(inputs, rows, Values(values, False), 1, seed=0, effort=3.0)
        model = learner.fit(task, Workspace(), model).model
        assert np.abs(model.scores(inputs, rows, Workspace())[:, 0] - values).mean() < 0.3
    with pytest.raises(InputError, match="name a regressor"):
        Sklearn().fit(task, Workspace())


@pytest.mark.parametrize(
    ("fault", "message"), [("peeks", "not in task.rows"), ("changes its start", "started from")]
)
def test_the_checks_find_a_fault(fault, message):
    with pytest.raises(AssertionError, match=message):
        check_learner(f"{OWN}:Doses", examples_of(*toy("table")), fault=fault)


@pytest.mark.parametrize(
    ("learner", "error", "message"),
    [
        (Custom("absent:Doses", {}), InputError, r"Put absent\.py in the project's folder"),
        (Custom(f"{OWN}:Dose", {}), InputError, "no attribute 'Dose'"),
        (Custom(f"{OWN}:Doses", {"depth": 1}), InputError, "does not take the params.*depth"),
        (Custom(f"{OWN}:Doses", {"fault": "shape"}), InputError, r"gave the shape \(120, 2\)"),
        (Custom(f"{OWN}:Doses", {"fault": "raises"}), AdameError, r"own\.py:\d+\. KeyError"),
        (Custom("sklearn.svm:SVC", {}), InputError, "kind: sklearn"),
        (network("dense", params={"extra": 1}), InputError, r"logits of the shape \(2, 3\)"),
    ],
)
def test_a_fault_is_one_message_that_says_where(learner, error, message, tmp_path):
    with pytest.raises(error, match=message):
        run_job(replace(table_job(), learner=learner), tmp_path, Workspace())


def test_a_stopped_module_resumes_to_the_same_model(tmp_path, monkeypatch):
    monkeypatch.setenv("ADAME_CHECKPOINT_SECONDS", "0")
    job, steps = replace(table_job(), learner=network("dense")), []
    with pytest.raises(AdameError) as stopped:
        run_job(job, tmp_path / "a", Workspace(progress=stop_at(5)))
    assert isinstance(stopped.value.__cause__, Stop)
    resumed = run_job(job, tmp_path / "a", Workspace(progress=lambda done, _: steps.append(done)))
    assert steps[0] == 5
    assert model_bytes(resumed) == model_bytes(run_job(job, tmp_path / "b", Workspace()))


@pytest.mark.parametrize(
    ("learner", "distils"),
    [(Sklearn(), False), (Custom(f"{OWN}:Doses", {}), False), (network("dense"), True)],
)
def test_q_is_the_gate_if_its_learner_follows_no_gradient(learner, distils, tmp_path):
    context = context_of(examples_of(*toy("table")), tmp_path, q_learner=learner)
    found = distill(context.trainer, context.pool, context.q, learner, context.params.distill)
    assert np.array_equal(found.q_losses, found.gate_losses) != distils


@pytest.mark.parametrize(
    ("name", "kind", "width"), [("dense", "table", 8), ("convolutions", "image", 36)]
)
def test_a_new_last_layer_reads_what_the_modules_own_last_layer_reads(name, kind, width, tmp_path):
    inputs, labels, _ = toy(kind)
    rows, workspace = np.arange(len(labels)), Workspace(device="cpu")
    task = Task(inputs, rows, Labels(labels), int(labels.max()) + 1, seed=0)
    start = network(name).fit(task, workspace).model
    before = start.scores(inputs, rows, workspace)
    save_model(LastLayer().fit(task, workspace, start).model, tmp_path / "dfr")

    features = load_model(tmp_path / "dfr").featuriser.base.features(inputs, rows, workspace)
    assert features.shape == (len(rows), width)
    last = start.network.body.module[-1]
    logits = features @ last.weight.numpy().T + last.bias.numpy()
    np.testing.assert_allclose(logits, start.features(inputs, rows, workspace), atol=1e-4)
    np.testing.assert_array_equal(start.scores(inputs, rows, workspace), before)
