import os
import shutil
import socket
from contextlib import closing
from types import SimpleNamespace

import pytest
import torch

from adame.learners.neural.device import Compute, check_gpu
from tests.data.loopback import serve
from tests.projects import adame

CHECKS = ["driver", "device", "precision", "disk", "store", "remote"]


@pytest.fixture(autouse=True)
def plain_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setenv("ADAME_DATA_HOME", str(tmp_path / "downloads"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def new(tmp_path):
    adame(tmp_path, "init", "new").ok()
    return tmp_path / "new"


def failures(folder, *options):
    """The line of each check that failed."""
    ran = adame(folder, "doctor", *options)
    lines = {line.split()[1]: line for line in ran.out.splitlines()}
    failed = {name: line for name, line in lines.items() if not line.startswith("ok")}
    assert list(lines) == CHECKS and ran.code == bool(failed)
    assert "hunter2" not in ran.out + ran.err and "Traceback" not in ran.err
    return failed


def set_remote(project, url, more=""):
    config = f"[core]\nremote = team\n['remote \"team\"']\nurl = {url}\n{more}"
    (project / ".dvc" / "config.local").write_text(config)


def test_outside_a_project_it_passes_and_leaves_nothing(tmp_path):
    assert failures(tmp_path) == {}
    assert list(tmp_path.iterdir()) == []


def test_a_projects_store_and_remote_are_reached(project, tmp_path):
    set_remote(project, tmp_path / "not pushed yet")
    said = adame(project, "doctor").ok().out
    assert str(project / "mlflow.db") in said and "team answers" in said


def test_a_damaged_store_is_named_with_its_fix(new):
    (new / "mlflow.db").write_text("no database " * 100)
    assert "adame sync" in failures(new).pop("store")


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch can use the GPU")
@pytest.mark.parametrize(
    ("script", "fix"),
    [("echo 'Tesla T4, 470.82'", "Update the driver"), ("exit 9", "Install the NVIDIA driver")],
)
def test_a_driver_that_torch_cannot_use_fails(tmp_path, monkeypatch, script, fix):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    check_gpu.cache_clear()
    assert fix in failures(tmp_path)["driver"]


def test_every_fault_is_reported_and_not_only_the_first(tmp_path, monkeypatch):
    monkeypatch.setenv("ADAME_PRECISION", "half")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "mlruns")
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10**6))
    failed = failures(tmp_path)
    assert list(failed) == ["precision", "disk", "store"]
    assert "Use auto" in failed["precision"] and "Free some space" in failed["disk"]


def test_wrong_arithmetic_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(Compute, "compiled", lambda self, layer: lambda x: -layer(x))
    assert "ADAME_PRECISION=fp32" in failures(tmp_path)["precision"]


def test_a_cache_that_cannot_be_written_fails(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ADAME_CACHE", str(tmp_path / "file" / "cache"))
    assert "ADAME_CACHE" in failures(tmp_path)["disk"]


def test_servers_that_never_answer_fail_in_time_and_show_no_secret(new, monkeypatch):
    with closing(socket.create_server(("127.0.0.1", 0))) as silent:
        address = f"http://ann:hunter2@127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        set_remote(new, f"{address}/dvc")
        failed = failures(new, "--timeout", "2")
    assert all("no answer in 2 seconds" in failed[name] for name in ("store", "remote"))


def test_servers_that_refuse_show_no_secret(new, monkeypatch):
    with serve({}) as site:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", site.url.replace("//", "//ann:hunter2@"))
        set_remote(
            new, f"{site.url}/dvc?sig=hunter2", "auth = basic\nuser = ann\npassword = hunter2"
        )
        assert list(failures(new)) == ["store", "remote"]
