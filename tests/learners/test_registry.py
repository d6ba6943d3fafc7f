"""What `Learner` and `Model` promise, held against every learner that params.yaml may name."""

import json
import subprocess
import sys
from dataclasses import dataclass, fields, replace
from typing import Any, get_args

import numpy as np
import pytest

from adame.core.losses import cross_entropy, softmax
from adame.errors import InputError
from adame.learners.base import GateLoss, Labels, Task, Teacher, Values, Workspace, WorstDomain
from adame.learners.last_layer import LastLayer
from adame.learners.model_folders import load_model, save_model
from adame.learners.neural.networks import Attention
from adame.learners.registry import AnyLearner
from adame.learners.tabular.forest import Forest
from adame.learners.tabular.mlp import Mlp
from adame.testing import check_learner
from tests.learners.toy_tasks import CLASSES, toy
from tests.methods.contexts import examples_of

LEARNERS = [learner for learner in get_args(AnyLearner) if ".plugins." not in learner.__module__]
CASES = [(learner, kind) for learner in LEARNERS for kind in learner.reads]
ALL, TRAIN, FEW = np.arange(120), np.arange(90), np.arange(0, 90, 3)


@dataclass
class Case:
    learner: Any
    task: Task
    labels: Any
    domains: Any
    workspace: Workspace
    fit: Any = None

    def train(self, start=None, **changes):
        return self.learner.fit(replace(self.task, **changes), self.workspace, start)

    def scores(self, model, rows=ALL):
        return model.scores(self.task.inputs, rows, self.workspace)


def quick(learner):
    smoke = learner().smoke()
    if learner is Mlp:  # Its patience is a share of its steps, and a smoke run's is too short.
        return replace(smoke, steps=Mlp.steps)
    if learner is not Attention:
        return smoke
    # Its word vectors start at random, and a smoke run's few steps teach them nothing.
    longer = {"steps": 20, "batch_size": 16}
    return replace(
        smoke, train=replace(smoke.train, **longer), adapt=replace(smoke.adapt, **longer)
    )


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0].kind}-{case[1]}")
def case(request):
    learner, kind = request.param
    inputs, labels, domains = toy(kind)
    task = Task(inputs, TRAIN, Labels(labels[TRAIN]), CLASSES, seed=0)
    case = Case(quick(learner), task, labels, domains, Workspace(device="cpu"))
    case.fit = case.train()
    return case


def test_kinds_are_distinct_and_every_setting_is_documented():
    assert len({learner.kind for learner in LEARNERS}) == len(LEARNERS)
    assert all(field.metadata["description"] for learner in LEARNERS for field in fields(learner))


def test_the_registry_imports_nothing_heavy():
    heavy = ["scipy", "pandas", "pyarrow", "PIL", "sklearn", "torch", "lightgbm"]
    code = f"import sys, adame.learners.registry; print([m for m in {heavy} if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_it_passes_the_checks_for_all_learners(case):
    check_learner(case.learner, examples_of(case.task.inputs, case.labels, case.domains))


def test_training_reports_its_cost(case):
    assert 0 < case.fit.capacity < np.inf and 0 < case.fit.flops < np.inf
    assert 0 < len(case.fit.losses) <= 200


def test_a_saved_and_bundled_model_holds_no_pickle(case, tmp_path):
    save_model(case.fit.model, tmp_path / "model")
    case.fit.model.bundle(tmp_path / "assets")
    suffixes = {path.suffix for path in tmp_path.rglob("*") if path.is_file()}
    assert suffixes <= {".json", ".safetensors", ".txt"}


def test_each_damaged_or_missing_file_is_an_input_error(case, tmp_path):
    save_model(case.fit.model, tmp_path)
    for path in [path for path in tmp_path.rglob("*") if path.is_file()]:
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2])
        with pytest.raises(InputError, match=path.name):
            load_model(tmp_path)
        path.unlink()
        with pytest.raises(InputError, match=path.name):
            load_model(tmp_path)
        path.write_bytes(content)


@pytest.mark.parametrize("change", [{"format": 2}, {"model": "os.system"}])
def test_a_newer_folder_asks_for_an_upgrade(case, tmp_path, change):
    save_model(case.fit.model, tmp_path)
    manifest = tmp_path / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match="Upgrade"):
        load_model(tmp_path)


