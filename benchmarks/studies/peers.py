"""LightGBM and AutoGluon as outside methods. Each gets AdaME's training rows, without domains.

AutoGluon runs in an environment of its own, whose Python the variable AUTOGLUON_PYTHON names.
"""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import gluon
import lightgbm as lgb
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from adame.errors import InputError
from adame.learners.base import Fit, Task, Values, Workspace
from adame.learners.objectives import held_out, row_weights
from adame.learners.plugins.custom import Custom
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble
from adame.methods.members import MemberPlan

MOST_ROUNDS, PATIENCE = 2000, 30


def lightgbm(
    context: Context,
    learning_rate: float = 0.06,
    num_leaves: int = 24,
    feature_fraction: float = 0.5,
    min_data_in_leaf: int = 20,
    lambda_l2: float = 0.0,
) -> Ensemble:
    """A fifth of the rows decides the number of rounds, and then all rows train the model."""
    settings = {
        "learning_rate": learning_rate,
        "num_leaves": num_leaves,
        "feature_fraction": feature_fraction,
        "min_data_in_leaf": min_data_in_leaf,
        "lambda_l2": lambda_l2,
    }
    return _single(context, "lightgbm", Custom("peers:Boosting", {"settings": settings}))


vars(lightgbm).update(
    search={
        "num_leaves": [4, 8, 16, 24, 32, 64],
        "feature_fraction": [0.3, 0.5, 0.8],
        "min_data_in_leaf": [5, 20, 50],
        "lambda_l2": [0.0, 1.0, 10.0],
    }
)


def autogluon(context: Context) -> Ensemble:
    """Its default preset, which tunes and ensembles by itself."""
    return _single(context, "autogluon", Custom("peers:Gluon", {}))


def _single(context: Context, name: str, learner: Custom) -> Ensemble:
    trainer = context.trainer
    task = trainer.task(trainer.partition.train_rows, trainer.seed(name))
    plan = MemberPlan(f"({name})", (trainer.job(name, learner, task),))
    return Ensemble.of(*trainer.train([plan]))


def _frame(inputs: Any, rows: Any) -> pd.DataFrame:
    """The columns, with any texts among them."""
    texts = {name: [part.items[row] for row in rows] for name, part in inputs.parts.items()}
    return inputs.frame.iloc[rows].reset_index(drop=True).assign(**texts)


def _targets(task: Task) -> Any:
    objective: Any = task.objective
    return objective.values if isinstance(objective, Values) else objective.labels


@dataclass(frozen=True)
class Boosting:
    settings: dict[str, Any]

    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        inputs: Any = task.inputs
        frame = inputs.frame.iloc[task.rows].select_dtypes(exclude="number")
        levels = {name: sorted(frame[name].dropna().unique()) for name in frame}
        categorical = [inputs.frame.columns.get_loc(name) for name in levels]
        x, y, weights = _encoded(inputs, task.rows, levels), _targets(task), row_weights(task)
        objectives = {1: {"objective": "l2"}, 2: {"objective": "binary"}}
        params = objectives.get(
            task.outputs, {"objective": "multiclass", "num_class": task.outputs}
        )
        params = params | self.settings | {"seed": task.seed, "verbose": -1, "force_col_wise": True}

        def data(rows: Any) -> lgb.Dataset:
            return lgb.Dataset(
                x[rows], y[rows], weight=weights[rows], categorical_feature=categorical
            )

        rounds, held = 100, held_out(task)
        if held.any():
            stop = lgb.early_stopping(PATIENCE, verbose=False)
            trial = lgb.train(params, data(~held), MOST_ROUNDS, [data(held)], callbacks=[stop])
            rounds = trial.best_iteration
        model: Any = Booster(lgb.train(params, data(held | True), rounds), levels, task.outputs)
        return Fit(model)


def _encoded(inputs: Any, rows: Any, levels: dict[str, list[str]]) -> Any:
    """Categories as codes, and texts as hashed words."""
    frame = inputs.frame.iloc[rows]
    codes = {name: pd.Index(known).get_indexer(frame[name]) for name, known in levels.items()}
    numbers = frame.assign(**codes).to_numpy(float)
    words = HashingVectorizer(n_features=2**15, alternate_sign=False)
    texts = [words.transform([part.items[row] for row in rows]) for part in inputs.parts.values()]
    return sparse.hstack([numbers, *texts], format="csr") if texts else numbers


@dataclass(frozen=True)
class Booster:
    booster: lgb.Booster
    levels: dict[str, list[str]]
    outputs: int

    def scores(self, inputs: Any, rows: Any, workspace: Workspace) -> Any:
        raw = self.booster.predict(_encoded(inputs, rows, self.levels), raw_score=True)
        logits = np.reshape(raw, (len(rows), -1))
        return np.c_[-logits, logits] / 2 if self.outputs == 2 else logits

    def save(self, folder: Path) -> None:
        self.booster.save_model(folder / "model.txt")
        (folder / "about.json").write_text(json.dumps([self.levels, self.outputs]))

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        about = json.loads((folder / "about.json").read_text())
        return cls(lgb.Booster(model_file=folder / "model.txt"), *about)


@dataclass(frozen=True)
class Gluon:
    def fit(self, task: Task, workspace: Workspace, start: Any = None) -> Fit:
        groups = np.arange(len(task.rows)) if task.groups is None else task.groups
        rows = _frame(task.inputs, task.rows).assign(__label=_targets(task), __group=groups)
        scratch = TemporaryDirectory()
        predictor: Any = Predictor(Path(scratch.name, "predictor"), task.outputs, scratch)
        predictor.run("fit", rows, str(task.seed))
        return Fit(predictor)


@dataclass(frozen=True)
class Predictor:
    folder: Path
    outputs: int
    scratch: Any = None
    """Keeps a new predictor's folder until the predictor is dropped."""

    def run(self, action: str, rows: pd.DataFrame, *arguments: str) -> Any:
        if not (python := os.environ.get("AUTOGLUON_PYTHON")):
            raise InputError("Set AUTOGLUON_PYTHON to the Python of an environment with AutoGluon.")
        with TemporaryDirectory() as scratch:
            rows.to_parquet(table := Path(scratch, "rows.parquet"))
            script = Path(gluon.__file__)
            command: list[str | Path] = [
                python,
                "-I",
                script,
                action,
                self.folder,
                table,
                str(self.outputs),
            ]
            subprocess.run([*command, *arguments], check=True)
            return np.load(table.with_suffix(".npy")) if action == "score" else None

    def scores(self, inputs: Any, rows: Any, workspace: Workspace) -> Any:
        return self.run("score", _frame(inputs, rows))

    def save(self, folder: Path) -> None:
        shutil.copytree(self.folder, folder / "predictor")
        (folder / "outputs.txt").write_text(str(self.outputs))

    @classmethod
    def load(cls, folder: Path, assets: Path | None) -> Self:
        return cls(folder / "predictor", int((folder / "outputs.txt").read_text()))
