"""Each part gives its checks by name. A check returns figures, and `ok` if it judges them.

On the device `cpu` they are shrunk, so that a machine with no GPU can test the check itself.

`machine` checks the driver, augmentation and that jobs reach the GPUs. `learners` checks that each
network scores and learns alike on the GPU and the CPU, and `resuming` that a stopped run ends like
a whole one. `nfnet` times a step of `paper-fmow`, and finds the `micro_batch_size` that fits.
`throughput` and `compiled` run throughput.py without and with `ADAME_COMPILE=1`.
"""

import gc
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias
from unittest.mock import patch

import numpy as np
import timm
import torch

from adame.errors import TimeUpError, TrainingError
from adame.jobs.job import Job
from adame.jobs.queue import JobQueue
from adame.jobs.runners import open_runner
from adame.learners.base import Fit, Workspace
from adame.learners.neural.device import check_gpu, explain_memory, listed_gpus, pick_device
from adame.learners.neural.networks import Augment, Timm, Training
from adame.learners.neural.training.augment import mix, vary
from adame.learners.neural.training.checkpoint import Checkpoint
from benchmarks import throughput as loops

from .cases import EVERY_AUGMENTATION, Case, cases
from .fake_cuda import fake_cuda

Figures: TypeAlias = dict[str, Any]
Checks: TypeAlias = dict[str, Callable[[], Figures]]

STEPS = {"cpu": 2, "cuda": 60}
FMOW = Timm(
    model="dm_nfnet_f0.dm_in1k",
    pretrained=False,
    size=224,
    augment=Augment(1.0, 0.2, 0.2, 0.2, True, True, True),
    train=Training(head_steps=6, steps=24, batch_size=128, stochastic_depth=0.1, clip_norm=1.0),
)
"""The members of `paper-fmow`, for a few steps."""


def machine(device: str) -> Checks:
    def about() -> Figures:
        check_gpu(device)
        found = {"torch": torch.__version__, "timm": timm.__version__, "cores": os.cpu_count()}
        return {**found, "device": str(pick_device(device)), "gpus": listed_gpus()}

    def augmentation() -> Figures:
        def changed(place: str) -> np.ndarray:
            random = np.random.default_rng(0)
            images = torch.from_numpy(random.random((8, 3, 16, 16), np.float32)).to(place)
            varied = vary(images, EVERY_AUGMENTATION, random)
            return mix(varied, np.zeros(8, int), EVERY_AUGMENTATION, random)[0].cpu().numpy()

        gap = _gap(changed(device), changed("cpu"))
        return {"ok": gap < 1e-3, "gap": gap}

    def full_memory() -> Figures:
        with suppress(TrainingError), explain_memory(""):
            torch.empty(1 << 50, device=device)
            return {"ok": False}
        return {"ok": True}

    def jobs() -> Figures:
        case, count = cases(1)["student"], torch.cuda.device_count() + 1
        tasks = [replace(case.task, seed=seed) for seed in range(count)]
        with TemporaryDirectory() as cache, open_runner() as runner:
            queued = [Job(f"seed {task.seed}", case.learner, task, task.rows) for task in tasks]
            notes = [item.trained.notes for item in JobQueue(Path(cache), runner).run(queued)]
        on_gpu = [item["device"].startswith("cuda") and "gpu" in item for item in notes]
        return {"ok": all(on_gpu) or device == "cpu", "notes": notes}

    return {check.__name__: check for check in (about, augmentation, full_memory, jobs)}


def learners(device: str) -> Checks:
    return _each(cases(STEPS[device]), partial(against_the_cpu, device=device))


def against_the_cpu(case: Case, device: str) -> Figures:
    """One model must score alike on both. Two trainings need only learn alike: dropout differs."""
    fit, usual = _fit(case, Workspace(device=device)), _fit(replace(case, precision="fp32"))
    gap = _gap(_scores(fit, case, device), _scores(fit, case, "cpu"))
    fall, usual_fall = _fall(fit), _fall(usual)
    ok = gap < 2e-3 and fall > usual_fall - abs(usual_fall) / 2 - 0.02
    return {"ok": ok, "score_gap": gap, "loss_fell": fall, "on_the_cpu": usual_fall, **fit.notes}


def placement(device: str) -> Checks:
    resumed = partial(on_fake_cuda, cases(2)["group-dro"], resume=True)
    return _each(cases(1), on_fake_cuda) | {"group-dro": resumed}


def on_fake_cuda(case: Case, resume: bool = False) -> Figures:
    """Trains and scores. A tensor on the wrong device raises."""
    with TemporaryDirectory() as folder, fake_cuda():
        workspace = Workspace(checkpoint=Path(folder, "checkpoint"), device="cuda")
        if resume:
            _stop(case, workspace, 2)
        fit = _fit(case, workspace)
        _scores(fit, case, "cuda")
    return {"ok": True, **fit.notes}


def resuming(device: str) -> Checks:
    def check(case: Case) -> Figures:
        """Within the noise between two whole runs, which on a CPU is none."""
        stop, seen = case.learner.train.head_steps + STEPS[device] // 2, []
        with TemporaryDirectory() as folder:
            workspace = Workspace(checkpoint=Path(folder, "checkpoint"), device=device)
            _stop(case, workspace, stop)
            _fit(replace(case, precision="fp32"), replace(workspace, device="cpu"))
            resumed = _fit(case, replace(workspace, progress=lambda done, _: seen.append(done)))
            fits = [resumed, *(_fit(case, Workspace(device=device)) for _ in range(2))]
        found, whole, again = (_scores(fit, case, device) for fit in fits)
        gap, noise = _gap(found, whole), _gap(again, whole)
        ok = seen[0] == stop and gap <= 10 * noise + 1e-3 * (device != "cpu")
        return {"ok": ok, "resumed_at": seen[0], "score_gap": gap, "between_whole_runs": noise}

    torch.backends.cudnn.deterministic = device != "cpu"
    every = cases(STEPS[device])
    return _each({n: every[n] for n in ("group-dro", "cnn in fp16", "cnn by sgd in fp32")}, check)


