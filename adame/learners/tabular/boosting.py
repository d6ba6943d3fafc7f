"""Boosted trees for tables, grown by LightGBM from the gradients of the task's objective.

Its own objectives cannot learn a gate, a teacher of many classes or a class that has no example.
LightGBM is imported where it is used, because every command reads the params here.
"""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from adame.core.arrays import Bools, Floats, Ints
from adame.core.losses import softmax
from adame.data.schema import Kind
from adame.learners.base import STEPS, Fit, GateLoss, Task, TaskLoss, Values, Workspace, WorstDomain
from adame.learners.model_files import read_arrays, write_arrays
from adame.learners.objectives import (
    Adversary,
    constant_scores,
    held_out,
    losses_and_slopes,
    row_weights,
    sampled,
    thinned,
)
from adame.learners.tabular.table_features import TableFeatures
from adame.learners.tabular.tree_model import TreeModel, tree_capacity
from adame.provenance.hashing import digest
from adame.recipes.settings import setting

if TYPE_CHECKING:
    from lightgbm import Booster, Dataset

_TRIAL_SPEED = 3
_ROWS_PER_TREE = 100_000  # a small tree learns little more from more
_COLUMNS_PER_TREE = 24
_PATIENCE = 10
_LEAST_GAIN = 1e-4  # in the mean loss


@dataclass(frozen=True)
class BoostedTrees:
    """LightGBM's gradient-boosted trees. An expert adds rounds to the all-domain model.

    A task's effort scales the least number of rounds.
    """

    reads: ClassVar[tuple[Kind, ...]] = ("table",)

    kind: Literal["trees"] = setting("trees", "Gradient-boosted trees on a table's columns.")
    rounds: int = setting(20, "The least number of boosting rounds.", ge=1)
    adapt_rounds: int = setting(10, "The least number of rounds that an expert adds.", ge=1)
    extra_rounds: int = setting(400, "The most further rounds that early stopping may add.", ge=0)
    learning_rate: float = setting(0.06, "The factor by which each tree is shrunk.", gt=0, le=1)
    leaves: int = setting(24, "The most leaves in a tree.", ge=2, le=131_072)
    depth: int = setting(12, "The most splits from a tree's root to a leaf.", ge=1)
    leaf_rows: int = setting(10, "The fewest examples in a leaf.", ge=1)
    penalty: float = setting(1.0, "L2 penalty on a leaf's scores.", gt=0)
    row_share: float = setting(0.8, "The share of examples that a tree is grown on.", gt=0, le=1)
    column_share: float = setting(0.3, "The share of columns tried at a split.", gt=0, le=1)
    random_splits: bool = setting(False, "Try one random threshold per column, not all of them.")
    bins: int = setting(63, "The most ranges that a column of numbers is cut into.", ge=2)
    max_categories: int = setting(
        250, "How many of a column's commonest categories are kept.", ge=1
    )
    max_cells: int = setting(
        5_000_000,
        "If examples times classes exceed this, the model trains on a random sample.",
        ge=1,
    )

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:

        return grow_boosted(self, task, workspace, start)

    def smoke(self) -> Self:
        rounds, adapt_rounds = min(self.rounds, 20), min(self.adapt_rounds, 5)
        return replace(self, rounds=rounds, adapt_rounds=adapt_rounds, extra_rounds=0)


def spread(raw: Floats, outputs: int) -> Floats:
    """Scores (n, outputs) from LightGBM's. Two classes share one tree, for their difference."""
    return np.stack([-raw / 2, raw / 2]).T if outputs == 2 else raw.reshape(-1, outputs)


