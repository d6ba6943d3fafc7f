import resource
import signal
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from adame.errors import InputError, TrainingError
from adame.learners.base import Workspace, WorstDomain
from adame.learners.neural.networks import Attention, Augment, Training
from adame.learners.neural.training import checkpoint
from tests.learners.network_tasks import (
    CPU,
    Stop,
    bars,
    reviews,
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
from tests.learners.neural.training.test_checkpoint import *
def progress(done, total):
    if done == 5:
        os.kill(os.getpid(), signal.SIGKILL)
torch.set_num_threads({torch.get_num_threads()})
path = pathlib.Path(sys.argv[1])
CNN.fit(TASK, Workspace(checkpoint=path, device="cpu", progress=progress))
"""
    command = [sys.executable, "-c", script, workspace.checkpoint]
    assert subprocess.run(command, cwd=Path(__file__).parents[4]).returncode == -signal.SIGKILL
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


def test_training_goes_on_while_a_checkpoint_is_written_and_does_not_change_it(
    workspace, monkeypatch
):
    monkeypatch.setenv("ADAME_CHECKPOINT_SECONDS", "1e-9")
    save, released = torch.save, threading.Event()

    def held_back(*arguments):
        assert released.wait(30)
        save(*arguments)

    def progress(done, total):
        if done == 7:
            assert not workspace.checkpoint.exists()
            released.set()
            raise Stop

    monkeypatch.setattr(torch, "save", held_back)
    with pytest.raises(Stop):
        CNN.fit(DRO, replace(workspace, progress=progress))
    fit, first = resume(CNN, DRO, workspace)
    assert first == 1
    assert weights(fit.model) == weights(CNN.fit(DRO, CPU).model)


@pytest.mark.parametrize("steps", [1, 200], ids=["at the last step", "earlier"])
def test_a_write_that_fails_in_the_background_stops_training(workspace, monkeypatch, steps):
    monkeypatch.setenv("ADAME_CHECKPOINT_SECONDS", "1e-9")
    workspace.checkpoint.touch()
    seen, below_a_file = [], workspace.checkpoint / "job.pt"
    workspace = Workspace(None, below_a_file, "cpu", lambda done, total: seen.append(done))
    with pytest.raises(TrainingError, match="Cannot write the checkpoint"):
        small_cnn(steps=steps).fit(TASK, workspace)
    assert seen[-1] < 200


@pytest.mark.parametrize(("cost", "gap"), [(1, 60), (10, 200)])
def test_a_checkpoint_that_is_slow_to_write_is_written_less_often(tmp_path, monkeypatch, cost, gap):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.delenv("ADAME_CHECKPOINT_SECONDS", raising=False)
    monkeypatch.setattr(checkpoint, "time", clock)
    monkeypatch.setattr(torch, "save", lambda *_: setattr(clock, "now", cost))
    with closing(checkpoint.Checkpoint(tmp_path / "job.pt", "task")) as file:
        file.write({})
        file.wait()
        for clock.now, due in ((gap - 1, False), (gap, True)):
            assert file.due() == due
