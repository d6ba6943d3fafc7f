"""Which encoder gives the features, and how it is run."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from adame.data.schema import Kind

Pooling: TypeAlias = Literal["first", "mean", "both"]


@dataclass(frozen=True)
class EncoderSpec:
    """All that decides an example's features. Heads with equal specs share them."""

    kind: Kind
    model: str
    pretrained: bool
    length: int
    """An image's side in pixels, or the most tokens of a text."""
    prefix: str
    pooling: Pooling
    layers: int
    revision: str | None = None
    """The hub's commit, or the hash of a local folder. None until the weights are first read."""
    precision: str = "fp32"
    as_published: bool = True
    """Follow all the settings that were saved with the weights. Otherwise a timm model gets its
    architecture's, and any other only the mean and spread in its `preprocessor_config.json`."""
