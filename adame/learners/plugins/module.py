"""`kind: torch`: a function that returns an `nn.Module`, as a learner."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from adame.data.schema import Kind
from adame.learners.base import Fit, Model, Task, Workspace
from adame.learners.neural.networks import Augment, NetworkLearner, Training
from adame.provenance import plugins
from adame.recipes.settings import setting


@dataclass(frozen=True)
class Torch(NetworkLearner):
    """Your own PyTorch module, trained and adapted as the built-in networks are."""

    reads: ClassVar[tuple[Kind, ...]] = ("image", "table")
    kind: Literal["torch"] = setting("torch", "Your own PyTorch module.")
    model: str = setting(
        "",
        "Required. A `module:function` that takes the number of outputs and returns an "
        "`nn.Module`.",
    )
    params: dict[str, Any] = field(
        default_factory=dict, metadata={"description": "Further arguments of that function."}
    )
    size: int = setting(32, "The side that images are resized to, in pixels.", ge=1, le=4096)
    augment: Augment = setting(Augment(), "Random changes to training images.")
    train: Training = setting(
        Training(epochs=10, head_epochs=0, min_steps=200, batch_size=32, learning_rate=3e-3),
        "How a new network is trained.",
    )
    adapt: Training = setting(
        Training(epochs=4, head_epochs=0, min_steps=50, batch_size=32, learning_rate=1e-3),
        "How it is adapted into an expert, a candidate or the gate.",
    )

    def __post_init__(self) -> None:
        plugins.check_target("model", self.model)
        super().__post_init__()

    @property
    def code(self) -> str:
        return self.model

    def build(self, task: Task) -> Any:
        from adame.learners.plugins.module_network import module_body

        return module_body(self.model, self.params, self.size, task)

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        with plugins.blamed(self.model):
            return super().fit(task, workspace, start)

    def smoke(self) -> Self:
        """The size stays, since the module may read no other."""
        return self._shortened()
