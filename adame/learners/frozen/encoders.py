"""Pretrained networks as functions from rows to pooled features.

Reduced-precision kernels round differently for different shapes. Every batch therefore has a
shape that depends on its row alone, and a row gets the same features in any company.
"""

import inspect
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.functional import layer_norm

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs, Texts, require_inputs
from adame.errors import InputError
from adame.learners.base import Workspace
from adame.learners.frozen import hugging_face, timm_models
from adame.learners.neural.device import explain_memory, full_precision, has_fast_bf16, seeded
from adame.learners.neural.pixels import pixel_reader
from adame.learners.pretrained import EncoderSpec, Pooling, expanded, locate, revision

_BATCH_PIXELS = {"cpu": 1 << 18, "cuda": 1 << 22}
_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}
_TOKEN_STEP = 32
_CHARS_PER_TOKEN = 16  # generous: only so that a huge text is not tokenised whole


class FrozenEncoder(ABC):
    network: Any

    def __init__(self, spec: EncoderSpec, device: torch.device) -> None:
        self.spec, self.device = spec, device

    @abstractmethod
    def encode(self, inputs: Inputs, rows: Ints) -> Floats:
        """(len(rows), d) float32, for one row or more."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write all that `load_encoder` needs to run with no hub."""

    def _run(self, forward: Callable[..., Tensor], *batch: Tensor) -> Floats:
        mixed = self.spec.precision == "bf16" and has_fast_bf16(self.device)
        with (
            explain_memory("Lower the frozen encoder's size or max_tokens."),
            torch.inference_mode(),
            full_precision(self.device),
            torch.autocast(self.device.type, torch.bfloat16 if mixed else None, mixed),
        ):
            return forward(*(part.to(self.device) for part in batch)).float().cpu().numpy()


def load_encoder(spec: EncoderSpec, bundled: Path | None, device: torch.device) -> FrozenEncoder:
    """From the folder that `save` wrote if there is one, or else from the model's source.

    A spec with no revision yet gets the one found, and this device's fastest precision.
    """
    folder = bundled or locate(spec.model, spec.pretrained, spec.revision)
    if bundled is None:
        hubs = folder.name if folder else "random"
        found = revision(spec.model) if folder == Path(expanded(spec.model)) else hubs
        if spec.revision is None:
            fast = spec.pretrained and has_fast_bf16(device)
            spec = replace(spec, revision=found, precision="bf16" if fast else "fp32")
        elif spec.revision != found:
            raise InputError(f"{spec.model} has changed since training. Restore it, or retrain.")
    in_timm = timm_models.description(spec, folder, bundled is not None)
    if spec.kind == "text" and in_timm and folder is not None:
        raise InputError(f"{spec.model} reads images, and the data is text. Choose a text model.")
    encoder: FrozenEncoder
    try:
        with seeded(torch.device("cpu"), 0):
            if spec.kind == "text":
                encoder = _Text(spec, device, folder)
            elif in_timm:
                encoder = TimmImages(spec, device, folder, in_timm)
            else:
                encoder = HubImages(spec, device, folder, bundled is not None)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot load the encoder {spec.model} from {folder}: {cause} "
            "Restore its files, or choose another model."
        ) from error
    encoder.network.eval().to(device)
    return encoder


def _pool(tokens: Tensor, rest: Tensor, pooling: Pooling) -> Tensor:
    """(n, d) or (n, 2d) from `tokens` (n, t, d). `rest` (n, t) marks those in the mean.

    Tokens are normalised first, as a few in the inner layers are far longer than the others.
    """
    tokens = layer_norm(tokens.float(), tokens.shape[-1:])
    mean = (tokens * rest[..., None]).sum(1) / rest.sum(1, keepdim=True).clamp(min=1)
    return torch.cat(
        {"first": [tokens[:, 0]], "mean": [mean]}.get(pooling, [tokens[:, 0], mean]), 1
    )


def _pool_image(state: Tensor, special: int, pooling: Pooling) -> Tensor:
    """`state` is a map (n, d, h, w), or tokens (n, t, d) of which the first are `special`."""
    if state.ndim == 4:
        return state.float().mean((2, 3))
    patches = torch.arange(state.shape[1], device=state.device)[None] >= special
    return _pool(state, patches, pooling if special else "mean")


