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
    part: Literal["text", "image"] = setting(
        "text", "Which part to read, in a table that has both."
    )
    pretrained: bool = setting(
        True, "With false, nothing is downloaded, and the weights are random."
    )
    size: int = setting(126, "The side that images are resized to, in pixels.", ge=16, le=4096)
    max_tokens: int = setting(128, "How many tokens to read, from both ends of a text.", ge=8)
    prefix: str | None = setting(
        None, "Words to put before each text. With null, only E5 models get any ('query: ')."
    )
    pooling: Literal["first", "mean", "both"] = setting(
        "both",
        "Which of a transformer's tokens give the features: the first, the mean of the rest, or "
        "both.",
    )
    layers: int = setting(4, "How many last layers give features, if the model shows them.", ge=1)
    head: Literal["linear", "rbf"] = setting(
        "linear", "rbf adds a Gaussian kernel to the linear head."
    )
    landmarks: int = setting(1024, "How many points approximate the kernel.", ge=1, le=16_384)
    gamma: float = setting(
        1.0, "The kernel is exp(-gamma * squared distance), on features of length 1.", gt=0
    )
    penalty: float = setting(0.3, "The L2 penalty, which is added to the sum of the losses.", gt=0)
    adapt_penalty: float = setting(
        0.1, "The L2 penalty on an expert's distance from the all-domain model.", gt=0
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
