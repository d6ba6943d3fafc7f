"""A head on the features of a pretrained encoder that stays as it is."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

from adame.data.schema import Kind
from adame.learners.base import Task, Workspace
from adame.learners.heads.model import Featuriser, HeadLearner
from adame.learners.pretrained import EncoderSpec, locate, weights_name
from adame.recipes.settings import setting

_USUAL_MODELS = {"image": "facebook/dinov2-small", "text": "intfloat/e5-small-v2"}


@dataclass(frozen=True)
class Frozen(HeadLearner):
    """A linear or kernel head on frozen features, which are computed once for all heads."""

    reads: ClassVar[tuple[Kind, ...]] = ("image", "text")

    kind: Literal["frozen"] = setting("frozen", "A head on a frozen pretrained encoder.")
    model: str | None = setting(
        None,
        "A name in timm, a Hugging Face OWNER/NAME, or a folder. null takes "
        "facebook/dinov2-small for images and intfloat/e5-small-v2 for text.",
    )
    part: Literal["text", "image"] = setting("text", "What it reads of a table that has either.")
    pretrained: bool = setting(
        True, "false downloads nothing: timm models get random weights, others a tiny stand-in."
    )
    size: int = setting(126, "The side that images are resized to, in pixels.", ge=16, le=4096)
    max_tokens: int = setting(128, "Tokens read of each text, from its two ends.", ge=8)
    prefix: str | None = setting(
        None, "Put before each text. null gives E5 models 'query: ', and others nothing."
    )
    pooling: Literal["first", "mean", "both"] = setting(
        "both", "Of a transformer's tokens: the first (class) token, the mean of the rest, or both."
    )
    layers: int = setting(4, "How many last layers give features, if the model shows them.", ge=1)
    head: Literal["linear", "rbf"] = setting(
        "linear", "rbf adds a Gaussian kernel to the linear head."
    )
    landmarks: int = setting(
        1024, "Points that span the kernel, each the mean of three similar rows.", ge=1, le=16_384
    )
    gamma: float = setting(
        1.0, "The kernel is exp(-gamma * squared distance), on features of length 1.", gt=0
    )
    penalty: float = setting(0.3, "L2 penalty on the weights, against the summed loss.", gt=0)
    adapt_penalty: float = setting(
        0.1, "L2 penalty on an adapted model's distance from the one that it starts at.", gt=0
    )

    def starts_from(self, kind: Kind | None) -> list[str]:
        kinds = (self.reads if kind is None else [kind]) if self.pretrained else []
        return [weights_name(self.encoder(part).model) for part in kinds]

    def check(self) -> None:
        """Raise InputError for a model that cannot be found. It may download the weights."""
        if self.model is not None:
            locate(self.model, self.pretrained)

    def featuriser(self, task: Task, workspace: Workspace) -> Featuriser:
        from adame.learners.frozen.model import FrozenFeatures

        features = FrozenFeatures.fit(self.encoder(task.inputs.kind), task, workspace)
        if self.head == "rbf":
            return features.with_kernel(task, workspace, self.landmarks, self.gamma)
        return features

    def encoder(self, kind: Kind) -> EncoderSpec:
        """The settings that matter for inputs of `kind`."""
        kind = self.part if kind == "table" else kind
        model = self.model or _USUAL_MODELS[kind]
        length, prefix = self.size, ""
        if kind == "text":
            usual = "query: " if "e5" in model.rpartition("/")[2].lower().split("-") else ""
            length, prefix = self.max_tokens, usual if self.prefix is None else self.prefix
        return EncoderSpec(kind, model, self.pretrained, length, prefix, self.pooling, self.layers)

    def smoke(self) -> Self:
        return replace(
            self,
            pretrained=False,
            size=min(self.size, 32),
            max_tokens=min(self.max_tokens, 32),
            landmarks=min(self.landmarks, 64),
        )