@dataclass(frozen=True, eq=False)
class BoostedPart:
    text: str
    """Empty if no column varies."""
    bias: Floats
    """(outputs,)"""

    @cached_property
    def digest(self) -> str:
        return digest(self)

    def capacity(self, width: int) -> float:
        lines = re.findall(r"\nleaf_value=(.*)", self.text)
        trees = [self.bias, *(np.array(line.split(), np.float64) for line in lines)]
        heights, sizes = np.array([(abs(leaves).max(), 2 * len(leaves)) for leaves in trees]).T
        return tree_capacity(heights, sizes, width)

    @cached_property
    def booster(self) -> "Booster":
        from lightgbm import Booster

        return Booster(model_str=self.text)

    def total(self, codes: Floats) -> Floats:
        if not (self.text and len(codes)):
            return np.tile(self.bias, (len(codes), 1))
        raw = np.asarray(self.booster.predict(codes, raw_score=True))
        return spread(raw, len(self.bias)) + self.bias

    def save(self, folder: Path, name: str) -> None:
        (folder / f"{name}.txt").write_bytes(self.text.encode())
        write_arrays(folder / f"{name}.safetensors", bias=self.bias)

    @classmethod
    def load(cls, folder: Path, name: str, width: int) -> Self:
        from lightgbm.basic import LightGBMError

        text = (folder / f"{name}.txt").read_bytes().decode()
        part = cls(text, read_arrays(folder / f"{name}.safetensors")["bias"])
        try:
            if text and part.booster.num_feature() > width:
                raise ValueError(f"{name}.txt reads more columns than the model has")
        except LightGBMError as error:
            raise ValueError(f"{name}.txt: {error}") from error
        return part


class BoostedModel(TreeModel):
    format = "lightgbm"
    part_type = BoostedPart
    encode = staticmethod(TableFeatures.codes)

    def set_domains(self, features: Floats, codes: Ints) -> None:
        features[:, -1] = codes


