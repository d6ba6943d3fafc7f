import os

import numpy as np
import pytest
import torch
from torch import nn

from adame.errors import InputError, TrainingError
from adame.experiment.project.provenance import hardware_tags
from adame.learners.base import Labels, Task, Workspace
from adame.learners.frozen.learner import Frozen
from adame.learners.neural.device import (
    check_gpu,
    explain_memory,
    has_fast_bf16,
    pick_compute,
    pick_device,
)
from adame.learners.neural.networks import Cnn
from tests.learners.toy_tasks import toy

CPU = torch.device("cpu")


@pytest.mark.parametrize("name", ["tpu", "cuda:x", "cuda:99"])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(InputError, match=name):
        pick_device(name)


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch can use the GPU")
@pytest.mark.parametrize("learner", [Cnn().smoke(), Frozen(model="test_resnet").smoke()])
def test_a_gpu_that_torch_cannot_use_stops_training_unless_hidden(learner, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla T4, 470.82'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    inputs, labels, _ = toy("image", 6)
    task = Task(inputs, np.arange(6), Labels(labels), 3, seed=0)
    check_gpu.cache_clear()
    with pytest.raises(InputError, match=r"Tesla T4, 470\.82.*CUDA_VISIBLE_DEVICES=-1"):
        learner.fit(task, Workspace())
    assert "T4" in hardware_tags()["hardware.gpu"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    learner.fit(task, Workspace())
    assert hardware_tags()["hardware.gpu"] == "none"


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


def test_only_a_lack_of_memory_is_reported_as_one():
    with pytest.raises(TrainingError, match="Buy more"), explain_memory("Buy more."):
        torch.empty(1 << 58)
    with pytest.raises(RuntimeError, match="size"), explain_memory("Buy more."):
        torch.zeros(2) + torch.zeros(3)
