"""The networks that read text: the paper's self-attention network, and pretrained encoders."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from adame.core.arrays import Ints
from adame.data.inputs import Inputs, Texts, require_inputs
from adame.errors import InputError
from adame.learners.base import Task, Workspace
from adame.learners.neural.architecture import Body, Reader, skip_rows
from adame.learners.neural.device import attention_for_any_length
from adame.learners.pretrained import (
    expanded,
    explain_download,
    load_transformer,
    quiet_transformers,
)
from adame.learners.rare_values import common_words, groups_of

# Scripts that put no spaces between words are read a character at a time.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])"  # `\w` leaves out vowel signs
WORD = re.compile(rf"{_LETTER}+(?:'{_LETTER}+)?|[^\s.,]")


def words(text: str) -> list[str]:
    return WORD.findall(text.lower())


def fit_vocabulary(task: Task, size: int) -> list[str]:
    """The `size` words that occur in the most rows of the task, and in three groups at least."""
    texts = require_inputs(task.inputs, Texts, "This network").items
    return common_words((words(texts[row]) for row in task.rows.tolist()), groups_of(task), size)


class AttentionBody(Body):
    """Word embeddings, residual multi-head self-attention, and the mean over words."""

    kind = "attention"

    def __init__(self, stochastic_depth: float = 0, **settings: Any) -> None:
        super().__init__(**settings)
        self.width, depth, self.dropout = settings["width"], settings["depth"], settings["dropout"]
        self.words = nn.Embedding(len(settings["vocabulary"]) + 1, self.width)
        self.places = nn.Embedding(settings["max_tokens"], self.width)
        # A rare word gets few updates, so it must start near zero or it stays noise.
        nn.init.normal_(self.words.weight, std=0.02)
        nn.init.normal_(self.places.weight, std=0.02)
        self.layers = nn.ModuleList(
            _SelfAttention(self.width, settings["heads"], stochastic_depth * (layer + 1) / depth)
            for layer in range(depth)
        )

    def reader(self, inputs: Inputs, workspace: Workspace, training: bool) -> Reader:
        known = {word: number for number, word in enumerate(self.settings["vocabulary"], 1)}
        most = self.settings["max_tokens"]

        def encode(text: str) -> list[int]:
            # Token 0 opens every text, so that one with no known word still has a token.
            ids = [0, *(known[word] for word in words(text) if word in known)]
            excess = len(ids) - most
            if excess > 0:  # Writers sum up at the start and at the end.
                del ids[most // 2 : most // 2 + excess]
            return ids

        return _token_reader(inputs, encode)

    def forward(self, ids: Tensor) -> Tensor:
        places = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        if self.training and self.dropout:
            # Dropped words are taken out, not masked, as the cost is quadratic in the length.
            kept = (ids >= 0) & (torch.rand(ids.shape, device=ids.device) >= self.dropout)
            kept[:, 0] = True
            places = (~kept).byte().argsort(dim=1, stable=True)[:, : int(kept.sum(1).max())]
            ids = ids.where(kept, -1).gather(1, places)
        present = ids >= 0
        tokens = self.words(ids.clamp(min=0)) + self.places(places)
        with attention_for_any_length():
            for layer in self.layers:
                tokens = layer(tokens, present)
        return _mean(tokens, present)

    def blocks(self) -> Sequence[Sequence[nn.Parameter]]:
        embeddings = [*self.words.parameters(), *self.places.parameters()]
        return [embeddings, *(list(layer.parameters()) for layer in self.layers)]


class _SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, skip: float) -> None:
        super().__init__()
        self.heads, self.skip = heads, skip
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)

    def forward(self, tokens: Tensor, present: Tensor) -> Tensor:
        projected = self.project(tokens).unflatten(2, (3, self.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        heard = functional.scaled_dot_product_attention(query, key, value, present[:, None, None])
        branch = self.merge(heard.transpose(1, 2).flatten(2))
        return tokens + skip_rows(branch, self.skip * self.training)


def encoder_settings(model: str, max_tokens: int) -> dict[str, Any]:
    """`config` and `tokenizer` are the texts of the model's JSON files."""
    from transformers import AutoConfig, AutoTokenizer

    with quiet_transformers(), explain_download(model):
        config = AutoConfig.from_pretrained(expanded(model), trust_remote_code=False)
        tokenizer: Any = AutoTokenizer.from_pretrained(expanded(model), trust_remote_code=False)
        stored = tokenizer.backend_tokenizer.to_str()
    if config.is_encoder_decoder:
        raise InputError(f"{model} has a decoder. Choose an encoder, such as a BERT.")
    positions = getattr(config, "max_position_embeddings", max_tokens)
    limit = min(tokenizer.model_max_length, positions)
    if max_tokens > limit:
        raise InputError(f"{model} reads at most {limit} tokens. Lower its max_tokens.")
    return {"config": config.to_json_string(), "tokenizer": stored, "max_tokens": max_tokens}


