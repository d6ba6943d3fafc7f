"""3 x 3 convolutions by minimal filtering (Lavin and Gray, 2016), for training in fp32 on a CPU.

An output tile of side m takes (m + 2)² products in place of 9m², and they form large matrix
products. Results differ from those of `torch.conv2d` by a few parts in a million.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.overrides import TorchFunctionMode

_LEAST_CHANNELS = 64  # with fewer, or fewer tiles, the transforms cost what the products save
_LEAST_TILES = 32
_BLOCK_TILES = 144  # so that a block's intermediates stay in the cache
_KEPT_BYTES = 8 << 20  # a larger input is transformed again in the backward pass, to save memory
_POINTS = (0, 1, -1, 2, -0.5)


class Winograd(TorchFunctionMode):
    """While it is entered, each convolution that would gain is computed this way."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.conv2d and len(args) == 7 and _gains(*args):
            images, weight, bias = args[:3]
            output = _Convolution.apply(images, weight)
            return output if bias is None else output + bias[:, None, None]
        return func(*args, **(kwargs or {}))


def _gains(
    images: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> bool:
    return (
        all(setting in (1, (1, 1)) for setting in (stride, padding, dilation, groups))
        and weight.shape[2:] == (3, 3)
        and weight.requires_grad
        and not torch.is_autocast_enabled("cpu")
        and images.is_contiguous(memory_format=torch.channels_last)
        and min(weight.shape[:2]) >= _LEAST_CHANNELS
        and images.ndim == 4
        and min(images.shape[2:]) >= 2
        and len(images) * _Tiling(*images.shape[2:]).count >= _LEAST_TILES
    )


@cache
def _transforms(side: int) -> tuple[Tensor, ...]:
    """Those of outputs, filters and inputs, by Toom-Cook, each for a flattened tile."""

    def powers(count: int) -> Any:
        at_infinity = np.eye(count)[-1]
        return np.vstack([np.vander(_POINTS[: side + 1], count, increasing=True), at_infinity])

    sides = powers(side), powers(3), np.linalg.inv(powers(side + 2)).T
    return tuple(torch.from_numpy(np.kron(one, one)).float() for one in sides)


class _Tiling:
    """Moves between maps (n, height, width, channels) and (points, n * count, channels)."""

    def __init__(self, height: int, width: int) -> None:
        self.height, self.width = height, width
        self.side = min((4, 3, 2), key=lambda m: -(-height // m) * -(-width // m) * (m + 2) ** 2)
        self.down, self.across = -(-height // self.side), -(-width // self.side)
        self.count = self.down * self.across
        self.span = self.side + 2
        self.outputs, self.filters, self.inputs = _transforms(self.side)

    def blocks(self, images: int) -> list[slice]:
        step = max(1, _BLOCK_TILES // self.count)
        return [slice(first, first + step) for first in range(0, images, step)]

    def cut(self, maps: Tensor, border: int, transform: Tensor) -> Tensor:
        """Transform each tile, with a border of so many pixels."""
        below, right = self.down * self.side - self.height, self.across * self.side - self.width
        if border or below or right:
            maps = pad(maps, (0, 0, border, border + right, border, border + below))
        span = self.side + 2 * border
        tiles = maps.unfold(1, span, self.side).unfold(2, span, self.side)
        points = transform @ tiles.permute(4, 5, 0, 1, 2, 3).reshape(span**2, -1)
        return points.view(len(points), -1, maps.shape[3])

    def join(self, points: Tensor) -> Tensor:
        """The output maps, from the products."""
        tiles = self._tiles(points, self.outputs, self.side)
        return tiles.flatten(3, 4).flatten(1, 2)[:, : self.height, : self.width]

    def overlap(self, points: Tensor) -> Tensor:
        """The transpose of cutting inputs: where tiles overlap, they are added."""
        tiles, side = self._tiles(points, self.inputs, self.span), self.side
        count, *_, channels = tiles.shape
        maps = tiles.new_zeros(count, self.down + 1, side, self.across + 1, side, channels)
        maps[:, :-1, :, :-1] = tiles[:, :, :side, :, :side]
        maps[:, 1:, :2, :-1].add_(tiles[:, :, side:, :, :side])
        maps[:, :-1, :, 1:, :2].add_(tiles[:, :, :side, :, side:])
        maps[:, 1:, :2, 1:, :2].add_(tiles[:, :, side:, :, side:])
        return maps.flatten(3, 4).flatten(1, 2)[:, 1 : self.height + 1, 1 : self.width + 1]

    def _tiles(self, points: Tensor, transform: Tensor, span: int) -> Tensor:
        """(n, down, span, across, span, channels)"""
        tiles = transform.T @ points.flatten(1)
        shape = span, span, -1, self.down, self.across, points.shape[2]
        return tiles.view(shape).permute(2, 3, 0, 4, 1, 5)


class _Convolution(torch.autograd.Function):
    """With stride 1 and padding 1."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor) -> Tensor:
        tiling = _Tiling(*images.shape[2:])
        filters = (tiling.filters @ _maps(weight).flatten(1, 2)).transpose(0, 1)
        output, kept = _empty(len(images), len(weight), *images.shape[2:]), []
        context.recut = images.nbytes > _KEPT_BYTES
        for block in tiling.blocks(len(images)):
            points = tiling.cut(_maps(images[block]), 1, tiling.inputs)
            _maps(output[block]).copy_(tiling.join(torch.bmm(points, filters.mT)))
            kept.append(images[block] if context.recut else points)
        context.save_for_backward(filters, *kept)
        return output

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, Tensor]:
        filters, *kept = context.saved_tensors
        tiling = _Tiling(*slopes.shape[2:])
        for_images = _empty(len(slopes), filters.shape[2], *slopes.shape[2:])
        for_filters = torch.empty_like(filters)
        for block, part in zip(tiling.blocks(len(slopes)), kept, strict=True):
            points = tiling.cut(_maps(part), 1, tiling.inputs) if context.recut else part
            spread = tiling.cut(_maps(slopes[block]), 0, tiling.outputs)
            _maps(for_images[block]).copy_(tiling.overlap(torch.bmm(spread, filters)))
            for_filters.baddbmm_(spread.mT, points, beta=int(block.start > 0))
        for_weight = tiling.filters.T @ for_filters.transpose(0, 1)
        return for_images, for_weight.unflatten(1, (3, 3)).permute(0, 3, 1, 2)


def _maps(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1)


def _empty(*shape: int) -> Tensor:
    return torch.empty(shape, memory_format=torch.channels_last)
