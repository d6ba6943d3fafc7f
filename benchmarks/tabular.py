"""The recipe `tabular` against tuned gradient boosting, over repeated splits of one table.

    python benchmarks/tabular.py heart.csv --set data.label=disease --set data.domain=hospital

The recipe runs as it is, and `--set` changes its params. Gradient boosting is scikit-learn's
HistGradientBoostingClassifier, with its own handling of gaps and categories. On each split it
tries `--trials` settings at four lengths each, on the recipe's folds, keeps the one with the
lowest worst-domain error on held-out rows, and is then fitted on all training rows.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import ParameterSampler

from adame.arrays import Floats
from adame.core.metrics import domain_errors
from adame.data.examples import Examples
from adame.data.inputs import Features
from adame.data.sources.registry import load_source
from adame.data.splits.partition import Partition
from adame.data.splits.splitting import make_partition
from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import Params, parse_params
from adame.experiment.params.yaml_file import parse_settings, with_values
from adame.jobs.queue import JobQueue
from adame.methods.context import Context
from adame.methods.members import Trainer, balanced_weights
from adame.methods.pool import merit
from adame.methods.registry import resolve

Outcomes: TypeAlias = dict[str, tuple[Floats, float]]
"""Each method's errors by domain, and its CPU seconds if it is timed."""

LENGTHS = (25, 50, 100, 200)
SPACE = {
    "learning_rate": stats.loguniform(0.03, 0.2),
    "max_leaf_nodes": [4, 8, 16, 31],
    "min_samples_leaf": [5, 10, 20, 40],
    "l2_regularization": [0.0, 1.0, 10.0],
    "max_features": [0.3, 0.6, 1.0],
}
BOOSTING = {"boosting, tuned": False, "boosting, tuned, domain weights": True}


def tuned_boosting(trainer: Trainer, balanced: bool, trials: int) -> np.ndarray:
    """The classes that it gives the evaluated rows."""
    assert isinstance(trainer.inputs, Features), "the data must be a table of features"
    partition, frame = trainer.partition, trainer.inputs.frame
    frame = frame.astype({name: "category" for name in frame if frame[name].dtype.kind != "f"})

    def fit(setting: dict[str, Any], length: int, rows: np.ndarray) -> Any:
        model = HistGradientBoostingClassifier(
            max_iter=length, early_stopping=False, random_state=0, **setting
        )
        weights = balanced_weights(partition.domains[rows]) if balanced else None
        return model.fit(frame.iloc[rows], partition.labels[rows], sample_weight=weights)

    tried = []
    for setting in ParameterSampler(SPACE, trials, random_state=trainer.number):
        logits = np.empty((len(LENGTHS), len(frame), len(partition.class_names)))
        for fold in range(partition.seeds):
            model, rows = (
                fit(setting, LENGTHS[-1], partition.rows_trained(fold)),
                partition.rows_scored(fold),
            )
            stages = list(model.staged_predict_proba(frame.iloc[rows]))
            logits[:, rows] = np.log([stages[length - 1] + 1e-12 for length in LENGTHS])
        for length, own in zip(LENGTHS, logits, strict=True):
            tried.append((merit(trainer, own[partition.fit_rows]), setting, length))
    _, setting, length = min(tried, key=lambda one: one[0])
    model = fit(setting, length, partition.train_rows)
    return np.asarray(model.predict(frame.iloc[partition.eval_rows]))


def errors_of(classes: np.ndarray, examples: Examples, partition: Partition) -> np.ndarray:
    rows = partition.eval_rows
    wrong = classes != examples.labels[rows]
    return domain_errors(wrong, examples.domains[rows], len(examples.domain_names))


def one_split(examples: Examples, params: Params, seed: int, trials: int) -> Outcomes:
    partition = make_partition(examples, replace(params.split, seed=seed), seed)
    with tempfile.TemporaryDirectory() as cache:
        trainer = Trainer(seed, examples.inputs, partition, JobQueue(Path(cache)))
        methods = resolve(["adame", *params.methods], partition.domain_names)
        began = time.process_time()
        context = Context(trainer, params.fit)
        context.fit(methods["adame"])
        seconds = {"adame": time.process_time() - began}
        classes = {name: context.fit(one).eval_logits().argmax(1) for name, one in methods.items()}
    for name, balanced in BOOSTING.items():
        began = time.process_time()
        classes[name] = tuned_boosting(trainer, balanced, trials)
        seconds[name] = time.process_time() - began
    return {
        name: (errors_of(own, examples, partition), seconds.get(name, np.nan))
        for name, own in classes.items()
    }


def show(results: list[Outcomes], test_share: float) -> None:
    """The interval has Nadeau and Bengio's correction, since the splits share their rows."""
    count = len(results)
    worst = {name: np.array([one[name][0].max() for one in results]) for name in results[0]}
    widen = stats.t.ppf(0.975, count - 1) * np.sqrt(1 / count + test_share / (1 - test_share))
    print("| method | worst domain | mean over domains | difference (`adame` − row) | CPU s |")
    print("|---|---|---|---|---|")
    for name, own in worst.items():
        gaps = worst["adame"] - own
        gap = "" if name == "adame" else f"{gaps.mean():+.3f} ± {widen * gaps.std(ddof=1):.3f}"
        uniform = np.mean([one[name][0].mean() for one in results])
        seconds = np.mean([one[name][1] for one in results])
        cost = "" if np.isnan(seconds) else f"{seconds:.0f}"
        spread = f"{own.mean():.3f} ± {own.std(ddof=1):.3f}"
        print(f"| {name} | {spread} | {uniform:.3f} | {gap} | {cost} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--trials", type=int, default=8)
    options = parser.parse_args()
    if options.splits < 2:
        parser.error("--splits must be at least 2")
    values = [("data.path", options.path), *parse_settings(options.set)]
    params = parse_params(with_values(find_recipe("tabular").text, values))
    examples = load_source(params.data, Path.cwd(), params.smoke, lambda *_: None)
    results = [one_split(examples, params, seed, options.trials) for seed in range(options.splits)]
    show(results, params.split.test)


if __name__ == "__main__":
    main()
