"""An exported ensemble in memory, and its scores on one batch, each computed at most once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from adame.arrays import Bools, Floats, Ints
from adame.core.ensemble import centre
from adame.core.gate import GateHead
from adame.core.softmax import softmax
from adame.data.inputs import Inputs
from adame.exported.folder import ASSETS, MODELS
from adame.hashing import digest
from adame.learners.base import Model, Workspace
from adame.learners.heads.model import LinearModel
from adame.learners.registry import load_model
from adame.learners.sharing import shared
from adame.storage import read_json

# Equal featurisers are kept once: a vocabulary is large, and a kernel is slow to prepare.
_FEATURISERS: WeakValueDictionary[tuple[Path, str], Any] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Fold:
    """One of a member's models."""

    model: Model
    featuriser: str
    """The hash of its files but for a linear head. An expert's equals its parent's."""

    @classmethod
    def load(cls, folder: Path, number: int) -> Self:
        own = folder / MODELS / str(int(number))
        model = load_model(own, folder / ASSETS)
        files = read_json(own / "model.json")["files"]
        key = digest(model.format, {**files, "head.safetensors": None})
        if isinstance(model, LinearModel):
            featuriser = _FEATURISERS.setdefault((folder, key), model.featuriser)
            model = replace(model, featuriser=featuriser)
        return cls(model, key)

    def scores(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        if not isinstance(self.model, LinearModel):
            return self.model.scores(inputs, rows, workspace)
        features = partial(self.model.features, inputs, rows, workspace)
        return self.model.head.apply(shared(workspace, self.featuriser, rows, features))


@dataclass(frozen=True, eq=False)
class LoadedMember:
    name: str
    folds: tuple[Fold, ...]
    clip: float
    outputs: int

    @classmethod
    def load(cls, folder: Path, entry: Mapping[str, Any]) -> Self:
        folds = tuple(Fold.load(folder, number) for number in entry["models"])
        return cls(entry["name"], folds, entry["clip"], entry["outputs"])


@dataclass(frozen=True, eq=False)
class LoadedGate:
    member: LoadedMember
    head: GateHead

    @classmethod
    def load(cls, folder: Path, entry: Mapping[str, Any]) -> Self:
        head = GateHead(np.array(entry["weight"]), np.array(entry["bias"]))
        return cls(LoadedMember.load(folder, entry["member"]), head)


def probe(folder: Path, sources: Mapping[str, Any]) -> Model:
    """The model whose features profile the sources: Q's first, or with one domain a member's."""
    return Fold.load(folder, sources["q"]["member"]["models"][0] if sources["q"] else 0).model


class BatchScores:
    """Runs models on rows of one `Inputs`, and remembers their scores."""

    def __init__(self, inputs: Inputs, workspace: Workspace) -> None:
        self.inputs, self.workspace = inputs, workspace
        self.runs = 0
        """How many (model, row) pairs have been scored."""
        self._known: dict[Fold, tuple[Floats, Bools]] = {}

    def of(self, member: LoadedMember, rows: Ints, folds: int | None = None) -> Floats:
        """(len(rows), outputs) the mean of the member's first `folds` models, or of all.

        The arithmetic is that of `adame.methods.members.mean_scores`, which `evaluate` rests on.
        """
        total = np.zeros((len(rows), member.outputs), np.float32)
        for fold in member.folds[:folds]:
            if fold not in self._known:
                scores = np.empty((len(self.inputs), member.outputs), np.float32)
                self._known[fold] = scores, np.zeros(len(scores), bool)
            known, done = self._known[fold]
            if len(new := rows[~done[rows]]):
                known[new] = centre(fold.scores(self.inputs, new, self.workspace), member.clip)
                done[new] = True
                self.runs += len(new)
            total += known[rows]
        return total / np.float32(len(member.folds[:folds]))

    def gate(self, gate: LoadedGate | None, rows: Ints, folds: int | None = None) -> Floats:
        """(len(rows), gates) probabilities. With no gate, a column of ones."""
        if gate is None:
            return np.ones((len(rows), 1))
        return softmax(gate.head.apply(self.of(gate.member, rows, folds)))


@dataclass(frozen=True)
class Effort:
    """How much of the ensemble is run on a row."""

    folds: int | None = None
    """How many of each member's models run. None is all."""
    gate_folds: int | None = None
    share: float = 0.0
    """A member runs if its weight on the row is at least this share of the largest."""


WHOLE = Effort()


@dataclass(frozen=True, eq=False)
class LoadedEnsemble:
    members: tuple[LoadedMember, ...]
    alpha: Floats
    """(gates, members), with one row when there is no gate."""
    gate: LoadedGate | None

    @classmethod
    def load(cls, folder: Path, entry: Mapping[str, Any]) -> Self:
        members = tuple(LoadedMember.load(folder, member) for member in entry["members"])
        gate = LoadedGate.load(folder, entry["gate"]) if entry["gate"] else None
        return cls(members, np.array(entry["alpha"]), gate)

    def run(self, scores: BatchScores, rows: Ints, effort: Effort = WHOLE) -> tuple[Floats, Floats]:
        """Eq. 1 on `rows`: the logits (len(rows), classes) and the gate (len(rows), gates).

        The members that run on a row take over the weight of those that do not.
        """
        gate = scores.gate(self.gate, rows, effort.gate_folds)
        weights = gate @ self.alpha
        if effort.share:
            kept = weights * (weights >= effort.share * weights.max(axis=1, keepdims=True))
            scale = weights.sum(axis=1) / np.maximum(kept.sum(axis=1), 1e-300)
            weights = kept * scale[:, None]
        logits = np.zeros((len(rows), self.members[0].outputs))
        for member, weight in zip(self.members, weights.T, strict=True):
            # Members share work only on equal rows, so the whole ensemble skips none.
            own = np.flatnonzero(weight) if effort.share else np.arange(len(rows))
            logits[own] += weight[own, None] * scores.of(member, rows[own], effort.folds)
        return logits, gate
