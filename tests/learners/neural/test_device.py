import pytest
import torch
from torch import nn

from adame.errors import InputError, TrainingError
from adame.learners.neural.device import (
    explain_memory,
    has_fast_bf16,
    pick_compute,
    pick_device,
)

CPU = torch.device("cpu")


@pytest.mark.parametrize("name", ["tpu", "cuda:x", "cuda:99"])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(InputError, match=name):
        pick_device(name)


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
