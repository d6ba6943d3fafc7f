"""Loads encoders through transformers, from local safetensors files and with no remote code.

With no folder, each gives a tiny random stand-in, since even an architecture needs a download.
"""

from pathlib import Path
from typing import Any

import torch

from adame.errors import InputError
from adame.learners.pretrained import quiet_transformers

_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_TINY: dict[str, Any] = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
_TINY_POSITIONS = 8192


def image_network(model: str, folder: Path | None) -> Any:
    from transformers import Dinov2Config, Dinov2Model

    if folder is None:
        return Dinov2Model(Dinov2Config(image_size=32, patch_size=8, **_TINY))
    network = _load(folder)
    network = getattr(network, "vision_model", network)
    if network.main_input_name != "pixel_values":
        raise InputError(f"{model} does not read images. Choose an image model.")
    return network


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
    with quiet_transformers():
        network, report = (AutoModelForTextEncoding if halved else AutoModel).from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **_LOCAL
        )
    missing = sorted(key for key in report["missing_keys"] if "pooler" not in key)
    if missing:
        raise ValueError(f"its weights lack {missing[0]}.")
    return network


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
