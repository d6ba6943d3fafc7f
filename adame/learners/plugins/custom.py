"""`kind: "module:Name"`: a learner from a project's folder, or from an installed package."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Inputs
from adame.data.schema import Kind
from adame.errors import InputError
from adame.learners.base import Fit, Model, Task, Workspace
from adame.provenance import plugins
from adame.provenance.storage import read_json, write_json


@dataclass(frozen=True)
class Custom:
    """Stands for the learner until it is needed, so that reading `params.yaml` runs no code."""

    kind: str
    params: dict[str, Any]
    """The arguments of its class."""
    smoking: bool = False

    @property
    def code(self) -> str:
        return plugins.find("learners", self.kind) or self.kind

    @property
    def reads(self) -> tuple[Kind, ...]:
        return tuple(getattr(self._make(), "reads", ("image", "text", "table")))

    @property
    def follows_gradients(self) -> bool:
        return bool(getattr(self._make(), "follows_gradients", False))

    @property
    def stoppable(self) -> bool:
        return bool(getattr(self._make(), "stoppable", False))

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        with plugins.blamed(self.kind):
            parent = start.model if isinstance(start, CustomModel) else start
            fit = self._make().fit(task, workspace, parent)
        if not isinstance(fit, Fit):
            raise InputError(f"{self.kind}.fit returned {fit!r}. Return Fit(model).")
        ours = type(fit.model).__module__.startswith("adame.")
        return fit if ours else replace(fit, model=CustomModel(fit.model, task.outputs))

    def smoke(self) -> Self:
        return replace(self, smoking=True)

    def _make(self) -> Any:
        learner = plugins.make(self.code, **self.params)
        if not hasattr(learner, "fit") or hasattr(learner, "get_params"):
            raise InputError(
                f"{self.kind} has no method fit(task, workspace, start). For a scikit-learn "
                f"estimator, write {{kind: sklearn, estimator: '{self.code}'}}."
            )
        return learner.smoke() if self.smoking and hasattr(learner, "smoke") else learner


@dataclass(frozen=True, eq=False)
class CustomModel:
    """A plugin's model, which needs only `scores`, `save` and `load`."""

    format: ClassVar[str] = "custom"
    model: Any
    outputs: int

    @property
    def target(self) -> str:
        return f"{type(self.model).__module__}:{type(self.model).__qualname__}"

    def scores(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        shape = len(rows), self.outputs
        with plugins.blamed(self.target):
            found = self.model.scores(inputs, rows, workspace) if len(rows) else np.empty(shape)
            scores = np.asarray(found, np.float32)
        if scores.shape != shape:
            raise InputError(
                f"{self.target}.scores gave the shape {scores.shape}. Give task.outputs scores "
                f"for each of `rows`: {shape}."
            )
        return scores

    def features(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Any:
        return getattr(self.model, "features", self.scores)(inputs, rows, workspace)

    def save(self, folder: Path) -> None:
        write_json(folder / "class.json", {"class": self.target, "outputs": self.outputs})
        with plugins.blamed(self.target):
            self.model.save(folder)

    def bundle(self, assets: Path) -> None:
        getattr(self.model, "bundle", lambda assets: None)(assets)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        stored = read_json(folder / "class.json")
        with plugins.blamed(stored["class"]):
            return cls(plugins.load(stored["class"]).load(folder, assets), stored["outputs"])
