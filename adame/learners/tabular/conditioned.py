"""One model that has the domain as an input, and is asked as each domain in turn."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from adame.core.arrays import Bools, Floats, Ints
from adame.data.inputs import Features, Inputs, require_inputs
from adame.data.selection import take_inputs
from adame.learners.base import Fit, Learner, Model, Task, Workspace
from adame.learners.last_layer import feature_extractor
from adame.learners.model_folders import load_model, save_model
from adame.learners.rare_values import DOMAIN_COLUMN
from adame.learners.sharing import for_one_batch
from adame.provenance.storage import read_json, write_json

_AT_ONCE = 50_000


@dataclass(frozen=True, eq=False)
class DomainColumn:
    """Conditions a learner of tables on the domain, which it gets as one more column."""

    domains: Ints
    """(m,) each task row's domain, or -1 where the model must do without."""
    count: int

    def fit(self, learner: Learner, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        domains = np.full(len(task.inputs), -1)
        domains[task.rows] = self.domains
        table = require_inputs(task.inputs, Features, "A family in finetune.told")
        fit = learner.fit(replace(task, inputs=_with(table, domains, self.count)), workspace)
        return replace(fit, model=ConditionedModel(fit.model, self.count))


@dataclass(frozen=True, eq=False)
class ConditionedModel:
    format: ClassVar[str] = "told"
    model: Model
    count: int

    def scores(
        self, inputs: Inputs, rows: Ints, workspace: Workspace, wanted: Bools | None = None
    ) -> Floats:
        """(len(rows), (1 + p) × outputs) with no domain given, and then as each.

        With `wanted` (len(rows), 1 + p), the other scores are 0.
        """
        wanted = np.ones((len(rows), 1 + self.count), bool) if wanted is None else wanted
        parts, step = [], max(1, _AT_ONCE * len(rows) // max(int(wanted.sum()), 1))
        for first in range(0, max(len(rows), 1), step):
            workspace.progress(first, len(rows))
            block = slice(first, first + step)
            places, views = np.nonzero(wanted[block])
            parts.append(self._as_views(inputs, rows[block], places, views, workspace))
        scores = np.zeros((*wanted.shape, parts[0].shape[1]), np.float32)
        scores[wanted] = np.concatenate(parts)
        return scores.reshape(len(rows), wanted.shape[1] * scores.shape[2])

    def _as_views(
        self, inputs: Inputs, rows: Ints, places: Ints, views: Ints, workspace: Workspace
    ) -> Floats:
        """The scores of each of `rows[places]` as its view.

        A model that has `scores_as` reads a row once for all of its views.
        """
        if scores_as := getattr(self.model, "scores_as", None):
            scores: Floats = scores_as(inputs, rows, places, views - 1)
            return scores
        asked = self._asked(inputs, rows[places], views, workspace)
        return self.model.scores(asked, np.arange(len(places)), for_one_batch(workspace))

    def features(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Any:
        asked = self._asked(inputs, rows, np.zeros_like(rows), workspace)
        return self.model.features(asked, np.arange(len(rows)), for_one_batch(workspace))

    def feature_extractor(self) -> Self:
        return replace(self, model=feature_extractor(self.model))

    def _asked(self, inputs: Inputs, rows: Ints, views: Ints, workspace: Workspace) -> Features:
        """Each row as its view. The latest table is kept, since the next fold asks for it too."""
        table = require_inputs(inputs, Features, "This model")
        key = table, rows.tobytes(), views.tobytes(), self.count
        latest: tuple[Any, Features] | None = workspace.memo.get("asked")  # once: threads share it
        if latest is None or latest[0] != key:
            latest = key, _with(take_inputs(table, rows), views - 1, self.count)
        workspace.memo["asked"] = latest
        return latest[1]

    def save(self, folder: Path) -> None:
        write_json(folder / "told.json", {"count": self.count})
        save_model(self.model, folder / "base")

    def bundle(self, assets: Path) -> None:
        self.model.bundle(assets)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        return cls(load_model(folder / "base", assets), read_json(folder / "told.json")["count"])


def _with(table: Features, domains: Ints, count: int) -> Features:
    import pandas as pd  # not above: every fit imports this module, and only tables need pandas

    column = pd.Categorical.from_codes(domains, [str(number) for number in range(count)])
    # It is joined on, since inserting a column warns on a wide table.
    beside = pd.Series(column, table.frame.index, name=DOMAIN_COLUMN)
    return replace(table, frame=pd.concat([table.frame, beside], axis=1))
