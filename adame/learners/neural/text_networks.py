"""The networks that read text: the paper's self-attention network, and pretrained encoders."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from adame.arrays import Ints
from adame.data.inputs import Inputs, Texts, require_inputs
from adame.errors import InputError
from adame.learners.base import Task, Workspace
from adame.learners.hub import explain_download, quiet_transformers
from adame.learners.neural.architecture import Body, Reader, skip_rows

# Scripts that put no spaces between words are read a character at a time.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])"  # `\w` leaves out vowel signs
_WORD = re.compile(rf"{_LETTER}+(?:'{_LETTER}+)?|[^\s.,]")


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def fit_vocabulary(task: Task, size: int) -> list[str]:
    """The `size` words that occur in the most rows of the task, and in two at least."""
    texts = require_inputs(task.inputs, Texts, "This network").items
    counts = Counter(word for row in task.rows.tolist() for word in set(words(texts[row])))
    ranked = sorted((-count, word) for word, count in counts.items() if count > 1)
    return [word for _, word in ranked[:size]]


@dataclass(frozen=True)
class AttentionArchitecture:
    kind: ClassVar[str] = "attention"
    vocabulary: Sequence[str]
    max_tokens: int
    width: int
    heads: int
    depth: int
    dropout: float

    def build(self, stochastic_depth: float) -> Body:
        return _Attention(self, stochastic_depth)

    def reader(self, inputs: Inputs, workspace: Workspace, training: bool) -> Reader:
        known = {word: number for number, word in enumerate(self.vocabulary, start=1)}

        def encode(text: str) -> list[int]:
            # Token 0 opens every text, so that one with no known word still has a token.
            ids = [0, *(known[word] for word in words(text) if word in known)]
            excess = len(ids) - self.max_tokens
            if excess > 0:  # Writers sum up at the start and at the end.
                del ids[self.max_tokens // 2 : self.max_tokens // 2 + excess]
            return ids

        return _token_reader(inputs, encode)


class _Attention(Body):
    """Word embeddings, residual multi-head self-attention, and the mean over words."""

    def __init__(self, architecture: AttentionArchitecture, stochastic_depth: float) -> None:
        super().__init__()
        self.width, depth = architecture.width, architecture.depth
        self.dropout = architecture.dropout
        self.words = nn.Embedding(len(architecture.vocabulary) + 1, self.width)
        self.places = nn.Embedding(architecture.max_tokens, self.width)
        # A rare word gets few updates, so it must start near zero or it stays noise.
        nn.init.normal_(self.words.weight, std=0.02)
        nn.init.normal_(self.places.weight, std=0.02)
        self.layers = nn.ModuleList(
            _SelfAttention(self.width, architecture.heads, stochastic_depth * (layer + 1) / depth)
            for layer in range(depth)
        )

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


@dataclass(frozen=True)
class EncoderArchitecture:
    """transformers is imported only where it is used, as the image networks run without it."""

    kind: ClassVar[str] = "encoder"
    config: str
    """The model's `config.json`."""
    tokenizer: str
    """Its `tokenizer.json`."""
    max_tokens: int

    @classmethod
    def named(cls, model: str, max_tokens: int) -> Self:
        from transformers import AutoConfig, AutoTokenizer

        with quiet_transformers(), explain_download(model):
            config = AutoConfig.from_pretrained(model, trust_remote_code=False)
            tokenizer: Any = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
            stored = tokenizer.backend_tokenizer.to_str()
        if config.is_encoder_decoder:
            raise InputError(f"{model} has a decoder. Choose an encoder, such as a BERT.")
        positions = getattr(config, "max_position_embeddings", max_tokens)
        limit = min(tokenizer.model_max_length, positions)
        if max_tokens > limit:
            raise InputError(f"{model} reads at most {limit} tokens. Lower its max_tokens.")
        return cls(config.to_json_string(), stored, max_tokens)

    @classmethod
    def miniature(cls, vocabulary: Sequence[str], max_tokens: int) -> Self:
        """A BERT of two thin layers over whole words, which needs no download."""
        from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
        from transformers import BertConfig

        known = {word: number for number, word in enumerate(["[UNK]", *vocabulary])}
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
        return cls(config.to_json_string(), tokenizer.to_str(), max_tokens)

    def build(self, stochastic_depth: float) -> Body:
        from transformers import AutoConfig, AutoModel

        config = AutoConfig.for_model(**json.loads(self.config))
        model = AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False)
        return _Encoder(model, stochastic_depth)

    def build_pretrained(self, model: str, stochastic_depth: float) -> Body:
        from transformers import AutoModel

        with quiet_transformers(), explain_download(model):
            encoder = AutoModel.from_pretrained(model, dtype=torch.float32, trust_remote_code=False)
        return _Encoder(encoder, stochastic_depth)

    def reader(self, inputs: Inputs, workspace: Workspace, training: bool) -> Reader:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_tokens)

        def encode(text: str) -> list[int]:
            # The tokenizer refuses half of a surrogate pair, which scraped text can hold.
            return tokenizer.encode(text.encode(errors="replace").decode()).ids or [0]

        return _token_reader(inputs, encode)


class _Encoder(Body):
    """The mean of the encoder's last states."""

    def __init__(self, model: Any, stochastic_depth: float) -> None:
        super().__init__()
        self.model = model
        self.width = model.config.hidden_size
        layers = self._layers() if stochastic_depth else []
        for number, layer in enumerate(layers, start=1):
            layer.register_forward_hook(_skipper(stochastic_depth * number / len(layers)))

    def forward(self, ids: Tensor) -> Tensor:
        present = ids >= 0
        padded = ids.where(present, getattr(self.model.config, "pad_token_id", None) or 0)
        states = self.model(input_ids=padded, attention_mask=present.long()).last_hidden_state
        return _mean(states, present)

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
    return (tokens * present[:, :, None]).sum(1) / present.sum(1, keepdim=True)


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