def grow_boosted(
    params: BoostedTrees, task: Task, workspace: Workspace, start: BoostedModel | None
) -> Fit:
    """A quick trial without some rows finds the number of rounds, and then all rows train."""
    from lightgbm import Dataset

    task = sampled(task, max(1, params.max_cells // task.outputs))
    most = params.max_categories
    table = start.table if start else TableFeatures.fit(task, most)
    codes = table.codes(task.inputs, task.rows)
    categories = list(range(len(table.numbers), codes.shape[1]))
    options = _options(params, task, codes.shape[1])
    data = Dataset(codes, categorical_feature=categories, params=options).construct()
    before = start.scores(task.inputs, task.rows, workspace) if start else np.zeros((1, 1))
    first = np.zeros(task.outputs) if start else constant_scores(task)
    rounds = max(1, round((params.adapt_rounds if start else params.rounds) * task.effort))
    held, tried, notes = held_out(task), 0, {}
    if task.steps:
        rounds = min(task.steps, rounds + params.extra_rounds)
    elif params.extra_rounds and held.any():
        limit = rounds + params.extra_rounds
        speed = min(_TRIAL_SPEED, 1 / params.learning_rate)
        trial = _Run(params, task, data, before, first, held, speed, round(limit / speed))
        best = 0
        while tried < trial.rounds and tried <= 1.2 * best + _PATIENCE:
            workspace.progress(0, 0)
            trial.step()
            if trial.held_losses[tried] < trial.held_losses[best] - _LEAST_GAIN:
                best = tried
            tried += 1
        # All rows bear a few more rounds than the trial's did.
        rounds = min(max(rounds, round(1.1 * speed * best)), limit)
        notes[STEPS] = str(rounds)
        del trial
    run = _Run(params, task, data, before, first, np.zeros_like(held), 1, rounds)
    for done in range(1, rounds + 1):
        run.step()
        workspace.progress(done, rounds)
    part = BoostedPart(_text(run.booster) if run.booster else "", run.bias)
    parts = (*start.parts, part) if start else (part,)
    # Each level of a tree adds two numbers to a histogram for each cell that it looks at.
    cells = codes.size * options["bagging_fraction"] * options["feature_fraction"]
    flops = 2 * cells * np.log2(params.leaves) * _trees_per_round(task) * (rounds + tried)
    model = BoostedModel(table, parts, (1.0,) * len(parts))
    return Fit(model, model.capacity, flops, thinned(run.losses), notes)


@dataclass(eq=False)
class _Run:
    """Newton boosting from the scores `before` + `bias`, in which `held` rows have no weight."""

    params: BoostedTrees
    task: Task
    data: "Dataset"
    before: Floats
    bias: Floats
    held: Bools
    speed: float
    rounds: int
    losses: list[float] = field(default_factory=list)
    held_losses: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        from lightgbm import Booster

        self.rate = self.params.learning_rate * self.speed
        self.weights, objective = row_weights(self.task), self.task.objective
        self.adversary = None
        if isinstance(objective, WorstDomain):
            self.adversary = Adversary(objective, self.weights, self.rounds)
            self.weights = self.adversary.weights()
        self.judged = self.weights[self.held] / self.weights[self.held].sum()
        columns = self.data.num_feature()
        varies = any(map(self.data.feature_num_bin, range(columns)))
        options = _options(self.params, self.task, columns) | {"learning_rate": self.rate}
        self.booster = Booster(options, self.data) if varies else None

    def step(self) -> None:
        if self.booster:
            self.booster.update(fobj=self._derivatives)
        else:
            self._derivatives(np.zeros((len(self.held), _trees_per_round(self.task))).squeeze())

    def _derivatives(self, raw: Any, _: object = None) -> tuple[Any, Any]:
        objective, outputs = self.task.objective, self.task.outputs
        # With each class's scores side by side in memory, sums over classes are quick.
        scores = np.asfortranarray(spread(np.atleast_1d(raw), outputs), np.float32)
        scores += self.before
        scores += self.bias.astype(np.float32)
        losses, slopes = losses_and_slopes(objective, scores)
        if self.adversary:
            self.adversary.update(losses)
            self.weights = self.adversary.weights()
        weights = (self.weights * ~self.held).astype(np.float32)[:, None]
        self.losses.append(float(np.mean(self.weights * losses)))
        self.held_losses.append(float(np.sum(self.judged * losses[self.held])))
        slopes, curvature = weights * slopes, weights * _curvature(objective, scores, losses)
        # A tree that finds no split adds nothing, so the bias takes steps of its own.
        resistance = 2 * curvature.sum(axis=0) + self.params.penalty
        self.bias = self.bias - self.rate * slopes.sum(axis=0) / resistance
        grown = slice(-_trees_per_round(self.task), None)
        return slopes[:, grown].ravel("F"), curvature[:, grown].ravel("F")


def _text(booster: "Booster") -> str:
    """The model without each column's least and greatest value, which are single rows' cells."""
    blanks = " ".join(["none"] * booster.num_feature())
    return re.sub(r"(?m)^feature_infos=.*", f"feature_infos={blanks}", booster.model_to_string())


def _curvature(objective: TaskLoss, scores: Floats, losses: Floats) -> Floats:
    """(m, outputs) the diagonal of each row's Hessian, or a stand-in for it."""
    if isinstance(objective, Values):
        # On average the absolute loss curves by about one over the typical error.
        return np.full_like(scores, 1 / (np.mean(losses) + 1e-3) if objective.absolute else 1)
    shares = softmax(scores)
    curvature: Floats = shares * (1 - shares)
    if isinstance(objective, GateLoss):
        # The task term is not convex; the curvature of a cross-entropy stands in for its own.
        soft = softmax(scores / objective.tau)
        curvature = objective.gamma * curvature + (1 - objective.gamma) * soft * (1 - soft)
    return curvature + 1e-9


def _trees_per_round(task: Task) -> int:
    return 1 if task.outputs == 2 else task.outputs


def _options(params: BoostedTrees, task: Task, columns: int) -> dict[str, Any]:
    """The number of threads is left to OpenMP, so the process's limit holds."""
    count = len(task.rows)
    # Sampling must leave a tiny task enough rows to split.
    drawn = min(count, max(params.row_share * count, 8 * params.leaf_rows), _ROWS_PER_TREE)
    # A tree's time goes with the columns that it may use, and not with those that a split tries.
    seen = min(1, max(params.column_share, _COLUMNS_PER_TREE / columns))
    return {
        "objective": "none",
        "num_class": _trees_per_round(task),
        "num_leaves": params.leaves,
        "max_depth": params.depth,
        "min_data_in_leaf": params.leaf_rows,
        "lambda_l2": params.penalty,
        "max_delta_step": 4.0,
        "bagging_fraction": drawn / count,
        "bagging_freq": 1,
        "feature_fraction": seen,
        "feature_fraction_bynode": params.column_share / seen,
        "extra_trees": params.random_splits,
        "max_bin": params.bins,
        "min_data_per_group": 2 * params.leaf_rows,
        "feature_pre_filter": False,
        "seed": task.seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
