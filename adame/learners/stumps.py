"""The paper's baselines on decision stumps: AdaBoost and MultiBoost.

A vote of stumps is a linear head on the answers to their questions. Each round scores every stump
at once, by one sparse product over binned features.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar

from adame.core.arrays import Bools, Floats, Ints
from adame.data.inputs import Features, Inputs, Texts
from adame.learners.base import Fit, Labels, Model, Task, Workspace, WorstDomain
from adame.learners.heads.model import Featuriser, LinearModel
from adame.learners.heads.solver import Head
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.objectives import row_weights, targets, thinned
from adame.learners.tabular.table_features import TableFeatures
from adame.learners.tfidf import count_ngrams

SIDE = 16
_TERMS = 2500
NGRAMS = 2
_CATEGORIES = 64

_CELLS = 1 << 14  # thresholds in all: a narrow table gets exact ones, pixels get quantiles
_MIN_BINS, _MAX_BINS = 8, 256

_NORM = 32
"""MultiBoost minimises this norm of the domains' losses. Their maximum cannot fall when domains
tie and a stump helps only one; the norm can, and exceeds the maximum by at most p^(1/32)."""
_MAX_STEP = 8.0

_Stump: TypeAlias = tuple[int, tuple[int, int], float]
"""A question, the classes that get the vote when the answer is no and yes, and the vote."""


@dataclass(frozen=True, eq=False)
class RawFeatures:
    """A table's columns, counts of `terms` in a text, or with neither, an image's pixels."""

    table: TableFeatures | None = None
    terms: Ints | None = None

    @classmethod
    def fit(cls, task: Task, workspace: Workspace) -> Self:
        if isinstance(task.inputs, Features):
            return cls(table=TableFeatures.fit(task, _CATEGORIES))
        if isinstance(task.inputs, Texts):
            counts = count_ngrams(task.inputs, NGRAMS, workspace)
            return cls(terms=counts.common(task, _TERMS)[0])
        return cls()

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        """(len(rows), d) float32. A missing value is the column's mean, and is marked."""
        if self.table is not None:
            return np.nan_to_num(self.table.with_nan(inputs, rows))
        if self.terms is not None:
            counts = count_ngrams(inputs, NGRAMS, workspace).of(self.terms, rows)
            return np.asarray(counts.toarray())
        from adame.learners.neural.pixels import pixel_reader

        pixels = pixel_reader(inputs, SIDE, workspace)(rows)
        return pixels.reshape(len(rows), SIDE * SIDE * 3).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Questions(Featuriser):
    """For each stump, whether a raw feature exceeds a threshold."""

    format = "stumps"

    raw: RawFeatures
    columns: Ints
    """(stumps,)"""
    thresholds: Floats
    """(stumps,)"""

    def transform(self, inputs: Inputs, rows: Ints, workspace: Workspace) -> Floats:
        values = self.raw.transform(inputs, rows, workspace)[:, self.columns]
        return (values > self.thresholds).astype(np.float32)

    def save(self, folder: Path) -> None:
        if self.raw.table is not None:
            self.raw.table.save(folder)
        terms = {} if self.raw.terms is None else {"terms": self.raw.terms}
        path = folder / "stumps.safetensors"
        write_arrays(path, columns=self.columns, thresholds=self.thresholds, **terms)

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        stored = read_arrays(folder / "stumps.safetensors")
        table = TableFeatures.load(folder, assets) if (folder / "columns.json").exists() else None
        return cls(RawFeatures(table, stored.get("terms")), stored["columns"], stored["thresholds"])


