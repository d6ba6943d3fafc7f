"""Augmentation of whole batches, on the device that trains on them.

Images are (b, 3, size, size) floats in [0, 1]. Random numbers come from the caller's generator.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from adame.core.arrays import Floats, Ints
from adame.learners.neural.device import to_device
from adame.learners.neural.training.params import Augment


@dataclass(frozen=True, eq=False)
class Mix:
    """Image i is `share` of itself, and the rest is image `partners[i]`."""

    partners: Ints
    share: float


def vary(images: Tensor, augment: Augment, random: np.random.Generator) -> Tensor:
    """Change each image on its own. `images` may be overwritten."""
    if augment.shift or augment.scale or augment.rotate:
        images = _warp(images, augment, random)
    return _recolour(_reflect(images, augment, random), augment, random)


def mix(
    images: Tensor, groups: Ints, augment: Augment, random: np.random.Generator
) -> tuple[Tensor, Mix | None]:
    """CutMix or MixUp between images of the same one of (b,) `groups`."""
    if not (augment.cutmix or augment.mixup):
        return images, None
    partners = np.empty(len(groups), np.int64)
    partners[np.argsort(groups, kind="stable")] = np.lexsort((random.random(len(groups)), groups))
    others = to_device(partners, images.device)
    if augment.mixup and (not augment.cutmix or random.random() < 0.5):
        share = float(random.beta(augment.mixup, augment.mixup))
        return images.lerp_(images[others], 1 - share), Mix(partners, share)
    size = images.shape[-1]
    side = round(size * math.sqrt(random.beta(augment.cutmix, augment.cutmix)))
    top, left = random.integers(size - side + 1, size=2).tolist()
    box = images[:, :, top : top + side, left : left + side]
    box.copy_(box[others])
    return images, Mix(partners, 1 - (side / size) ** 2)


def _reflect(images: Tensor, augment: Augment, random: np.random.Generator) -> Tensor:
    def choose(chosen: Ints) -> Tensor:
        return to_device(chosen, images.device)

    for wanted, axis in ((augment.flip_horizontal, 3), (augment.flip_vertical, 2)):
        if wanted:
            some = choose(np.flatnonzero(random.random(len(images)) < 0.5))
            images[some] = images[some].flip(axis)
    if augment.quarter_turns:
        turns = random.integers(4, size=len(images))
        for turn in (1, 2, 3):
            some = choose(np.flatnonzero(turns == turn))
            images[some] = images[some].rot90(turn, (2, 3))
    return images


def _warp(images: Tensor, augment: Augment, random: np.random.Generator) -> Tensor:
    count, size = len(images), images.shape[-1]
    turn, zoom, right, down = random.uniform(-1, 1, (4, count))
    angle = turn * math.radians(augment.rotate)
    cos, sin = np.array([np.cos(angle), np.sin(angle)]) / (1 + zoom * augment.scale)
    reach = 2 * augment.shift  # the grid spans [-1, 1]
    maps = np.array([[cos, -sin, right * reach], [sin, cos, down * reach]], np.float32)
    rows = to_device(maps.transpose(2, 0, 1).reshape(2 * count, 3).copy(), images.device)
    # One matrix product for the batch is several times quicker than `affine_grid` on the CPU.
    grid = (rows @ _centres(size, images.device)).view(count, 2, size, size).permute(0, 2, 3, 1)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


@lru_cache(maxsize=8)
def _centres(size: int, device: torch.device) -> Tensor:
    """(3, size * size) the x, y and 1 of each pixel."""
    line = (2 * torch.arange(size) + 1) / size - 1
    y, x = torch.meshgrid(line, line, indexing="ij")
    return torch.stack([x, y, torch.ones_like(x)]).flatten(1).to(device)


def _recolour(images: Tensor, augment: Augment, random: np.random.Generator) -> Tensor:
    def each(values: Floats) -> Tensor:
        return to_device(values.astype(np.float32), images.device).view(-1, 1, 1, 1)

    if augment.brightness or augment.contrast:
        gain = 1 + augment.brightness * random.uniform(-1, 1, len(images))
        spread = 1 + augment.contrast * random.uniform(-1, 1, len(images))
        grey = images.mean((1, 2, 3), keepdim=True) * each(gain * (1 - spread))
        images.mul_(each(gain * spread)).add_(grey).clamp_(0, 1)
    if augment.invert:
        inverted = (random.random(len(images)) < augment.invert).astype(np.float32)
        images.sub_(each(inverted)).abs_()
    return images