def nfnet(device: str) -> Checks:
    learner = FMOW
    if device == "cpu":
        learner = replace(FMOW, model="test_nfnet", size=32)
        learner = replace(learner, train=replace(FMOW.train, head_steps=1, steps=3, batch_size=4))

    def fmow() -> Figures:
        """In ever smaller parts of a batch, until they fit."""
        at_once = learner.train.batch_size or 2
        while True:
            try:
                parts = replace(learner.train, micro_batch_size=at_once)
                return _timed(replace(learner, train=parts), device)
            except TrainingError as error:
                if "Out of memory" not in str(error) or (at_once := at_once // 2) < 2:
                    raise

    return {"fmow": fmow}


def _timed(learner: Any, device: str) -> Figures:
    train, stamps, gpu = learner.train, [], device != "cpu"

    def progress(done: int, total: int) -> None:
        if gpu:
            torch.cuda.synchronize()
        stamps.append(time.perf_counter())
        if done == train.head_steps + 2:  # as in a long run, but without its minute of waiting
            due.side_effect = [True, *[False] * total]

    if gpu:
        gc.collect()  # an attempt that ran out of memory
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    with (
        TemporaryDirectory() as scratch,
        patch.object(Checkpoint, "due", return_value=False) as due,
    ):
        folder = Path(scratch)
        task = loops.generate(folder / "images", learner.size, 4 * train.batch_size)
        workspace = Workspace(folder / "cache", folder / "checkpoint", device, progress)
        fit = learner.fit(replace(task, outputs=62), workspace)
        began = time.perf_counter()
        fit.model.scores(task.inputs, task.rows, workspace)
        scoring, stored = time.perf_counter() - began, (folder / "checkpoint").stat().st_size
    steps = np.diff(stamps)[train.head_steps + 1 :]  # the first also sets up its phase
    return {
        "ok": fit.losses[-1][1] < 2 * np.log(62),
        "model": learner.model,
        "size": learner.size,
        "batch_size": train.batch_size,
        "micro_batch_size": train.micro_batch_size,
        "seconds_per_step": float(np.median(steps)),
        "peak_gpu_bytes": torch.cuda.max_memory_allocated() if gpu else None,
        "peak_reserved_gpu_bytes": torch.cuda.max_memory_reserved() if gpu else None,
        "checkpoint_bytes": stored,
        "seconds_of_the_step_with_a_checkpoint": float(steps[1]),
        "scored_per_second": len(task.rows) / scoring,
        **fit.notes,
    }


def throughput(device: str) -> Checks:
    """A missed aim is reported, and is no failure. `bare` and `plain` are never compiled."""

    def images() -> Figures:
        sizes: Figures = {"model": "test_resnet", "size": 32, "batch_size": 4, "turns": 1}
        if device != "cpu":  # turns of 2 seconds, on a GPU of any speed
            sizes = {"batch_size": 128 if torch.cuda.mem_get_info()[0] > 20e9 else 32}
            trial = loops.bare(replace(loops.USUAL["cuda"], steps=5, **sizes))
            sizes["steps"] = int(np.clip(10 / min(trial(), trial()), 5, 100))
        workers = 0 if device == "cpu" else min(len(os.sched_getaffinity(0)), 16)
        found = loops.measure(device, workers=workers, **sizes)
        return {**found, "aims_met": found["share_of_bare"] >= 0.9 and found["times_plain"] >= 2}

    return {"images": images}


def compiled(device: str) -> Checks:
    os.environ["ADAME_COMPILE"] = "1"  # each part has a process of its own
    return throughput(device)


def _each(chosen: dict[str, Case], check: Callable[[Case], Figures]) -> Checks:
    def unless_lacking(case: Case) -> Figures:
        return check(case) if find_spec(case.needs) else {"skipped": f"it needs {case.needs}"}

    return {name: partial(unless_lacking, case) for name, case in chosen.items()}


def _fit(case: Case, workspace: Workspace | None = None, seconds: str = "inf") -> Fit:
    with patch.dict(os.environ, ADAME_PRECISION=case.precision, ADAME_CHECKPOINT_SECONDS=seconds):
        return case.fit(workspace or Workspace(device="cpu"))


def _stop(case: Case, workspace: Workspace, step: int) -> None:
    """Leaves the checkpoint of `step`."""

    def progress(done: int, total: int) -> None:
        if done == step:
            raise TimeUpError

    with suppress(TimeUpError):
        _fit(case, replace(workspace, progress=progress), seconds="0")


def _scores(fit: Fit, case: Case, device: str) -> np.ndarray:
    return fit.model.scores(case.task.inputs, case.task.rows, Workspace(device=device))


def _gap(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.abs(found - expected).max() / max(1, np.abs(expected).max()))


def _fall(fit: Fit) -> float:
    """From the first loss to the mean of the last quarter."""
    losses = [loss for _, loss in fit.losses]
    return float(losses[0] - np.mean(losses[3 * len(losses) // 4 :]))
