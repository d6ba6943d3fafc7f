"""The networks that read images: a small CNN, and any model of timm's."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from adame.data.inputs import Inputs
from adame.errors import InputError
from adame.learners.base import Workspace
from adame.learners.neural.architecture import Body, Reader, skip_rows
from adame.learners.neural.pixels import pixel_reader
from adame.learners.pretrained import explain_download, timm_config

_NFNET_DROPOUT = {f"dm_nfnet_f{n}": p for n, p in enumerate((0.2, 0.3, 0.4, 0.4, 0.5, 0.5, 0.5))}


class CnnBody(Body):
    """Three stages that each halve the image. Strides do that, as pooling is slow on a CPU."""

    kind = "cnn"

    def __init__(
        self, size: int, width: int, depth: int, ignore_polarity: bool, stochastic_depth: float = 0
    ) -> None:
        super().__init__(size=size, width=width, depth=depth, ignore_polarity=ignore_polarity)
        extra = depth - 1
        stem = _convolution(3, width, kernel=4, stride=2)
        if ignore_polarity:  # A standardised negative only flips the filters' signs.
            stem = nn.Sequential(stem[0], _Magnitude(), stem[1])
        layers: list[nn.Module] = [stem]
        for stage in range(2):
            layers.append(_convolution(width, 2 * width, kernel=3, stride=2))
            width *= 2
            for block in range(stage * extra, (stage + 1) * extra):
                layers.append(_Residual(width, stochastic_depth * (block + 1) / (2 * extra)))
        self.layers = nn.Sequential(*layers)
        self.width = 4 * width + 6

    def reader(self, inputs: Inputs, workspace: Workspace, training: bool) -> Reader:
        return pixel_reader(inputs, self.settings["size"], workspace)

    def forward(self, images: Tensor) -> Tensor:
        images, colours = _standardise(images)
        # Pooling to 2 x 2, and not to a point, keeps where in the image a stroke is.
        shapes = functional.adaptive_avg_pool2d(self.layers(images), 2).flatten(1)
        return torch.cat([shapes, colours], 1)

    def blocks(self) -> Sequence[Sequence[nn.Parameter]]:
        return [list(layer.parameters()) for layer in self.layers]


def _standardise(images: Tensor) -> tuple[Tensor, Tensor]:
    """Images whose channels have mean 0 and variance 1, and the (b, 6) statistics taken out.

    The last layer gets those, so a class or a domain can still be told by its colour.
    This works on whole lines of pixels, since a last axis of 3 does not vectorise.
    """
    count, _, height, width = images.shape
    lines = images.permute(0, 2, 3, 1).reshape(count, height, width * 3)

    def channel_means(values: Tensor) -> Tensor:
        return values.mean(1).view(count, width, 3).mean(1, keepdim=True)

    mean = channel_means(lines)
    lines = lines - mean.repeat(1, 1, width)
    spread = (channel_means(lines * lines) + 1e-3).sqrt()
    lines /= spread.repeat(1, 1, width)
    colours = 4 * torch.cat([mean - 0.5, spread - 0.2], 2).flatten(1)
    return lines.view(count, height, width, 3).permute(0, 3, 1, 2), colours


class _Magnitude(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.abs()


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class _Residual(nn.Module):
    def __init__(self, width: int, skip: float) -> None:
        super().__init__()
        self.branch = _convolution(width, width, kernel=3, stride=1)
        self.skip = skip

    def forward(self, maps: Tensor) -> Tensor:
        return maps + skip_rows(self.branch(maps), self.skip * self.training)


def timm_settings(model: str, size: int | None, test_size: int | None) -> dict[str, Any]:
    """With the model's own normalisation, and its own sizes where none is given."""
    config = timm_config(model)
    if size is None:
        size = config.input_size[-1]
        test_size = test_size or (config.test_input_size or config.input_size)[-1]
    test_size = test_size or size
    if config.fixed_input_size and test_size != size:
        raise InputError(f"{model} reads images of one size. Set its test_size to {size}.")
    normalisation = {"mean": list(config.mean), "std": list(config.std)}
    return {"model": model, "size": size, "test_size": test_size, **normalisation}


def _train_as_deepmind(nfnet: Any, stochastic_depth: float, dropout: float) -> None:
    """Its weights were trained with no rescaling of kept branches. timm's port rescales them."""
    from timm.layers.drop import DropPath

    blocks = [block for stage in nfnet.stages for block in stage]
    for index, block in enumerate(blocks):
        block.drop_path = DropPath(stochastic_depth * index / len(blocks), scale_by_keep=False)
    nfnet.head.drop.p = dropout


class TimmBody(Body):
    kind = "timm"
    mean: Tensor
    std: Tensor

    def __init__(
        self, stochastic_depth: float = 0, pretrained: bool = False, **settings: Any
    ) -> None:
        import timm  # only where it is used, as that takes seconds

        super().__init__(**settings)
        model, size, config = settings["model"], settings["size"], timm_config(settings["model"])
        if pretrained and not config.has_weights:
            raise InputError(f"timm has no weights for {model}. Set pretrained to false.")
        arguments = {  # timm drops those that are None
            "img_size": size if config.fixed_input_size else None,
            **settings.get("arguments", {}),  # the `model_args` of a folder
            "num_classes": 0,
            "drop_path_rate": stochastic_depth or None,
        }
        with explain_download(model, "set pretrained to false") if pretrained else nullcontext():
            try:
                self.model: Any = timm.create_model(model, pretrained=pretrained, **arguments)
            except TypeError:
                if not stochastic_depth:
                    raise
                raise InputError(f"{model} has no stochastic depth. Set it to 0.") from None
        if (dropout := _NFNET_DROPOUT.get(model.partition(".")[0])) is not None:
            _train_as_deepmind(self.model, stochastic_depth, dropout)
        for name in ("mean", "std"):
            values = torch.tensor(settings[name]).view(-1, 1, 1)
            self.register_buffer(name, values, persistent=False)
        # timm's attributes give the wrong width for some models without a classifier.
        try:
            with torch.no_grad():
                self.width = self.model.eval()(torch.zeros(1, 3, size, size)).shape[1]
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(
                f"{model} cannot read images of {size} px ({error}). Change its size."
            ) from error

    def reader(self, inputs: Inputs, workspace: Workspace, training: bool) -> Reader:
        return pixel_reader(inputs, self.settings["size" if training else "test_size"], workspace)

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.model((images - self.mean).div_(self.std))
        return features

    def blocks(self) -> Sequence[Sequence[nn.Parameter]]:
        from timm.models import group_parameters

        groups = group_parameters(self.model, self.model.group_matcher())
        weights = dict(self.model.named_parameters())
        return [[weights[name] for name in groups[number]] for number in sorted(groups)]
