"""How many images a second the training loop takes, beside two other loops on the same model.

    python benchmarks/throughput.py [--device cuda] [--model resnet50] [--size 224]

`bare` is a forward pass, a backward pass and a step on one ready batch, in the loop's own
precision and layout. `plain` is fp32, with torchvision's transforms and the best of several
DataLoaders. `adame` is `Timm.fit` with the same augmentation; its time includes decoding the
images into the cache, spread over `--epochs` passes. The images are generated JPEG files.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from adame.data.inputs import Images
from adame.hashing import digest_file
from adame.learners.base import Labels, Task, Workspace
from adame.learners.device import pick_compute, pick_device
from adame.learners.networks import Augment, Timm, Training
from adame.learners.pixels import pixel_reader

CLASSES = 10
WARMUP_STEPS = 3
JITTER = 0.2
DEFAULTS = {  # model, size, batch size, steps
    "cpu": ("resnet18", 96, 32, 12),
    "cuda": ("resnet50", 224, 128, 60),
}


def measure(
    device: str = "auto",
    model: str | None = None,
    size: int | None = None,
    batch_size: int | None = None,
    steps: int | None = None,
    epochs: int = 10,
    repeats: int = 3,
) -> dict[str, Any]:
    """Images per second of each loop, as the median of `repeats` turns, and the two ratios."""
    where = pick_device(device)
    usual = DEFAULTS[where.type]
    model, size = model or usual[0], size or usual[1]
    batch_size, steps = batch_size or usual[2], steps or usual[3]
    learner = Timm(
        model=model,
        pretrained=False,
        size=size,
        augment=Augment(brightness=JITTER, contrast=JITTER, flip_horizontal=True),
        train=Training(head_steps=0, steps=WARMUP_STEPS + steps, batch_size=batch_size),
    )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    most = min(cores or 1, 16)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        task = _generate(folder, size, batch_size * (WARMUP_STEPS + steps))

        def plain(workers: int) -> float:
            return _plain(model, size, batch_size, steps, where, folder, workers)

        workers = min(sorted({0, max(1, most // 2), most}), key=plain)
        turns = [
            (
                _adame(learner, task, where, epochs),
                _bare(model, size, batch_size, steps, where),
                plain(workers),
            )
            for _ in range(repeats)
        ]
    ours, bare, usual_loop = (batch_size / np.median(turns, axis=0)).tolist()
    return {
        "model": model,
        "size": size,
        "batch_size": batch_size,
        **pick_compute(_create(model), where).notes(),
        "threads": torch.get_num_threads(),
        "loader_workers": workers,
        "images_per_second": {"adame": ours, "bare": bare, "plain": usual_loop},
        "share_of_bare": ours / bare,
        "times_plain": ours / usual_loop,
    }


def _generate(folder: Path, size: int, count: int) -> Task:
    """Smooth random pictures, which compress about as photographs do."""
    random = np.random.default_rng(0)
    labels = np.arange(count) % CLASSES
    files = [folder / str(label) / f"{row}.jpg" for row, label in enumerate(labels)]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        coarse = random.integers(0, 256, (size // 4, size // 4, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize((size, size)).save(file, quality=90)
    images = Images(np.array([digest_file(file) for file in files], "S32"), files)
    return Task(images, np.arange(count), Labels(labels), CLASSES, seed=0)


def _now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def _adame(learner: Timm, task: Task, device: torch.device, epochs: int) -> float:
    """Seconds per step. The other loops return the same."""
    assert isinstance(task.inputs, Images) and learner.size and learner.train.steps
    marks = []

    def progress(done: int, total: int) -> None:
        if done in (WARMUP_STEPS, total):
            marks.append(_now(device))

    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch)
        workspace = Workspace(cache, cache / "checkpoint.pt", str(device), progress)
        start = time.perf_counter()
        pixel_reader(task.inputs, learner.size, workspace)
        decoding = time.perf_counter() - start
        learner.fit(task, workspace)
    steps = learner.train.steps  # one pass over the images
    return (marks[1] - marks[0]) / (steps - WARMUP_STEPS) + decoding / (epochs * steps)


def _bare(model: str, size: int, batch_size: int, steps: int, device: torch.device) -> float:
    network = _create(model)
    compute = pick_compute(network, device)
    network.to(device, memory_format=compute.layout)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    images = torch.randn(batch_size, 3, size, size).to(device, memory_format=compute.layout)
    labels = torch.randint(CLASSES, (batch_size,), device=device)

    def step() -> None:
        with compute.autocast():
            loss = functional.cross_entropy(network(images), labels)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    return _time(step, steps, device)


def _plain(
    model: str,
    size: int,
    batch_size: int,
    steps: int,
    device: torch.device,
    folder: Path,
    workers: int,
) -> float:
    network = _create(model).to(device)
    optimiser = torch.optim.AdamW(network.parameters())
    transform = transforms.Compose(
        [
            transforms.Resize((size, size)),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(JITTER, JITTER),
            transforms.ToTensor(),
            transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"]),
        ]
    )
    dataset = datasets.ImageFolder(folder, transform)
    loader = DataLoader(
        dataset,
        batch_size,
        # Longer than the timed run, so that the workers stay busy to its end.
        sampler=torch.utils.data.RandomSampler(dataset, num_samples=100 * len(dataset)),
        num_workers=workers,
        pin_memory=device.type == "cuda",
    )
    batches: Iterator[list[torch.Tensor]] = iter(loader)

    def step() -> None:
        images, labels = (part.to(device, non_blocking=True) for part in next(batches))
        functional.cross_entropy(network(images), labels).backward()
        optimiser.step()
        optimiser.zero_grad()

    for _ in range(2 * workers):  # Use up what was fetched during start-up.
        next(batches)
    return _time(step, steps, device)


def _create(model: str) -> Any:
    return timm.create_model(model, num_classes=CLASSES)


def _time(step: Callable[[], None], steps: int, device: torch.device) -> float:
    for _ in range(WARMUP_STEPS):
        step()
    start = _now(device)
    for _ in range(steps):
        step()
    return (_now(device) - start) / steps


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("device", "model"):
        parser.add_argument(f"--{name}", default=argparse.SUPPRESS)
    for name in ("size", "batch-size", "steps", "epochs", "repeats"):
        parser.add_argument(f"--{name}", type=int, default=argparse.SUPPRESS)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))


if __name__ == "__main__":
    main()
