"""How many images a second the training loop takes, beside two other loops on the same model.

    python benchmarks/throughput.py [--device cuda] [--model resnet50] [--size 224] [--cpu-time]

`bare` is a forward pass, a backward pass and a step on one ready batch, in the loop's own
precision and layout. `plain` is fp32, with torchvision's transforms and the best of
several DataLoaders. `adame` is `Timm.fit` with the same augmentation; its time includes decoding
the images into the cache, spread over `--epochs` passes. The images are generated JPEG files.

The loops take turns of a few steps, so whatever else the machine does slows them alike. This
needs only torch, timm and the library.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader, RandomSampler
from torchvision import datasets, transforms

from adame.data.inputs import Images
from adame.learners.base import Labels, Task, Workspace
from adame.learners.neural.device import pick_compute, pick_device
from adame.learners.neural.networks import Augment, Timm, Training
from adame.learners.neural.pixels import pixel_reader
from adame.provenance.hashing import digest_file

CLASSES = 10
JITTER = 0.2

Turn: TypeAlias = Callable[[], float]
"""Takes some steps, and returns their seconds."""


@dataclass(frozen=True)
class Setup:
    device: str
    model: str
    size: int
    batch_size: int
    steps: int
    """In each turn. A GPU needs many, as a DataLoader fetches ahead between turns."""
    turns: int
    """Those that count. One more comes first, to warm up."""
    epochs: int = 10
    cpu_time: bool = False
    workers: int | None = None
    """Of the plain loop's DataLoader. None tries several counts."""

    def now(self) -> float:
        if self.device != "cpu":
            torch.cuda.synchronize(self.device)
        return time.process_time() if self.cpu_time else time.perf_counter()

    def turn(self, step: Callable[[], None]) -> float:
        began = self.now()
        for _ in range(self.steps):
            step()
        return self.now() - began

    def network(self) -> Any:
        return timm.create_model(self.model, num_classes=CLASSES)


USUAL = {
    "cpu": Setup("cpu", "resnet18", size=96, batch_size=32, steps=1, turns=20),
    "cuda": Setup("cuda", "resnet50", size=224, batch_size=128, steps=100, turns=3),
}


def measure(device: str = "auto", **changes: Any) -> dict[str, Any]:
    """Each loop's images per second and the two ratios, as medians over the turns."""
    where = pick_device(device)
    setup = replace(USUAL[where.type], device=str(where), **changes)
    setup = replace(setup, cpu_time=setup.cpu_time and where.type == "cpu")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        task = generate(folder / "images", setup.size, setup.batch_size * min(setup.steps + 8, 32))
        workers, plain = _plain(setup, folder / "images")
        seconds = _train(setup, task, folder / "cache", rivals=(bare(setup), plain))
    ours, least, usual = seconds.T
    rates = setup.batch_size * setup.steps / np.median(seconds, axis=0)
    return {
        **vars(setup),
        **pick_compute(setup.network(), where).notes(),
        "threads": torch.get_num_threads(),
        "loader_workers": workers,
        "images_per_second": dict(zip(("adame", "bare", "plain"), rates.tolist(), strict=True)),
        "share_of_bare": float(np.median(least / ours)),
        "times_plain": float(np.median(usual / ours)),
    }


def generate(folder: Path, size: int, count: int) -> Task:
    """Smooth random pictures, which compress about as photographs do."""
    random = np.random.default_rng(0)
    labels = np.arange(count) % CLASSES
    files = [folder / str(label) / f"{row}.jpg" for row, label in enumerate(labels)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        coarse = random.integers(0, 256, (size // 4, size // 4, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize((size, size)).save(file, quality=90)
    images = Images(np.array([digest_file(file) for file in files], "S32"), files)
    return Task(images, np.arange(count), Labels(labels), CLASSES, seed=0)


def _train(setup: Setup, task: Task, cache: Path, rivals: tuple[Turn, ...]) -> np.ndarray:
    """(turns, 1 + rivals) seconds. The rivals take their turns in the progress callback."""
    steps = setup.steps * (setup.turns + 1)
    learner = Timm(
        model=setup.model,
        pretrained=False,
        size=setup.size,
        augment=Augment(brightness=JITTER, contrast=JITTER, flip_horizontal=True),
        train=Training(head_steps=0, steps=steps, batch_size=setup.batch_size),
    )
    turns, began = [], setup.now()

    def progress(done: int, total: int) -> None:
        nonlocal began
        if done and done % setup.steps == 0:
            turns.append([setup.now() - began + decoding, *(rival() for rival in rivals)])
            began = setup.now()

    workspace = Workspace(cache, cache / "checkpoint", setup.device, progress)
    assert isinstance(task.inputs, Images)
    pixel_reader(task.inputs, setup.size, workspace)
    passes = setup.steps * setup.batch_size / len(task.rows)
    decoding = (setup.now() - began) * passes / setup.epochs
    learner.fit(task, workspace)
    return np.array(turns[1:])


def bare(setup: Setup) -> Turn:
    network, device = setup.network(), torch.device(setup.device)
    compute = pick_compute(network, device)
    network.to(device, memory_format=compute.layout)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    images = torch.randn(setup.batch_size, 3, setup.size, setup.size)
    images = images.to(device, memory_format=compute.layout)
    labels = torch.randint(CLASSES, (setup.batch_size,), device=device)

    def step() -> None:
        with compute.forward():
            loss = functional.cross_entropy(network(images), labels)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    return lambda: setup.turn(step)


def _plain(setup: Setup, folder: Path) -> tuple[int, Turn]:
    """The workers of its DataLoader, and its turn."""
    network = setup.network().to(setup.device)
    optimiser = torch.optim.AdamW(network.parameters())

    def turn(batches: Iterator[list[torch.Tensor]]) -> float:
        def step() -> None:
            images, labels = (part.to(setup.device, non_blocking=True) for part in next(batches))
            functional.cross_entropy(network(images), labels).backward()
            optimiser.step()
            optimiser.zero_grad()

        return setup.turn(step)

    def trial(workers: int) -> float:
        batches = _batches(setup, folder, network.pretrained_cfg, workers)
        return min(turn(batches) for _ in range(3))

    # Workers save no CPU time: they only move it to other processes.
    workers = setup.workers or 0
    if setup.workers is None and not setup.cpu_time:
        most = min(os.cpu_count() or 1, 32)
        workers = min(sorted({0 if setup.device == "cpu" else 1, most // 2, most}), key=trial)
    batches = _batches(setup, folder, network.pretrained_cfg, workers)
    return workers, lambda: turn(batches)


def _batches(setup: Setup, folder: Path, config: Any, workers: int) -> Iterator[list[torch.Tensor]]:
    transform = transforms.Compose(
        [
            transforms.Resize((setup.size, setup.size)),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(JITTER, JITTER),
            transforms.ToTensor(),
            transforms.Normalize(config["mean"], config["std"]),
        ]
    )
    dataset = datasets.ImageFolder(folder, transform)
    loader = DataLoader(
        dataset,
        setup.batch_size,
        sampler=RandomSampler(dataset, replacement=True, num_samples=1 << 30),
        num_workers=workers,
        pin_memory=setup.device != "cpu",
    )
    return iter(loader)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
    )
    for name in ("device", "model"):
        parser.add_argument(f"--{name}")
    for name in ("size", "batch-size", "steps", "turns", "epochs", "workers"):
        parser.add_argument(f"--{name}", type=int)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is shared")
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))


if __name__ == "__main__":
    main()