class _ImageEncoder(FrozenEncoder):
    mean: Sequence[float]
    std: Sequence[float]

    @abstractmethod
    def _forward(self, images: Tensor) -> Tensor: ...

    def from_pixels(self, pixels: Tensor) -> Tensor:
        mean, std = (torch.tensor(values, device=self.device) for values in (self.mean, self.std))
        return self._forward(((pixels / 255 - mean) / std).permute(0, 3, 1, 2))

    def encode(self, inputs: Inputs, rows: Ints) -> Floats:
        size = self.spec.length
        # Each image is read once, so keeping its pixels would only take room.
        read = pixel_reader(inputs, size, Workspace())
        count = min(max(1, _BATCH_PIXELS[self.device.type] // size**2), 64)
        parts = []
        for first in range(0, len(rows), count):
            chosen = rows[first : first + count]
            pixels = np.zeros((count, size, size, 3), np.uint8)
            pixels[: len(chosen)] = read(chosen)
            parts.append(self._run(self.from_pixels, torch.from_numpy(pixels))[: len(chosen)])
        return np.concatenate(parts)


class TimmImages(_ImageEncoder):
    def __init__(
        self, spec: EncoderSpec, device: torch.device, folder: Path | None, config: dict[str, Any]
    ) -> None:
        super().__init__(spec, device)
        self.config, self.network = config, timm_models.network(config, folder, spec.length)
        self.mean, self.std = (self.network.pretrained_cfg[key] for key in ("mean", "std"))

    def _forward(self, images: Tensor) -> Tensor:
        inner: list[Tensor] = []
        if self.spec.layers == 1 or not hasattr(self.network, "forward_intermediates"):
            last = self.network.forward_features(images)
        else:
            stages = min(self.spec.layers, len(self.network.feature_info))
            last, inner = self.network.forward_intermediates(images, indices=stages)
        special = getattr(self.network, "num_prefix_tokens", 0)
        if last.ndim == 3 and special:
            pooled = _pool_image(last, special, self.spec.pooling)
        else:
            pooled = self.network.forward_head(last, pre_logits=True).float()
        return torch.cat([*(_pool_image(state, 0, "mean") for state in inner[:-1]), pooled], 1)

    def save(self, folder: Path) -> None:
        timm_models.save(self.network, self.config, folder)


class HubImages(_ImageEncoder):
    def __init__(
        self, spec: EncoderSpec, device: torch.device, folder: Path | None, bundled: bool
    ) -> None:
        super().__init__(spec, device)
        self.network = hugging_face.image_network(spec.model, folder)
        published = spec.as_published and not bundled
        read = hugging_face.Colours.of_processor if published else hugging_face.Colours.read
        self.colours = read(folder) if folder else hugging_face.Colours()
        self.mean, self.std = self.colours.image_mean, self.colours.image_std
        patch = getattr(self.network.config, "patch_size", None)
        if isinstance(patch, int) and spec.length < patch:
            raise InputError(f"size is {spec.length}. {spec.model} needs at least {patch}.")
        resizes = "interpolate_pos_encoding" in inspect.signature(self.network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes else {}
        self.special = 1 + getattr(self.network.config, "num_register_tokens", 0)

    def _forward(self, images: Tensor) -> Tensor:
        images = images.flip(1) if self.colours.blue_first else images
        output = self.network(pixel_values=images, output_hidden_states=True, **self.options)
        states = _last_states(output, self.spec.layers)
        return torch.cat([_pool_image(s, self.special, self.spec.pooling) for s in states], 1)

    def save(self, folder: Path) -> None:
        hugging_face.save(folder, self.network)
        self.colours.save(folder)


class _Text(FrozenEncoder):
    def __init__(self, spec: EncoderSpec, device: torch.device, folder: Path | None) -> None:
        super().__init__(spec, device)
        self.network, self.tokenizer = hugging_face.text_network(spec.model, folder)
        positions = getattr(self.network.config, "max_position_embeddings", spec.length)
        limit = min(self.tokenizer.model_max_length, positions)
        if spec.length > limit:
            raise InputError(f"max_tokens is {spec.length}. {spec.model} reads at most {limit}.")

    def encode(self, inputs: Inputs, rows: Ints) -> Floats:
        items, most = require_inputs(inputs, Texts, self.spec.model).items, self.spec.length
        texts = [self.spec.prefix + _ends(items[row], most * _CHARS_PER_TOKEN) for row in rows]
        # One place is always padding, since a batch with none takes a kernel that has no mask.
        tokens = [_ends(ids, most - 1) for ids in self.tokenizer(texts, verbose=False).input_ids]
        buckets = defaultdict(list)
        for index, ids in enumerate(tokens):
            buckets[min((len(ids) // _TOKEN_STEP + 1) * _TOKEN_STEP, most)].append(index)
        features: dict[int, Floats] = {}
        for length, indices in buckets.items():
            count = max(1, _BATCH_TOKENS[self.device.type] // length)
            for first in range(0, len(indices), count):
                chosen = indices[first : first + count]
                batch = np.full((count, length), self.tokenizer.pad_token_id or 0, np.int64)
                sizes = np.ones((count, 1), np.int64)
                for place, index in enumerate(chosen):
                    batch[place, : len(tokens[index])] = tokens[index]
                    sizes[place] = max(1, len(tokens[index]))
                mask = torch.from_numpy(np.arange(length) < sizes)
                pooled = self._run(self._forward, torch.from_numpy(batch), mask)
                features.update(zip(chosen, pooled, strict=False))
        return np.stack([features[index] for index in range(len(rows))])

    def from_ids(self, ids: Tensor) -> Tensor:
        """`ids` (n, t) are padded with -1."""
        return self._forward(ids.where(ids >= 0, self.tokenizer.pad_token_id or 0), ids >= 0)

    def _forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        output = self.network(input_ids=ids, attention_mask=mask.long(), output_hidden_states=True)
        states = _last_states(output, self.spec.layers)
        return torch.cat([_pool(state, mask, self.spec.pooling) for state in states], 1)

    def save(self, folder: Path) -> None:
        hugging_face.save(folder, self.network, self.tokenizer)


def _last_states(output: Any, layers: int) -> list[Tensor]:
    """`last_hidden_state` has had the final normalisation, which `hidden_states` may lack."""
    return [*output.hidden_states[-layers:-1], output.last_hidden_state]


def _ends(sequence: Any, most: int) -> Any:
    """At most `most` items, from both ends: a verdict often comes last, as does the end token."""
    if len(sequence) <= most:
        return sequence
    return sequence[: most - most // 2] + sequence[-(most // 2) :]
