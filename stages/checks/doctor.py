"""`adame doctor`: whether this machine can run a project, and the fix for what it cannot."""

import multiprocessing
import os
import re
import shutil
from multiprocessing.pool import ThreadPool
from tempfile import TemporaryFile
from typing import Annotated

import torch
import typer
from rich.filesize import decimal

from adame.data.sources.locations import data_home
from adame.errors import AdameError
from adame.experiment.project.layout import Project
from adame.experiment.tracking.failures import redact
from adame.experiment.tracking.store import Store
from adame.learners.neural.device import check_gpu, listed_gpus, pick_compute, pick_device

from ..running.terminal import say

_LEAST_DISK = 10**9


def doctor(
    timeout: Annotated[float, typer.Option(min=0.1, max=3600, help="Seconds per check.")] = 60,
) -> None:
    """Check the driver, device, precision, disk, store and remote, and name each fix."""
    checks = {
        _driver: "Install the NVIDIA driver and reboot, or set CUDA_VISIBLE_DEVICES=-1.",
        _device: "Reboot, or set CUDA_VISIBLE_DEVICES=-1 to train on the CPU.",
        _precision: "Set ADAME_PRECISION=fp32, and unset ADAME_COMPILE.",
        _disk: "Free some space, or move the project, ADAME_CACHE or ADAME_DATA_HOME.",
        _store: "Check MLFLOW_TRACKING_URI, and that the server is up.",
        _remote: "Check `dvc remote list`, the credentials, and that the server is up.",
    }
    failed = False
    for check, fix in checks.items():
        name = f"{check.__name__[1:]:<10}"
        try:  # on a daemon thread, since a dead server, mount or driver may never answer
            with ThreadPool(1) as thread:
                found = thread.apply_async(check, [Project.here()]).get(timeout)
            say(f"ok      {name} {redact(found)}")
        except Exception as error:
            failed, late = True, isinstance(error, multiprocessing.TimeoutError)
            why = f"no answer in {timeout:g} seconds" if late else " ".join(str(error).split())
            rest = "" if isinstance(error, AdameError) else f". {fix}"  # ours name their own
            say(f"FAILED  {name} {redact(why)}{rest}", "red")
    raise typer.Exit(int(failed))


def _driver(project: Project) -> str:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return "no NVIDIA GPU is visible"
    if not (gpus := listed_gpus()):
        raise OSError("nvidia-smi is installed, and finds no GPU")
    check_gpu("auto")
    return f"{gpus[0]}, with torch {torch.__version__}"


def _device(project: Project) -> str:
    if (device := pick_device("auto")).type == "cpu":
        return f"the CPU, on {torch.get_num_threads()} threads"
    free, name = torch.cuda.mem_get_info(device)[0], torch.cuda.get_device_name(device)
    return f"{torch.cuda.device_count()} x {name}; the first has {decimal(free)} free"


def _precision(project: Project) -> str:
    """Takes a convolution both ways as training would, and compares it with the CPU's fp32."""
    layer, images = torch.nn.Conv2d(160, 160, 3), torch.randn(2, 160, 4, 4)
    compute, expected = pick_compute(layer, pick_device("auto")), layer(images)
    with compute.forward():
        found = compute.compiled(layer.to(compute.device))(images.to(compute.device))
    found.sum().backward()
    if not torch.allclose(found.float().cpu(), expected, atol=0.05):
        raise ArithmeticError(f"a convolution in {compute.precision} gives wrong numbers")
    return compute.precision + ", compiled" * compute.compiles


def _disk(project: Project) -> str:
    lines = []
    for folder in (project.root, project.cache, data_home()):
        nearest = next(place for place in (folder, *folder.parents) if place.exists())
        TemporaryFile(dir=nearest).close()
        free = shutil.disk_usage(nearest).free
        lines.append(f"{decimal(free)} free for {folder}")
        if free < _LEAST_DISK:
            raise OSError(f"only {lines[-1]}")
    return "; ".join(lines)


def _store(project: Project) -> str:
    store = Store(project)
    if store.database and not store.database.exists():
        return f"none yet; a project's first run creates {store.database.name}"
    with store.requesting():
        store.client.search_experiments(max_results=1)
    return store.name


def _remote(project: Project) -> str:
    from dvc.repo import Repo

    if not (project.repository / ".dvc").is_dir():
        return "none, as this folder is no project"
    with Repo(str(project.root), uninitialized=True) as repo:
        if not (name := repo.config["core"].get("remote")):
            return "none is set, so outputs stay on this machine"
        try:
            remote = repo.cloud.get_remote()
            places = remote.path, *remote.fs.parents(remote.path)  # a push creates folders
            if not any(remote.fs.exists(place) for place in places if place):
                raise FileNotFoundError("nothing answers at its address")
        except Exception as error:
            said = re.sub(r"\?\S+", "", str(error))
            for value in repo.config["remote"].get(name, {}).values():  # any may be a secret
                said = said.replace(value, "***") if isinstance(value, str) and value else said
            raise OSError(f"{name}: {said or type(error).__name__}") from None
        return f"{name} answers"
