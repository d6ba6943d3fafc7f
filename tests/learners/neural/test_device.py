import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from adame.errors import InputError, TrainingError
from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import parse_params
from adame.experiment.planning.forecast import can_fine_tune
from adame.experiment.project.records import Run
from adame.experiment.stage_run import hardware_tags
from adame.experiment.tracking.training_log import log_job
from adame.jobs.job import run_job
from adame.learners.base import Labels, Task, Workspace
from adame.learners.frozen.learner import Frozen
from adame.learners.neural.device import (
    check_gpu,
    explain_memory,
    full_precision,
    has_fast_bf16,
    pick_compute,
    pick_device,
)
from adame.learners.neural.networks import Cnn
from tests.jobs.made_jobs import image_job
from tests.learners.network_tasks import bars, small_cnn
from tests.learners.toy_tasks import toy

CPU = torch.device("cpu")


@pytest.mark.parametrize("name", ["tpu", "cuda:x", "cuda:99"])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(InputError, match=name):
        pick_device(name)


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch can use the GPU")
@pytest.mark.parametrize("learner", [Cnn().smoke(), Frozen(model="test_resnet").smoke()])
@pytest.mark.parametrize(
    ("said", "code"),
    [("Tesla T4, 470.82", 0), ("Failed to initialize NVML: Driver/library version mismatch", 18)],
)
def test_a_gpu_that_torch_cannot_use_stops_training_unless_hidden(
    learner, said, code, tmp_path, monkeypatch
):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{said}'\nexit {code}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    inputs, labels, _ = toy("image", 6)
    task = Task(inputs, np.arange(6), Labels(labels), 3, seed=0)
    check_gpu.cache_clear()
    with pytest.raises(InputError, match=f"{said}.*CUDA_VISIBLE_DEVICES=-1"):
        learner.fit(task, Workspace())
    with pytest.raises(InputError, match=said):
        can_fine_tune(None, parse_params(find_recipe("images").text))
    assert hardware_tags()["hardware.gpu"] == "none"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    learner.fit(task, Workspace())


def test_a_run_is_tagged_with_the_gpus_that_its_workers_used(tmp_path, monkeypatch):
    run, job = Run("finetune", tags=hardware_tags()), image_job("cnn", 0)
    for gpu in (None, "A100", "H100"):
        monkeypatch.setattr("adame.jobs.job.gpu_in_use", lambda gpu=gpu: gpu)
        log_job(run, job.name, run_job(job, tmp_path / str(gpu), Workspace(device="cpu")))
    assert run.tags["hardware.gpu"].endswith("A100; H100")
    assert "none" not in run.tags["hardware.gpu"]


def test_the_cpu_uses_bf16_only_for_large_networks_without_depthwise_layers(monkeypatch):
    monkeypatch.delenv("ADAME_PRECISION", raising=False)
    large = nn.Linear(1024, 1024)
    assert pick_compute(large, CPU).precision == ("bf16" if has_fast_bf16(CPU) else "fp32")
    assert not pick_compute(large, CPU).channels_last
    assert pick_compute(nn.Conv2d(3, 8, 3), CPU).notes() == {
        "device": "cpu",
        "precision": "fp32",
        "channels_last": "true",
    }
    depthwise = nn.Sequential(large, nn.Conv2d(8, 8, 3, groups=8))
    assert pick_compute(depthwise, CPU).precision == "fp32"


def test_the_environment_overrides_the_precision(monkeypatch):
    monkeypatch.setenv("ADAME_PRECISION", "bf16")
    assert pick_compute(nn.Linear(2, 2), CPU).precision == "bf16"
    monkeypatch.setenv("ADAME_PRECISION", "half")
    with pytest.raises(InputError, match="ADAME_PRECISION"):
        pick_compute(nn.Linear(2, 2), CPU)


def test_a_compiler_that_fails_is_explained(monkeypatch):
    def broken(graph, inputs):
        raise OSError("no C compiler")

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=broken))
    for value, error in (("yes", InputError), ("1", TrainingError)):
        monkeypatch.setenv("ADAME_COMPILE", value)
        with pytest.raises(error, match="ADAME_COMPILE"):
            small_cnn(steps=1).fit(bars(), Workspace(device="cpu"))


def test_only_a_lack_of_memory_is_reported_as_one():
    with pytest.raises(TrainingError, match="Buy more"), explain_memory("Buy more."):
        torch.empty(1 << 58)
    with pytest.raises(RuntimeError, match="size"), explain_memory("Buy more."):
        torch.zeros(2) + torch.zeros(3)


@pytest.mark.parametrize(("kind", "inside"), [("cuda", "ieee"), ("cpu", "tf32")])
def test_threads_that_score_at_once_leave_cudnns_precision_as_it_was(kind, inside):
    convolutions = torch.backends.cudnn.conv

    def score(seconds):
        with full_precision(torch.device(kind)):
            time.sleep(seconds)
            return convolutions.fp32_precision

    with ThreadPoolExecutor(2) as pool:  # the one that starts first also ends first
        assert list(pool.map(score, [0.05, 0.1])) == [inside, inside]
    assert convolutions.fp32_precision == "tf32" and torch.backends.cudnn.allow_tf32
