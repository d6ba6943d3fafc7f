import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from adame.errors import InputError
from adame.learners.base import Labels, Task, Workspace
from adame.learners.frozen import model as frozen_model
from adame.learners.frozen.learner import Frozen
from adame.learners.kernels.kernel import Kernel
from adame.learners.model_folders import load_model, save_model
from tests.learners.toy_tasks import CLASSES, as_texts, take, toy

TINY = Frozen().smoke()


def toy_task(kind, count=120):
    inputs, labels, _ = toy(kind, count)
    return Task(inputs, np.arange(count), Labels(labels), CLASSES, 0)


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, text=True, env=os.environ | environment).strip()


def test_another_head_on_cached_features_needs_no_torch(tmp_path):
    TINY.fit(toy_task("image"), Workspace(tmp_path))
    code = f"""
import sys, pathlib
from tests.learners.frozen.test_learner import *
task, workspace = toy_task("image"), Workspace(pathlib.Path({str(tmp_path)!r}))
replace(TINY, head="rbf").fit(task, workspace).model.scores(task.inputs, task.rows, workspace)
print("torch" in sys.modules)
"""
    assert run_python(code) == "False"


def test_only_lost_shards_are_computed_again(tmp_path):
    task = toy_task("text", 2 * frozen_model.SHARD_ROWS + 5)
    first = TINY.fit(task, Workspace(tmp_path)).model
    shards = sorted(tmp_path.rglob("*.npy"))
    shards[1].unlink()
    shards[2].write_bytes(shards[2].read_bytes()[:200])
    seen = []
    second = TINY.fit(task, Workspace(tmp_path, progress=lambda *step: seen.append(step))).model
    assert [step for step in seen if step != (0, 0)] == [(2, 3), (3, 3), (1, 1)]
    np.testing.assert_array_equal(first.head.weight, second.head.weight)


def test_jobs_that_start_together_get_the_features_of_a_job_alone(tmp_path):
    task = toy_task("text", frozen_model.SHARD_ROWS + 5)
    alone = TINY.fit(task, Workspace()).model
    with ThreadPoolExecutor(3) as pool:
        for fit in pool.map(lambda _: TINY.fit(task, Workspace(tmp_path)), range(3)):
            np.testing.assert_array_equal(fit.model.head.weight, alone.head.weight)


def test_with_no_cache_the_memo_holds_one_encoder_apart_from_the_features():
    workspace = Workspace()
    for head in ("linear", "rbf"):
        replace(TINY, head=head).fit(toy_task("text"), workspace)
    assert sum(hasattr(value, "network") for value in workspace.memo.values()) == 1
    rest = [v for key, v in workspace.memo.items() if not key.startswith(("encoder:", "rows"))]
    assert [value.shape[0] for value in rest] == [120]


def test_nystroem_features_give_the_gaussian_kernel_with_the_landmarks():
    points = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float16).astype(float)
    mapped = Kernel(points[:20].astype(np.float16), 0.7).transform(points)
    products = mapped @ mapped[:20].T
    exact = np.exp(-0.7 * ((points[:, None] - points[:20]) ** 2).sum(axis=2))
    np.testing.assert_allclose(products / products[0, 0], exact, atol=0.01)


def test_the_seed_draws_the_landmarks_and_they_are_saved(tmp_path):
    task, workspace, rbf = toy_task("image"), Workspace(), replace(TINY, head="rbf")
    models = [rbf.fit(replace(task, seed=seed), workspace).model for seed in (0, 1)]
    save_model(models[0], tmp_path)
    first, second, loaded = (
        model.scores(task.inputs, task.rows, workspace) for model in [*models, load_model(tmp_path)]
    )
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(first, loaded)


