import resource
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from adame.errors import InputError, TrainingError
from adame.learners.base import Workspace, WorstDomain
from adame.learners.neural.networks import Attention, Augment, Training
from tests.learners.network_tasks import (
    CPU,
    Stop,
    bars,
    reviews,
    scores,
    small_cnn,
    stop_at,
    weights,
)

EVERYTHING = Augment(1.0, 0.2, 0.2, 0.2, True, True, True, 0.1, 0.1, 10.0, 0.5)
STEPS = {"head_steps": 3, "steps": 5, "micro_batch_size": 8, "stochastic_depth": 0.3}
CNN = replace(small_cnn(**STEPS), augment=EVERYTHING)
TASK = bars()
DRO = replace(TASK, objective=WorstDomain(TASK.objective.labels, np.arange(48) % 3, 0.5))


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("ADAME_CHECKPOINT_SECONDS", "0")
    return Workspace(checkpoint=tmp_path / "job.pt", device="cpu")


def interrupt(learner, task, workspace, step):
    with pytest.raises(Stop):
        learner.fit(task, replace(workspace, progress=stop_at(step)))


def resume(learner, task, workspace):
    """The fit, and the step that it started from."""
    seen = []
    fit = learner.fit(task, replace(workspace, progress=lambda done, total: seen.append(done)))
    return fit, seen[0]


@pytest.mark.parametrize(
    ("learner", "task"),
    [
        (CNN, DRO),
        (small_cnn(**STEPS, optimiser="sgd", clip_norm=0.5), TASK),
        (Attention(train=Training(**STEPS)), reviews()),
    ],
    ids=["augmented-dro", "sgd", "attention"],
)
def test_a_run_stopped_at_any_step_resumes_to_the_same_bits(learner, task, workspace):
    whole = learner.fit(task, CPU)
    for step in range(9):
        workspace.checkpoint.unlink(missing_ok=True)
        interrupt(learner, task, workspace, step)
        fit, first = resume(learner, task, workspace)
        assert first == step
        assert weights(fit.model) == weights(whole.model)
        assert replace(fit, model=None) == replace(whole, model=None)


def test_a_killed_process_is_resumed_by_another(workspace):
    script = f"""
import os, pathlib
from tests.learners.neural.test_checkpoint import *
def progress(done, total):
    if done == 5:
        os.kill(os.getpid(), signal.SIGKILL)
torch.set_num_threads({torch.get_num_threads()})
path = pathlib.Path(sys.argv[1])
CNN.fit(TASK, Workspace(checkpoint=path, device="cpu", progress=progress))
"""
    command = [sys.executable, "-c", script, workspace.checkpoint]
    assert subprocess.run(command, cwd=Path(__file__).parents[3]).returncode == -signal.SIGKILL
    half_written = workspace.checkpoint.with_name(".partial-0123abcd-job.pt")
    half_written.write_bytes(b"half")
    fit, first = resume(CNN, TASK, workspace)
    assert first == 5
    assert weights(fit.model) == weights(CNN.fit(TASK, CPU).model)
    assert not half_written.exists()


def test_a_damaged_checkpoint_or_another_tasks_is_not_resumed_from(workspace, caplog):
    interrupt(CNN, TASK, workspace, 5)
    assert resume(CNN, replace(TASK, seed=1), workspace)[1] == 0
    interrupt(CNN, TASK, workspace, 5)
    workspace.checkpoint.write_bytes(workspace.checkpoint.read_bytes()[:2000])
    assert resume(CNN, TASK, workspace)[1] == 0
    assert "damaged" in caplog.text


def test_a_full_disk_is_explained_and_spares_the_last_checkpoint(workspace):
    interrupt(CNN, TASK, workspace, 5)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(TrainingError, match="disk space"):
            CNN.fit(TASK, workspace)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(workspace.checkpoint.parent.iterdir()) == [workspace.checkpoint]
    assert resume(CNN, TASK, workspace)[1] == 5


def test_the_interval_comes_from_the_environment(workspace, monkeypatch):
    monkeypatch.setenv("ADAME_CHECKPOINT_SECONDS", "inf")
    CNN.fit(TASK, workspace)
    assert not workspace.checkpoint.exists()
    monkeypatch.setenv("ADAME_CHECKPOINT_SECONDS", "soon")
    with pytest.raises(InputError, match="ADAME_CHECKPOINT_SECONDS"):
        CNN.fit(TASK, workspace)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("precision", ["auto", "fp16", "fp32"])
def test_a_gpu_trains_resumes_and_scores_like_the_cpu(workspace, monkeypatch, precision):
    monkeypatch.setenv("ADAME_PRECISION", precision)
    workspace = replace(workspace, device="auto")
    learner = replace(small_cnn(head_steps=3, steps=60), augment=Augment(1.0, 0.2, shift=0.1))
    interrupt(learner, DRO, workspace, 20)
    fit, first = resume(learner, DRO, workspace)
    assert first == 20 and fit.notes["device"].startswith("cuda")
    on_gpu = scores(fit.model, TASK, workspace)
    assert (on_gpu.argmax(1) == TASK.objective.labels).mean() > 0.9
    np.testing.assert_allclose(on_gpu, scores(fit.model, TASK), atol=1e-3)
