"""benchmarks/gpu_check.py passes on the CPU, and each of its judgements can fail."""

import json
import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import parse_params
from adame.learners.neural.image_networks import CnnBody
from adame.learners.neural.networks import NetworkLearner
from adame.learners.neural.training import loop, losses
from adame.learners.registry import AnyLearner
from benchmarks import gpu_check
from benchmarks.gpu import parts
from benchmarks.gpu.cases import cases
from tests.projects import shell

ROOT = Path(__file__).parents[1]
BARE_MACHINE = """
import runpy, sys
absent = "mlflow dvc pydantic wilds lightgbm pandas pyarrow sklearn typer transformers"
sys.modules.update(dict.fromkeys(absent.split()))

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("NETWORK", arguments, file=sys.stderr)
        raise OSError("no network in this test")

sys.addaudithook(refuse)
runpy.run_path("benchmarks/gpu_check.py", run_name="__main__")
"""


def test_it_passes_shrunk_with_only_torch_timm_and_the_library(tmp_path):
    options = "--device", "cpu", "--out", tmp_path / "found.json"
    ran = shell(ROOT, sys.executable, "-c", BARE_MACHINE, *options).ok()
    found = json.loads((tmp_path / "found.json").read_text())
    assert found == json.loads(ran.out) and found["failed"] == [] and "NETWORK" not in ran.err
    assert list(found["parts"]) == list(gpu_check.SECONDS["cpu"])
    for part in ("learners", "placement"):
        passed = {name for name, item in found["parts"][part].items() if item.get("ok")}
        assert passed == {name for name, case in cases(1).items() if case.needs == "timm"}
    assert found["parts"]["placement"]["gate"]["device"] == "cuda:0"


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n, case in cases(1).items() if case.needs != "timm"])
def test_the_learners_that_need_transformers_pass_too(name):
    assert parts.placement("cpu")[name]()["ok"] and parts.learners("cpu")[name]()["ok"]


@pytest.mark.slow
def test_a_compiled_network_resumes_to_the_same_scores(monkeypatch):
    monkeypatch.setenv("ADAME_COMPILE", "1")
    assert parts.resuming("cpu")["group-dro"]()["score_gap"] == 0


def test_it_covers_every_network_and_the_real_nfnet_within_8_minutes():
    networks = {kind for kind in AnyLearner.__args__ if issubclass(kind, NetworkLearner)}
    assert networks <= {type(case.learner) for case in cases(1).values()}
    real = parse_params(find_recipe("paper-fmow").text).finetune.families["nfnet"]
    assert (
        replace(real, pretrained=False, train=parts.FMOW.train, adapt=parts.FMOW.adapt)
        == parts.FMOW
    )
    assert real.train.batch_size == parts.FMOW.train.batch_size
    assert sum(gpu_check.SECONDS["cuda"].values()) <= 470


@pytest.mark.parametrize("fault", ["labels", "constant", "numpy"])
def test_fake_cuda_catches_a_tensor_on_the_wrong_device(monkeypatch, fault):
    forward = CnnBody.forward
    planted = {
        "labels": (losses, "to_device", lambda array, device: torch.from_numpy(array)),
        "constant": (CnnBody, "forward", lambda self, x: forward(self, x - torch.zeros(3, 1, 1))),
        "numpy": (loop._TrainingRun, "_check", lambda self, first: self.losses.numpy()),
    }
    monkeypatch.setattr(*planted[fault])
    case = cases(1)["gate"]
    with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
        parts.on_fake_cuda(case)


def test_a_device_that_learns_nothing_fails(monkeypatch):
    rate = loop.learning_rate

    def stuck_but_in_fp32(*arguments):
        return rate(*arguments) * (os.environ["ADAME_PRECISION"] == "fp32")

    monkeypatch.setattr(loop, "learning_rate", stuck_but_in_fp32)
    assert not parts.against_the_cpu(cases(20)["student"], "cpu")["ok"]


def test_a_resume_that_loses_the_optimiser_fails(monkeypatch):
    monkeypatch.setattr(torch.optim.Optimizer, "load_state_dict", lambda self, state: None)
    assert not parts.resuming("cpu")["group-dro"]()["ok"]


def test_a_part_that_raises_dies_or_hangs_loses_no_other(tmp_path):
    def raises(device):
        return {"bad": lambda: 1 / 0, "good": dict}

    def dies(device):
        return {"good": dict, "bad": lambda: os.kill(os.getpid(), signal.SIGKILL)}

    def hangs(device):
        return {"bad": lambda: time.sleep(600)}

    def last(device):
        return {"good": lambda: {"saved": list(json.loads(out.read_text())["parts"])}}

    out = tmp_path / "found.json"
    # Time that a part leaves over goes to the next, so the third must give it back.
    chosen = [(raises, 60), (dies, 60), (hangs, -120), (last, 120)]
    assert not gpu_check.run(chosen, "cpu", out, time.monotonic())
    found = json.loads(out.read_text())
    assert found["failed"] == ["raises: bad", "dies: the rest", "hangs: the rest"]
    assert "good" in found["parts"]["raises"] and "good" in found["parts"]["dies"]
    assert found["parts"]["last"]["good"]["saved"] == ["raises", "dies", "hangs"]