@pytest.mark.parametrize("model", ["test_resnet", "timm/test_vit"])
def test_timm_models_give_more_features_with_more_layers_and_can_be_bundled(model, tmp_path):
    task, learner = toy_task("image"), replace(TINY, model=model)
    single, double = (replace(learner, layers=n).fit(task, Workspace()).model for n in (1, 2))
    assert len(double.head.weight) > len(single.head.weight)
    save_model(double, tmp_path / "model")
    double.bundle(tmp_path / "assets")
    loaded = load_model(tmp_path / "model", tmp_path / "assets")
    scores = [each.scores(task.inputs, task.rows, Workspace()) for each in (double, loaded)]
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("model", ["resnet81", "resnet18.no_such_tag"])
def test_an_unknown_model_is_refused_before_training(model):
    with pytest.raises(InputError, match="Unknown model"):
        Frozen(model=model).check()


@pytest.fixture
def local_encoder(tmp_path):
    TINY.fit(toy_task("text"), Workspace()).model.bundle(tmp_path / "source")
    return next((tmp_path / "source").iterdir())


def test_a_folder_serves_as_the_encoder_until_it_changes(local_encoder, tmp_path):
    task, learner = toy_task("text"), Frozen(model=str(local_encoder))
    model = learner.fit(task, Workspace()).model
    with pytest.raises(InputError, match="does not read images"):
        learner.fit(toy_task("image"), Workspace())
    (local_encoder / "config.json").write_text((local_encoder / "config.json").read_text() + " ")
    with pytest.raises(InputError, match="changed since training"):
        model.scores(task.inputs, task.rows, Workspace())
    (local_encoder / "model.safetensors").rename(local_encoder / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        learner.check()


def test_cached_features_follow_the_weights(local_encoder, tmp_path):
    task, learner = toy_task("text"), Frozen(model=str(local_encoder))
    before = learner.fit(task, Workspace(tmp_path / "cache")).model.featuriser.centre
    weights = safetensors.numpy.load_file(local_encoder / "model.safetensors")
    doubled = {name: 2 * array for name, array in weights.items()}
    safetensors.numpy.save_file(doubled, local_encoder / "model.safetensors", {"format": "pt"})
    after = learner.fit(task, Workspace(tmp_path / "cache")).model.featuriser.centre
    assert not np.allclose(before, after)


def test_a_bundle_outlives_its_source_and_reports_its_own_damage(local_encoder, tmp_path):
    task, assets = toy_task("text"), tmp_path / "assets"
    model = Frozen(model=str(local_encoder)).fit(task, Workspace()).model
    expected = model.scores(task.inputs, task.rows, Workspace())
    save_model(model, tmp_path / "model")
    model.bundle(assets)
    shutil.rmtree(local_encoder)
    loaded = load_model(tmp_path / "model", assets)
    np.testing.assert_array_equal(loaded.scores(task.inputs, task.rows, Workspace()), expected)
    next(assets.rglob("model.safetensors")).write_bytes(b"cut")
    with pytest.raises(InputError, match="Cannot load the encoder"):
        loaded.scores(task.inputs, task.rows, Workspace())
    shutil.rmtree(assets)
    with pytest.raises(InputError, match="is missing"):
        load_model(tmp_path / "model", assets)


def test_empty_and_huge_texts_are_scored():
    model = TINY.fit(toy_task("text"), Workspace()).model
    assert np.isfinite(model.scores(as_texts(["", "ab " * 10**5]), np.arange(2), Workspace())).all()


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("image", "facebook/dinov2-small"),
        ("image", "resnet18.a1_in1k"),
        ("text", "intfloat/e5-small-v2"),
    ],
)
def test_a_published_encoder_scores_a_lone_row_from_its_bundle_as_in_training(kind, name, tmp_path):
    learner, task, workspace = Frozen(model=name, size=56), toy_task(kind, 24), Workspace()
    try:
        learner.check()
    except InputError:
        pytest.skip(f"{name} cannot be downloaded")
    fit = learner.fit(task, workspace)
    assert len(fit.notes["revision"]) == 40
    save_model(fit.model, tmp_path / "model")
    fit.model.bundle(tmp_path / "assets")
    loaded = load_model(tmp_path / "model", tmp_path / "assets")
    alone = loaded.scores(take(task.inputs, [17]), np.arange(1), Workspace())
    np.testing.assert_array_equal(alone, fit.model.scores(task.inputs, task.rows, workspace)[[17]])
