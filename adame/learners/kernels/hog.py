"""A kernel machine on histograms of oriented gradients (Dalal and Triggs, 2005)."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

from adame.data.inputs import Kind
from adame.errors import InputError
from adame.learners.base import Fit, Model, Task, Workspace
from adame.learners.type_checks import require_start
from adame.settings import setting


@dataclass(frozen=True)
class Hog:
    """For small images with a centred subject. It errs on other rows than a network does."""

    reads: ClassVar[tuple[Kind, ...]] = ("image",)

    kind: Literal["hog"] = setting("hog", "A kernel machine on histograms of oriented gradients.")
    size: int = setting(32, "The side that images are resized to, in pixels.", ge=8, le=512)
    cells: int = setting(8, "Histograms along each side of the image.", ge=1, le=32)
    ignore_polarity: bool = setting(
        False, "See the same shapes in an image and in its negative, as suits digits."
    )
    landmarks: int = setting(2048, "Training rows that span the kernel.", ge=1, le=16_384)
    gamma: float = setting(
        1.0, "The kernel is exp(-gamma * squared distance), on features of length 1.", gt=0
    )
    penalty: float = setting(0.03, "L2 penalty on the weights, against the summed loss.", gt=0)
    adapt_penalty: float = setting(
        0.03, "L2 penalty on an adapted model's distance from the one that it starts at.", gt=0
    )

    def __post_init__(self) -> None:
        if self.cells > self.size:
            raise InputError(f"cells is {self.cells}. Make it at most size, {self.size}.")

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        from adame.learners.kernels.hog_model import Histograms, HogFeatures, HogModel

        if start is not None:
            return require_start(start, HogModel).adapt(task, workspace, self.adapt_penalty)
        histograms = Histograms(self.size, self.cells, signed=not self.ignore_polarity)
        features = HogFeatures.fit(histograms, task, workspace, self.landmarks, self.gamma)
        fit = HogModel.train(features, task, workspace, self.penalty)
        return replace(fit, flops=fit.flops + features.kernel.flops(len(task.rows)))

    def smoke(self) -> Self:
        return replace(self, landmarks=min(self.landmarks, 64))