def test_adapting_moves_a_copy_towards_the_new_labels_and_further_with_effort(case):
    before, shifted = case.scores(case.fit.model), (case.labels[FEW] + 1) % CLASSES
    fits = [
        case.train(case.fit.model, rows=FEW, objective=Labels(shifted), effort=effort)
        for effort in (1.0, 4.0)
    ]
    losses = [
        cross_entropy(case.scores(f.model, FEW), shifted)[0].mean() for f in [case.fit, *fits]
    ]
    assert losses[0] > losses[1] > losses[2]
    assert fits[0].capacity < fits[1].capacity
    np.testing.assert_array_equal(case.scores(case.fit.model), before)


def test_weights_favour_their_rows(case):
    weights = np.where(case.labels[TRAIN] == 1, 50.0, 1.0)
    weighted = case.train(weights=weights / weights.mean()).model
    shares = [softmax(case.scores(model))[:, 1].mean() for model in (case.fit.model, weighted)]
    assert shares[1] > shares[0]


@pytest.mark.parametrize("absolute", [False, True], ids=["squared", "absolute"])
def test_values_are_learnt_adapted_to_and_refitted(case, absolute):
    values = case.labels - 1.0

    def gap(model, wanted):
        return np.abs(case.scores(model)[:, 0] - wanted).mean()

    task = replace(case.task, objective=Values(values[TRAIN], absolute), outputs=1)
    effort = 4.0 if isinstance(case.learner, Attention) else 1.0
    model = case.learner.fit(replace(task, effort=effort), case.workspace).model
    assert gap(model, values) < np.abs(values).mean(), "A constant does as well."
    shifted = Values(values[FEW] + 1, absolute)
    adapted = case.train(model, rows=FEW, objective=shifted, outputs=1).model
    assert gap(adapted, values + 1) < gap(model, values + 1)
    assert gap(LastLayer().fit(task, case.workspace, model).model, values) < 0.4


def test_a_teacher_is_followed(case):
    wanted = np.tile([0.05, 0.15, 0.8], (len(TRAIN), 1))
    scores = case.scores(case.train(objective=Teacher(wanted)).model)
    assert scores.mean(axis=0).argmax() == 2


def test_group_dro_favours_a_small_domain(case):
    rows = np.concatenate(
        [np.flatnonzero(case.labels != 2)[:60], np.flatnonzero(case.labels == 2)[:3]]
    )
    labels = case.labels[rows]
    objectives = Labels(labels), WorstDomain(labels, (labels == 2).astype(int), 0.01)
    plain, robust = (case.scores(case.train(rows=rows, objective=o).model) for o in objectives)
    assert softmax(robust)[:, 2].mean() > softmax(plain)[:, 2].mean()


def test_a_gate_moves_to_the_expert_that_is_right(case):
    labels = case.labels[TRAIN]
    right = 4 * np.eye(CLASSES)[labels]
    objective = GateLoss(np.zeros((len(TRAIN), 2)), np.stack([-right, right], 1), labels, 0.8, 2.0)
    q = case.train(objective=Labels(case.domains[TRAIN]), outputs=2).model
    if isinstance(case.learner, Forest):
        with pytest.raises(InputError, match="linear or trees"):
            case.train(q, objective=objective, outputs=2)
        return
    gate = case.train(q, objective=objective, outputs=2).model
    assert softmax(case.scores(gate))[:, 1].mean() > softmax(case.scores(q))[:, 1].mean()


def test_inputs_of_another_kind_are_an_input_error(case):
    other = toy("text" if case.task.inputs.kind == "table" else "table")[0]
    with pytest.raises(InputError):
        case.fit.model.scores(other, FEW, Workspace())


def test_its_last_layer_can_be_refitted_into_a_model_that_stands_alone(case, tmp_path):
    refit = LastLayer().fit(case.task, case.workspace, case.fit.model).model
    scores = case.scores(refit)
    assert (scores.argmax(axis=1) == case.labels).mean() > 0.7
    save_model(refit, tmp_path / "model")
    refit.bundle(tmp_path / "assets")
    loaded = load_model(tmp_path / "model", tmp_path / "assets")
    np.testing.assert_array_equal(case.scores(loaded), scores)