def miniature_settings(task: Task, max_tokens: int) -> dict[str, Any]:
    """A BERT of two thin layers over whole words, which needs no download."""
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
    from transformers import BertConfig

    known = {word: number for number, word in enumerate(["[UNK]", *fit_vocabulary(task, 2000)])}
    tokenizer = Tokenizer(models.WordLevel(known, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    config = BertConfig(
        vocab_size=len(known),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=max_tokens,
    )
    stored = tokenizer.to_str()
    return {"config": config.to_json_string(), "tokenizer": stored, "max_tokens": max_tokens}


class EncoderBody(Body):
    """The mean of the encoder's last states. Its weights are those of `source`, or random."""

    kind = "encoder"

    def __init__(self, stochastic_depth: float = 0, source: str = "", **settings: Any) -> None:
        from transformers import AutoConfig, AutoModel  # the image networks run without it

        super().__init__(**settings)
        if source:
            with explain_download(source):
                self.model = load_transformer(AutoModel, expanded(source))
        else:
            config = AutoConfig.for_model(**json.loads(settings["config"]))
            self.model = AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False)
        self.width = getattr(self.model.config, "hidden_size", 0)
        layers = self._layers() if stochastic_depth else []
        for number, layer in enumerate(layers, start=1):
            layer.register_forward_hook(_skipper(stochastic_depth * number / len(layers)))

    def reader(self, inputs: Inputs, workspace: Workspace, training: bool) -> Reader:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.settings["tokenizer"])
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.settings["max_tokens"])

        def encode(text: str) -> list[int]:
            # The tokenizer refuses half of a surrogate pair, which scraped text can hold.
            return tokenizer.encode(text.encode(errors="replace").decode()).ids or [0]

        return _token_reader(inputs, encode)

    def forward(self, ids: Tensor) -> Tensor:
        present = ids >= 0
        padded = ids.where(present, getattr(self.model.config, "pad_token_id", None) or 0)
        with attention_for_any_length():
            states = self.model(input_ids=padded, attention_mask=present.long()).last_hidden_state
        copies = states.unflatten(0, (ids.shape[0], -1))  # a trunk gives several of each row
        return _mean(copies, present[:, None]).flatten(0, 1)

    def blocks(self) -> Sequence[Sequence[nn.Parameter]]:
        """The embeddings, then each layer. What follows the last layer belongs to it."""
        firsts = {id(next(layer.parameters())) for layer in self._layers()}
        blocks: list[list[nn.Parameter]] = [[]]
        for weight in self.parameters():
            if id(weight) in firsts:
                blocks.append([])
            blocks[-1].append(weight)
        return blocks

    def _layers(self) -> list[nn.Module]:
        lists = [list(module) for module in self.modules() if isinstance(module, nn.ModuleList)]
        return max(lists, key=len) if lists else []


def _skipper(chance: float) -> Callable[[nn.Module, tuple[Any, ...], Any], Any]:
    """A forward hook that gives a transformer layer stochastic depth."""

    def hook(layer: nn.Module, arguments: tuple[Any, ...], output: Any) -> Any:
        if not layer.training:
            return output
        states = output[0] if isinstance(output, tuple) else output
        states = arguments[0] + skip_rows(states - arguments[0], chance)
        return (states, *output[1:]) if isinstance(output, tuple) else states

    return hook


def _mean(tokens: Tensor, present: Tensor) -> Tensor:
    return (tokens * present[..., None]).sum(-2) / present.sum(-1, keepdim=True)


def _token_reader(inputs: Inputs, encode: Callable[[str], Iterable[int]]) -> Reader:
    texts = require_inputs(inputs, Texts, "This network").items
    encoded: dict[int, Ints] = {}

    def read(rows: Ints) -> Ints:
        for row in rows.tolist():
            if row not in encoded:
                encoded[row] = np.fromiter(encode(texts[row]), np.int32)
        lines = [encoded[row] for row in rows.tolist()]
        ids = np.full((len(lines), max(map(len, lines))), -1, np.int64)
        for padded, line in zip(ids, lines, strict=True):
            padded[: len(line)] = line
        return ids

    return read
