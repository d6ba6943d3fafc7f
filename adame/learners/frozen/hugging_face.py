"""Loads encoders through transformers, from local safetensors files and with no remote code.

With no folder, each gives a tiny random stand-in, since even an architecture needs a download.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image

from adame.errors import InputError
from adame.learners.pretrained import load_transformer, quiet_transformers

_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_TINY: dict[str, Any] = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
_TINY_POSITIONS = 8192
_PREPROCESSOR, _PROCESSOR = "preprocessor_config.json", "processor_config.json"


@dataclass(frozen=True)
class Colours:
    """What a model wants done to RGB levels in [0, 1]. The defaults are ImageNet's."""

    image_mean: Sequence[float] = (0.485, 0.456, 0.406)
    image_std: Sequence[float] = (0.229, 0.224, 0.225)
    blue_first: bool = False
    """Reverse the channels, once they are standardised."""

    @classmethod
    def of_processor(cls, folder: Path) -> Self:
        """Processors have many keys and defaults for this, so we see what one does to colours."""
        from transformers import AutoImageProcessor

        if not (_json(folder / _PREPROCESSOR) or "image_processor" in _json(folder / _PROCESSOR)):
            return cls()
        plain = [Image.new("RGB", (64, 64), colour) for colour in ("black", "white", "red")]
        with quiet_transformers():
            processor = AutoImageProcessor.from_pretrained(folder, **_LOCAL)
            pixels = np.array(processor(images=plain)["pixel_values"], np.float64)
        black, white, red = pixels[..., pixels.shape[-2] // 2, pixels.shape[-1] // 2]
        blue_first = bool(np.isclose(red[0], black[0]))
        black, white = (black[::-1], white[::-1]) if blue_first else (black, white)
        std = 1 / (white - black)
        return cls((-black * std).round(6).tolist(), std.round(6).tolist(), blue_first)

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = _json(folder / _PREPROCESSOR)
        return cls(**{key: stored.get(key, usual) for key, usual in asdict(cls()).items()})

    def save(self, folder: Path) -> None:
        (folder / _PREPROCESSOR).write_text(json.dumps(asdict(self)))


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def image_network(model: str, folder: Path | None) -> Any:
    from transformers import Dinov2Config, Dinov2Model

    if folder is None:
        return Dinov2Model(Dinov2Config(image_size=32, patch_size=8, **_TINY))
    network = _load(folder)
    network = getattr(network, "vision_model", network)
    if network.main_input_name != "pixel_values":
        raise InputError(f"{model} does not read images. Choose an image model.")
    return unmasked(network)


def unmasked(network: Any) -> Any:
    """ViT-MAE shuffles its patches and drops most of them, even in evaluation. Stop both."""
    if network.config.model_type == "vit_mae":
        network.config.mask_ratio = 0.0
        network.register_forward_pre_hook(_in_order, with_kwargs=True)
    return network


def _in_order(network: Any, arguments: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The model sorts the patches by their `noise`."""
    images, side = options["pixel_values"], network.config.patch_size
    count = (images.shape[2] // side) * (images.shape[3] // side)
    noise = torch.arange(count, dtype=torch.float32, device=images.device)
    return arguments, options | {"noise": noise.expand(images.shape[0], -1)}


def text_network(model: str, folder: Path | None) -> tuple[Any, Any]:
    """The network and its tokenizer."""
    from transformers import AutoTokenizer

    if folder is None:
        return _tiny_text_network()
    network = _load(folder)
    if network.main_input_name != "input_ids":
        raise InputError(f"{model} does not read text. Choose a text model.")
    return network, AutoTokenizer.from_pretrained(folder, **_LOCAL)


def save(folder: Path, *parts: Any) -> None:
    with quiet_transformers():
        for part in parts:
            part.save_pretrained(folder)


def _load(folder: Path) -> Any:
    from transformers import AutoConfig, AutoModel, AutoModelForTextEncoding

    config = AutoConfig.from_pretrained(folder, **_LOCAL)
    # Of a model such as T5, only the encoder is wanted.
    halved = config.is_encoder_decoder or "EncoderModel" in str(config.architectures)
    loader = AutoModelForTextEncoding if halved else AutoModel
    return load_transformer(loader, str(folder), use_safetensors=True, local_files_only=True)


def _tiny_text_network() -> tuple[Any, Any]:
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    by_byte = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    by_byte.pre_tokenizer = pre_tokenizers.ByteLevel()
    config = BertConfig(
        vocab_size=len(alphabet),
        intermediate_size=64,
        max_position_embeddings=_TINY_POSITIONS,
        **_TINY,
    )
    return BertModel(config), PreTrainedTokenizerFast(tokenizer_object=by_byte)
