"""The neural learners. Their modules import torch, so each is imported where it is used."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from adame.data.schema import Kind
from adame.errors import InputError
from adame.learners.base import Fit, Task, Workspace
from adame.learners.neural.training.params import Augment, Training
from adame.recipes.settings import setting

if TYPE_CHECKING:
    from adame.learners.neural.architecture import Body

__all__ = ["Attention", "Augment", "Cnn", "Encoder", "Timm", "Training"]

_TRAIN = "How a new network is trained."
_ADAPT = "How it is adapted into an expert, a candidate or the gate."
_AUGMENT = "Random changes to training images."
_SMOKE_SIZE = 32
_SMOKE_TOKENS = 32


class NetworkLearner:
    """What the networks share. A subclass is a dataclass that gives both sections a default."""

    reads: ClassVar[tuple[Kind, ...]]
    train: Training
    adapt: Training

    def __post_init__(self) -> None:
        # A section that is partly given keeps the length and the rate that suit its learner.
        for name in ("train", "adapt"):
            usual = getattr(type(self), name)
            object.__setattr__(self, name, getattr(self, name).filled_from(usual))

    def build(self, task: Task) -> "Body":
        """A new network's body, with the weights that training starts at."""
        raise NotImplementedError

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        from adame.learners.neural.training.loop import fit_network

        return fit_network(self, task, workspace, start)

    def _shortened(self, **smaller: Any) -> Self:
        learner: Any = self
        short: Self = replace(
            learner, train=self.train.smoke(), adapt=self.adapt.smoke(), **smaller
        )
        return short


@dataclass(frozen=True)
class Cnn(NetworkLearner):
    """A small convolutional network, trained from random weights."""

    reads: ClassVar[tuple[Kind, ...]] = ("image",)
    kind: Literal["cnn"] = setting("cnn", "A small convolutional network, from random weights.")
    size: int = setting(32, "The side that images are resized to, in pixels.", ge=8, le=1024)
    width: int = setting(16, "Channels of the first stage; each later one doubles them.", ge=1)
    depth: int = setting(2, "Convolutions in each of the two later stages.", ge=1)
    ignore_polarity: bool = setting(
        False, "Treat an image and its negative alike, as suits digits."
    )
    augment: Augment = setting(Augment(), _AUGMENT)
    train: Training = setting(
        Training(epochs=10, head_epochs=0, min_steps=100, batch_size=32, learning_rate=1e-2), _TRAIN
    )
    adapt: Training = setting(
        Training(epochs=4, head_epochs=0, min_steps=30, batch_size=32, learning_rate=2e-3), _ADAPT
    )

    def build(self, task: Task) -> "Body":
        from adame.learners.neural.image_networks import CnnBody

        shape = self.size, self.width, self.depth, self.ignore_polarity
        return CnnBody(*shape, self.train.stochastic_depth)

    def smoke(self) -> Self:
        return self._shortened(size=min(self.size, _SMOKE_SIZE))


@dataclass(frozen=True)
class Timm(NetworkLearner):
    """A model from timm, fine-tuned under a new last layer, which trains alone at first."""

    reads: ClassVar[tuple[Kind, ...]] = ("image",)
    kind: Literal["timm"] = setting("timm", "A fine-tuned image model from timm.")
    model: str = setting("resnet18.a1_in1k", "The model's name in timm.", min_length=1)
    pretrained: bool = setting(True, "Start from the published weights, and not random ones.")
    smoke_model: str | None = setting(
        None, "A smaller model for `smoke` to train instead; null keeps `model`.", min_length=1
    )
    size: int | None = setting(
        None, "The side of training images, in pixels; null takes the model's.", ge=8, le=4096
    )
    test_size: int | None = setting(
        None, "The side of scored images; null takes size, or else the model's.", ge=8, le=4096
    )
    augment: Augment = setting(Augment(), _AUGMENT)
    train: Training = setting(
        Training(epochs=4, head_epochs=1, min_steps=40, batch_size=32, learning_rate=5e-4), _TRAIN
    )
    adapt: Training = setting(
        Training(epochs=2, head_epochs=0, min_steps=20, batch_size=32, learning_rate=1e-4), _ADAPT
    )

    def starts_from(self, kind: Kind | None) -> list[str]:
        return [f"timm/{self.model}"] if self.pretrained else []

    def check(self) -> None:
        """Raise InputError for a name that timm lacks, or weights that cannot be downloaded."""
        from adame.learners.neural.image_networks import TimmBody, timm_settings

        settings = timm_settings(self.model, self.size, self.test_size)
        if self.pretrained:
            TimmBody(pretrained=True, **settings)

    def build(self, task: Task) -> "Body":
        from adame.learners.neural.image_networks import TimmBody, timm_settings

        settings = timm_settings(self.model, self.size, self.test_size)
        return TimmBody(self.train.stochastic_depth, self.pretrained, **settings)

    def smoke(self) -> Self:
        model, size = self.smoke_model or self.model, min(self.size or _SMOKE_SIZE, _SMOKE_SIZE)
        return self._shortened(model=model, pretrained=False, size=size, test_size=None)


