"""Members' scores on new rows, with each model run at most once on each row."""

import numpy as np

from adame.arrays import Bools, Floats, Ints
from adame.data.inputs import Inputs
from adame.learners.base import Workspace
from adame.methods.members import Member, mean_scores


class BatchScores:
    """Runs models on rows of one `Inputs`, and remembers their logits."""

    def __init__(self, inputs: Inputs, workspace: Workspace) -> None:
        self.inputs, self.workspace = inputs, workspace
        self.runs = 0
        """How many (model, row) pairs have been scored."""
        self._known: dict[str, tuple[Floats, Bools]] = {}

    def of(self, member: Member, rows: Ints | None = None, folds: int | None = None) -> Floats:
        """(len(rows), outputs) the mean of the member's first `folds` models. None is all."""
        rows = np.arange(len(self.inputs)) if rows is None else rows
        logits = []
        for trained in member.models[:folds]:
            if trained.key not in self._known:
                empty = np.empty((len(self.inputs), member.outputs), np.float32)
                self._known[trained.key] = empty, np.zeros(len(empty), bool)
            known, done = self._known[trained.key]
            if len(new := rows[~done[rows]]):
                known[new] = trained.load().scores(self.inputs, new, self.workspace)
                done[new] = True
                self.runs += len(new)
            logits.append(known[rows])
        return mean_scores(logits, member.clip)
