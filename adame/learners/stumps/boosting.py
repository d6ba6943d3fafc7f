"""AdaBoost's and MultiBoost's rounds."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.optimize import minimize_scalar

from adame.core.arrays import Floats, Ints
from adame.learners.base import Fit, Labels, Model, Task, Workspace, WorstDomain
from adame.learners.heads.model import LinearModel
from adame.learners.heads.solver import Head
from adame.learners.objectives import row_weights, targets, thinned
from adame.learners.stumps.model import Questions, RawFeatures
from adame.learners.stumps.search import Splits

_NORM = 32
"""MultiBoost minimises this norm of the domains' losses. Their maximum cannot fall when domains
tie and a stump helps only one; the norm can, and exceeds the maximum by at most p^(1/32)."""
_MAX_STEP = 8.0

_Stump: TypeAlias = tuple[int, tuple[int, int], float]
"""A question, the classes that get the vote when the answer is no and yes, and the vote."""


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