@dataclass(frozen=True)
class Attention(NetworkLearner):
    """The paper's multi-head self-attention network, over the words seen in training."""

    reads: ClassVar[tuple[Kind, ...]] = ("text",)
    kind: Literal["attention"] = setting("attention", "A small self-attention network for text.")
    vocabulary: int = setting(10_000, "How many of the commonest words are known.", ge=1)
    max_tokens: int = setting(
        256, "How many words to read, from both ends of a text.", ge=2, le=8192
    )
    width: int = setting(32, "The length of a word's vector.", ge=1)
    heads: int = setting(2, "Attention heads. They must divide the width.", ge=1)
    depth: int = setting(1, "Self-attention layers.", ge=1)
    dropout: float = setting(0.7, "The share of words left out in training.", ge=0, lt=1)
    train: Training = setting(
        Training(epochs=5, head_epochs=0, min_steps=100, batch_size=32, learning_rate=5e-3), _TRAIN
    )
    adapt: Training = setting(
        Training(epochs=2, head_epochs=0, min_steps=20, batch_size=32, learning_rate=1e-3), _ADAPT
    )

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise InputError(f"width is {self.width}. Make it a multiple of heads, {self.heads}.")
        super().__post_init__()

    def build(self, task: Task) -> "Body":
        from adame.learners.neural.text_networks import AttentionBody, fit_vocabulary

        names = "max_tokens", "width", "heads", "depth", "dropout"
        settings = {"vocabulary": fit_vocabulary(task, self.vocabulary)}
        settings |= {name: getattr(self, name) for name in names}
        return AttentionBody(self.train.stochastic_depth, **settings)

    def smoke(self) -> Self:
        return self._shortened(max_tokens=min(self.max_tokens, _SMOKE_TOKENS))


@dataclass(frozen=True)
class Encoder(NetworkLearner):
    """A text encoder from Hugging Face, fine-tuned under a new last layer."""

    reads: ClassVar[tuple[Kind, ...]] = ("text",)
    kind: Literal["encoder"] = setting("encoder", "A fine-tuned text encoder from Hugging Face.")
    model: str = setting(
        "distilbert/distilbert-base-uncased", "The model's name, or its folder.", min_length=1
    )
    pretrained: bool = setting(
        True, "With false, nothing is downloaded, and a tiny random BERT is used."
    )
    max_tokens: int = setting(128, "How many tokens to read from the start of a text.", ge=4)
    train: Training = setting(
        Training(epochs=2, head_epochs=0.1, min_steps=40, batch_size=16, learning_rate=5e-5), _TRAIN
    )
    adapt: Training = setting(
        Training(epochs=1, head_epochs=0, min_steps=20, batch_size=16, learning_rate=2e-5), _ADAPT
    )

    def starts_from(self, kind: Kind | None) -> list[str]:
        return [self.model] if self.pretrained else []

    def check(self) -> None:
        """Raise InputError if the model cannot be loaded, or cannot read `max_tokens` tokens."""
        from adame.learners.neural.text_networks import EncoderBody, encoder_settings

        if self.pretrained:
            EncoderBody(source=self.model, **encoder_settings(self.model, self.max_tokens))

    def build(self, task: Task) -> "Body":
        from adame.learners.neural import text_networks as text

        if self.pretrained:
            source, settings = self.model, text.encoder_settings(self.model, self.max_tokens)
        else:
            source, settings = "", text.miniature_settings(task, self.max_tokens)
        return text.EncoderBody(self.train.stochastic_depth, source, **settings)

    def smoke(self) -> Self:
        return self._shortened(pretrained=False, max_tokens=min(self.max_tokens, _SMOKE_TOKENS))
