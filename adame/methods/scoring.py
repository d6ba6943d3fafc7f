"""Members' scores on new examples, with each model run at most once on each example."""

from typing import Any

import numpy as np

from adame.core.arrays import Bools, Floats, Ints
from adame.data.inputs import Inputs
from adame.jobs.job import Trained
from adame.learners.base import Workspace
from adame.methods.ensemble import Ensemble
from adame.methods.members import Member


class BatchScores:
    """Runs models on examples of one `Inputs`, and remembers their logits."""

    def __init__(self, inputs: Inputs, workspace: Workspace) -> None:
        self.inputs, self.workspace = inputs, workspace
        self.runs = 0
        """How many (model, row) pairs have been scored."""
        self._known: dict[str, tuple[Floats, Bools]] = {}

    def of(self, member: Member, rows: Ints | None = None, folds: int | None = None) -> Floats:
        """(len(rows), outputs) the mean of the member's first `folds` models. None is all."""
        rows = np.arange(len(self.inputs)) if rows is None else rows
        return member.scores([self._logits(trained, rows) for trained in member.models[:folds]])

    def ask(self, ensemble: Ensemble, mixing: Floats) -> None:
        """Run conditioned models only as the domains that `mixing`, from `gated`, weighs."""
        rows, weights = np.arange(len(self.inputs)), ensemble.member_weights(mixing)
        for group in ensemble.conditioned_members:
            members = [ensemble.members[index] for index in group]
            for trained in members[0].models:
                model: Any = trained.load()
                views = np.eye(1 + model.count)[[member.block for member in members]]
                wanted = (
                    np.ones((len(rows), 1)) * abs(weights[:, group]) @ views > ensemble.negligible
                )
                logits = model.scores(self.inputs, rows, self.workspace, wanted)
                self._known[trained.key] = logits, np.ones(len(rows), bool)
                self.runs += len(rows)

    def _logits(self, trained: Trained, rows: Ints) -> Floats:
        known, done = self._known.get(trained.key, (None, np.zeros(len(self.inputs), bool)))
        if len(new := rows[~done[rows]]) or known is None:
            logits = trained.load().scores(self.inputs, new, self.workspace)
            known = np.empty((len(done), logits.shape[1]), np.float32) if known is None else known
            known[new], done[new] = logits, True
            self._known[trained.key] = known, done
            self.runs += len(new)
        # Many members may view one model, and each would copy all of its columns.
        return known if len(rows) == len(known) and (np.diff(rows) > 0).all() else known[rows]
