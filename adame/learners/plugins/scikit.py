"""`kind: sklearn`: any scikit-learn estimator as a learner."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from adame.data.schema import Kind
from adame.errors import InputError
from adame.learners.base import Fit, Model, Task, Workspace
from adame.provenance import plugins
from adame.recipes.settings import setting


@dataclass(frozen=True)
class Sklearn:
    """Any scikit-learn estimator. An expert is fitted anew, on its domain alone."""

    reads: ClassVar[tuple[Kind, ...]] = ("image", "text", "table")
    follows_gradients: ClassVar[bool] = False
    stoppable: ClassVar[bool] = False

    kind: Literal["sklearn"] = setting("sklearn", "Any scikit-learn estimator.")
    estimator: str = setting(
        "sklearn.linear_model:LogisticRegression",
        "`module:Name` of its class, or of a function that returns one.",
    )
    params: dict[str, Any] = field(
        default_factory=dict, metadata={"description": "The arguments of that class or function."}
    )
    inputs: Literal["auto", "numbers", "raw"] = setting(
        "auto",
        "`numbers` imputes missing values, one-hot encodes categories and turns texts into "
        "TF-IDF. `raw` passes the data frame or the texts. `auto` is `raw` for texts in a "
        "Pipeline, and for a Pipeline that starts with a ColumnTransformer.",
    )
    size: int = setting(16, "Images are resized to this side, and flattened.", ge=1, le=512)

    def __post_init__(self) -> None:
        plugins.check_target("estimator", self.estimator)

    @property
    def code(self) -> str:
        return self.estimator

    def check(self) -> None:
        self._make()

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        from adame.learners.plugins.scikit_model import fit_estimator, with_encoder

        estimator = with_encoder(self._make(), task, self.inputs)
        with plugins.blamed(self.estimator):
            return fit_estimator(estimator, task, workspace, self.size)

    def smoke(self) -> Self:
        return self

    def _make(self) -> Any:
        estimator = plugins.make(self.estimator, **self.params)
        if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
            raise InputError(f"{self.estimator} gave {estimator!r}, which is no estimator.")
        return estimator


@dataclass(frozen=True, eq=False)
class Instance:
    """An estimator that a Python caller built. It gets the caller's `X` as it is."""

    reads: ClassVar[tuple[Kind, ...]] = Sklearn.reads
    follows_gradients: ClassVar[bool] = False
    stoppable: ClassVar[bool] = False
    estimator: Any

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        from adame.learners.plugins.scikit_model import fit_estimator

        return fit_estimator(self.estimator, task, workspace)
