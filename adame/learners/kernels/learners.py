"""Kernel machines on descriptions of small images."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

from adame.data.schema import Kind
from adame.errors import InputError
from adame.learners.base import Task, Workspace
from adame.learners.heads.model import Featuriser, HeadLearner
from adame.recipes.settings import setting

_MOST_VALUES = 1 << 29


@dataclass(frozen=True)
class _KernelMachine(HeadLearner):
    reads: ClassVar[tuple[Kind, ...]] = ("image",)

    kind: str
    ignore_polarity: bool = setting(
        False, "Treat an image and its negative alike, as suits digits."
    )
    landmarks: int = setting(2048, "How many points approximate the kernel.", ge=1, le=16_384)
    gamma: float = setting(
        1.0, "The kernel is exp(-gamma * squared distance), on features of length 1.", gt=0
    )
    penalty: float = setting(0.03, "The L2 penalty, which is added to the sum of the losses.", gt=0)


@dataclass(frozen=True)
class Hog(_KernelMachine):
    """A kernel machine on histograms of oriented gradients (Dalal and Triggs, 2005). It suits
    small images with a centred subject.

    It errs on other examples than a network does.
    """

    kind: Literal["hog"] = setting("hog", "A kernel machine on histograms of oriented gradients.")
    size: int = setting(32, "The side that images are resized to, in pixels.", ge=8, le=512)
    cells: int = setting(8, "Histograms along each side of the image.", ge=1, le=32)
    adapt_penalty: float = setting(
        0.03, "The L2 penalty on an expert's distance from the all-domain model.", gt=0
    )

    def __post_init__(self) -> None:
        if self.cells > self.size:
            raise InputError(f"cells is {self.cells}. Make it at most size, {self.size}.")

    def featuriser(self, task: Task, workspace: Workspace) -> Featuriser:
        from adame.learners.kernels.descriptors import Histograms, HogFeatures

        histograms = Histograms(self.size, self.cells, signed=not self.ignore_polarity)
        return HogFeatures.fit(histograms, task, workspace, self.landmarks, self.gamma)

    def smoke(self) -> Self:
        return replace(self, landmarks=min(self.landmarks, 64))


@dataclass(frozen=True)
class Patches(_KernelMachine):
    """A kernel machine on filters that k-means finds in patches (Coates, Lee and Ng, 2011). It
    suits small images and little data.

    It adds variety to a pool, as it errs where CNNs do not.
    """

    kind: Literal["patches"] = setting(
        "patches", "A kernel machine on filters that are learnt from patches, without labels."
    )
    size: int = setting(32, "The side that images are resized to, in pixels.", ge=8, le=128)
    side: int = setting(6, "The side of a patch, in pixels.", ge=2, le=16)
    filters: int = setting(64, "How many filters are learnt.", ge=1, le=1024)
    cells: int = setting(5, "Regions along each side in which responses are averaged.", ge=1, le=16)
    adapt_penalty: float = setting(
        0.1, "The L2 penalty on an expert's distance from the all-domain model.", gt=0
    )

    def __post_init__(self) -> None:
        if self.side + self.cells - 1 > self.size:
            raise InputError(
                f"{self.cells} cells of patches of side {self.side} do not fit in {self.size} "
                f"pixels. Lower cells or side, or make size at least {self.side + self.cells - 1}."
            )
        width = self.filters * self.cells**2 * (1 if self.ignore_polarity else 2)
        if width * self.landmarks > _MOST_VALUES:
            raise InputError(
                f"{self.landmarks:,} landmarks of {width:,} features each would take "
                f"{8 * width * self.landmarks / 1e9:.0f} GB. Lower filters, cells or landmarks."
            )

    def featuriser(self, task: Task, workspace: Workspace) -> Featuriser:
        from adame.learners.kernels.descriptors import FilterBank, PatchFeatures

        bank = FilterBank.learn(
            task,
            workspace,
            size=self.size,
            side=self.side,
            count=self.filters,
            cells=self.cells,
            signed=not self.ignore_polarity,
        )
        return PatchFeatures.fit(bank, task, workspace, self.landmarks, self.gamma)

    def smoke(self) -> Self:
        return replace(self, filters=min(self.filters, 8), landmarks=min(self.landmarks, 64))
