"""The trunk: any pretrained network, fine-tuned as the other neural learners are."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from adame.core.arrays import Ints
from adame.data.schema import Kind
from adame.learners.base import Task
from adame.learners.frozen.learner import Frozen
from adame.learners.neural.networks import Augment, Encoder, NetworkLearner, Timm, Training
from adame.learners.pretrained import timm_name
from adame.recipes.settings import setting

if TYPE_CHECKING:
    from adame.learners.neural.architecture import Body
    from adame.learners.trunk.branches import Branches


@dataclass(frozen=True)
class Trunk(NetworkLearner):
    """A network that is fine-tuned once. Its experts and Q share all of it but the last block."""

    reads: ClassVar[tuple[Kind, ...]] = ("image", "text")
    follows_gradients: ClassVar[bool] = False  # a gate of its own would be a second trunk

    kind: Literal["trunk"] = setting("trunk", "One fine-tuned network, shared by its experts.")
    model: str | None = setting(
        None,
        "A name in timm, a Hugging Face OWNER/NAME, or a folder. null takes the model of the best "
        "`frozen` family, or else that kind's default.",
    )
    part: Literal["text", "image"] = setting(
        "text", "Which part to read, in a table that has both."
    )
    pretrained: bool = setting(
        True, "With false, nothing is downloaded, and the weights are random."
    )
    size: int = setting(126, "The side that images are resized to, in pixels.", ge=16, le=4096)
    max_tokens: int = setting(128, "How many tokens to read from the start of a text.", ge=8)
    augment: Augment = setting(Augment(), "Random changes to training images.")
    train: Training = setting(
        Training(epochs=3, head_epochs=0.2, min_steps=40, batch_size=32, learning_rate=5e-5),
        "How the trunk is trained.",
    )
    adapt: Training = setting(
        Training(epochs=1, head_epochs=0, min_steps=10, batch_size=32, learning_rate=1e-4),
        "How each expert's copy of the last block is trained.",
    )

    @property
    def frozen(self) -> Frozen:
        """The same model before it is trained."""
        same = {name: getattr(self, name) for name in ("part", "pretrained", "size", "max_tokens")}
        return Frozen(model=self.model, **same)

    def starts_from(self, kind: Kind | None) -> list[str]:
        return self.frozen.starts_from(kind)

    def check(self) -> None:
        self.frozen.check()

    def build(self, task: Task) -> "Body":
        spec, train, pretrained = self.frozen.encoder(task.inputs.kind), self.train, self.pretrained
        if spec.kind == "text":
            return Encoder("encoder", spec.model, pretrained, spec.length, train).build(task)
        if name := timm_name(spec.model):
            return Timm("timm", name, pretrained, size=spec.length, train=train).build(task)
        from adame.learners.trunk.hub_images import pretrained_body

        return pretrained_body(spec, train.stochastic_depth)

    def branches(self, domains: Ints, count: int, flops: float) -> "Branches":
        from adame.learners.trunk.branches import Branches

        return Branches(domains, count, flops)

    def smoke(self) -> Self:
        small = self.frozen.smoke()
        return self._shortened(pretrained=False, size=small.size, max_tokens=small.max_tokens)