class Splits:
    """The candidate questions "is feature j above t?" for `features` (m, d), by number.

    Number 0 has no feature, and every row answers no.
    """

    def __init__(self, features: Floats) -> None:
        count, width = features.shape
        bins = int(np.clip(_CELLS // max(width, 1), _MIN_BINS, _MAX_BINS))
        self._values = np.ascontiguousarray(features.T)
        columns, thresholds, members = [0], [np.inf], [np.empty(0, np.int32)]
        ends = [1]
        for column, values in enumerate(self._values):
            edges = _edges(values, bins)
            codes = np.searchsorted(edges, values).astype(np.int16)
            order = np.argsort(codes, kind="stable").astype(np.int32)
            # The lowest bin is the total less the others, so a rare word costs only its own rows.
            sizes = np.bincount(codes, minlength=len(edges) + 1)
            members += np.split(order, np.cumsum(sizes))[1:-1]
            columns += [column] * len(edges)
            thresholds += edges.tolist()
            ends += [len(columns)] * len(edges)
        self.columns, self.thresholds = np.array(columns), np.array(thresholds)
        self._ends = np.array(ends)
        starts = np.cumsum([0] + [len(rows) for rows in members])
        content = np.ones(starts[-1]), np.concatenate(members), starts
        self._bins = sparse.csr_array(content, shape=(len(columns), count))
        self.cells = int(starts[-1])

    def sums(self, values: Floats) -> tuple[Floats, Floats]:
        """Two (questions, k): the sums of `values` (m, k) over rows that answer no, and yes."""
        running = np.zeros((len(self.columns) + 1, values.shape[1]))
        np.cumsum(self._bins @ values, axis=0, out=running[1:])
        yes = running[self._ends] - running[:-1]
        return values.sum(axis=0) - yes, yes

    def answers(self, question: int) -> Bools:
        """(m,)"""
        if question == 0:
            return np.zeros(self._values.shape[1], bool)
        answers: Bools = self._values[self.columns[question]] > self.thresholds[question]
        return answers


def _edges(values: Floats, bins: int) -> Floats:
    """Midpoints between distinct values: all of them, or those at the quantiles."""
    distinct, counts = np.unique(values, return_counts=True)
    midpoints: Floats = (distinct[:-1].astype(np.float64) + distinct[1:]) / 2
    if len(distinct) <= bins:
        return midpoints
    below = np.searchsorted(np.cumsum(counts), np.arange(1, bins) * len(values) / bins)
    return np.unique(midpoints.take(below, mode="clip"))


@dataclass(frozen=True)
class AdaBoost:
    """SAMME (Zhu et al. 2009) on stumps chosen by Gini impurity, as in scikit-learn."""

    rounds: int = 200

    def fit(self, task: Task, workspace: Workspace, start: Model | None = None) -> Fit:
        assert isinstance(task.objective, Labels) and start is None, "stumps are never adapted"
        rounds = max(1, round(self.rounds * task.effort))
        labels, weights = task.objective.labels, row_weights(task)
        raw = RawFeatures.fit(task, workspace)
        splits = Splits(raw.transform(task.inputs, task.rows, workspace))
        one_hot, present = targets(task), len(np.unique(labels))
        stumps: list[_Stump] = []
        errors = []
        for done in range(1, rounds + 1):
            weights = weights / weights.sum()
            sides = splits.sums(one_hot * weights[:, None])
            purity = sum((side**2).sum(axis=1) / side.sum(axis=1).clip(1e-12) for side in sides)
            question = int(np.argmax(purity))
            classes = int(sides[0][question].argmax()), int(sides[1][question].argmax())
            wrong = _guesses(splits, question, classes) != labels
            errors.append(float(weights @ wrong))
            if errors[-1] <= 0:
                stumps.append((question, classes, _MAX_STEP))
                break
            if errors[-1] >= 1 - 1 / present:
                break
            vote = float(np.log((1 - errors[-1]) / errors[-1] * (present - 1)))
            stumps.append((question, classes, vote))
            weights = weights * np.exp(vote * wrong)
            workspace.progress(done, rounds)
        return _as_fit(stumps, raw, splits, task.outputs, errors)


def multiboost(task: Task, gate: Floats, rounds: int, workspace: Workspace) -> list[Fit]:
    """Q-weighted stumps for the worst domain: a reconstruction of Cortes et al. (2021).

    One model per column of `gate` (m, p); the logits are sum_l gate_l * model_l's scores. It is
    coordinate descent on the loss sum_{c != y} exp((f_c - f_y) / 2), by domain.
    For two classes that is the exponential loss, and f is on the scale of logits. The gates take
    turns; each adds its steepest stump, with a line search for the vote.
    """
    objective = task.objective
    assert isinstance(objective, WorstDomain)
    labels, weights = objective.labels, row_weights(task)
    _, domains = np.unique(objective.domains, return_inverse=True)
    raw = RawFeatures.fit(task, workspace)
    splits = Splits(raw.transform(task.inputs, task.rows, workspace))
    every = np.arange(len(labels))
    # Row i's share of its domain's loss, from each rival class.
    shares = weights / np.bincount(domains, weights).clip(1e-12)[domains]
    terms = (1 - targets(task)) * shares[:, None]
    stumps: list[list[_Stump]] = [[] for _ in gate.T]
    history = []
    for done in range(1, rounds + 1):
        for chosen, strength in zip(stumps, gate.T.astype(np.float64), strict=True):
            row_losses = terms.sum(axis=1)
            losses = np.bincount(domains, row_losses).astype(np.float64)
            if losses.max() < 1e-12:
                break
            gains = -terms
            gains[every, labels] = row_losses
            pressure = (losses / losses.max()) ** (_NORM - 1)
            sides = splits.sums(gains * (pressure[domains] * strength)[:, None])
            question = int(np.argmax(sides[0].max(axis=1) + sides[1].max(axis=1)))
            classes = int(sides[0][question].argmax()), int(sides[1][question].argmax())
            guesses = _guesses(splits, question, classes)
            right = guesses == labels
            moving = np.where(right, row_losses, terms[every, guesses])
            rates = np.where(right, -strength, strength) / 2
            vote = _line_search(losses, domains, moving, rates)
            if vote > 0:
                chosen.append((question, classes, vote))
                factors = np.exp(vote * rates)
                terms[right] *= factors[right, None]
                terms[~right, guesses[~right]] *= factors[~right]
        history.append(float(np.bincount(domains, terms.sum(axis=1)).max()))
        workspace.progress(done, rounds)
    return [_as_fit(chosen, raw, splits, task.outputs, history) for chosen in stumps]


def _line_search(losses: Floats, domains: Ints, moving: Floats, rates: Floats) -> float:
    """The best vote, or 0. It scales `moving` (m,), a part of `losses`, by exp(vote * rates)."""

    def norm(vote: float) -> float:
        moved = losses + np.bincount(domains, moving * np.expm1(vote * rates))
        return float(np.linalg.norm(moved / losses.max(), _NORM))

    best = minimize_scalar(norm, bounds=(0, _MAX_STEP), options={"xatol": 1e-3})
    return float(best.x) if best.fun < norm(0) else 0.0


def _guesses(splits: Splits, question: int, classes: tuple[int, int]) -> Ints:
    return np.where(splits.answers(question), classes[1], classes[0])


def _as_fit(
    stumps: list[_Stump], raw: RawFeatures, splits: Splits, outputs: int, losses: list[float]
) -> Fit:
    """The capacity is Massart's bound for the finite set of stumps, times the sum of the votes."""
    weight, bias = np.zeros((len(splits.columns), outputs)), np.zeros(outputs)
    for question, (no, yes), vote in stumps:
        bias[no] += vote
        weight[question, no] -= vote
        weight[question, yes] += vote
    asked = np.array(sorted({question for question, _, _ in stumps} - {0}), int)
    model = LinearModel(
        Questions(raw, splits.columns[asked], splits.thresholds[asked]),
        Head(weight[asked].astype(np.float32), bias.astype(np.float32)),
    )
    capacity = sum(vote for _, _, vote in stumps) * np.sqrt(2 * np.log(2 * len(splits.columns)))
    flops = 2.0 * (splits.cells + len(splits.columns)) * outputs * len(losses)
    return Fit(model, float(capacity), flops, thinned(losses))
