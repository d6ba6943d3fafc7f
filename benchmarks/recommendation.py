"""What the recommended row loses, on examples that the rule did not see.

    OMP_NUM_THREADS=1 python benchmarks/recommendation.py TABLES --seeds 0 1 2

Each table is divided by `rows.py`, and fitted with the recipe `tabular`. To design a
rule, give `--develop`: a third of the training rows is then fitted, and the rest judge the choice.
The fits are kept in `--work`, so a changed rule is judged again in seconds.
"""

import argparse
import pickle
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from rows import split

from adame.core.mixtures import Mixtures
from adame.data.sources.registry import load_source
from adame.data.splits.splitting import make_partition
from adame.evaluation.judging import judged
from adame.evaluation.predictions import Predictions, held_out_predictions, predict
from adame.evaluation.recommendation import recommend
from adame.evaluation.summary import Evaluation, evaluate
from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import parse_params
from adame.experiment.params.yaml_file import parse_settings, with_values
from adame.jobs.queue import MemoryQueue
from adame.methods.baselines.single import beside_majority
from adame.methods.context import prepare_context
from adame.methods.registry import resolve
from adame.methods.trainer import Trainer


@dataclass(frozen=True)
class Case:
    evaluation: Evaluation
    held_out: Predictions

    @property
    def recommended(self) -> str:
        chosen, _ = recommend([self.evaluation], [self.held_out])
        assert chosen
        return chosen.row.removesuffix("/test")

    def figures(self, method: str) -> tuple[float, float]:
        """The worst domain's error or RMSE on the unseen examples, and a prediction's cost."""
        found = self.evaluation.methods[method]
        assert found.prediction_cost
        return found.splits["test"].worst, found.prediction_cost


def fit(table: Path, seed: int, develop: bool, file: Path) -> Case:
    """As the stages would, from a copy of the rows in `file`."""
    fitted, unseen = split(table, 0, seed)[::-1] if develop else split(table, seed, None)
    pd.concat([fitted.assign(split="train"), unseen.assign(split="test")]).to_parquet(
        file, index=False
    )
    task = "regression" if table.stem.endswith("_reg") else "classification"
    changes = parse_settings([f"data.path={file}", f"data.task={task}"])
    params = parse_params(with_values(find_recipe("tabular").text, changes))
    examples = load_source(params.data, Path.cwd(), False, lambda *_: None)
    partition, objective = make_partition(examples, params.split, seed), params.objective_params
    trainer = Trainer(seed, examples.inputs, partition, MemoryQueue(), objective)
    context = prepare_context(trainer, params.fit)
    listed = [entry.method for entry in params.entries]
    methods = resolve(listed, partition.domain_names, partition.task.is_regression)
    ensembles = beside_majority(context, {}) | judged(context, methods)
    answers = predict(ensembles, examples, partition, objective)
    evaluation = evaluate(ensembles, answers, examples, partition, Mixtures(), 0.05, objective)
    held_out = held_out_predictions(ensembles, partition, objective)
    assert held_out
    return Case(evaluation, held_out)


def report(cases: dict[str, Case]) -> None:
    """Geometric means of the recommended row's figures, over those of each fixed method."""
    chosen = {name: case.recommended for name, case in cases.items()}
    print(*(f"{name}: {method}" for name, method in chosen.items()), sep="\n")
    for method in dict.fromkeys(m for case in cases.values() for m in case.evaluation.methods):
        ratios = [
            np.divide(case.figures(chosen[name]), case.figures(method))
            for name, case in cases.items()
            if method in case.evaluation.methods
        ]
        error, cost = np.exp(np.log(ratios).mean(axis=0))
        print(f"over {method:13} error {error:.3f}, cost {cost:.2f}, in {len(ratios)} fits")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="A folder of Parquet files.")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--work", type=Path, default=Path(__file__).with_name("work") / "choices")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    options.work.mkdir(parents=True, exist_ok=True)
    cases = {}
    for seed in options.seeds:
        for table in sorted(options.tables.glob("*.parquet")):
            name = f"{table.stem}-{seed}" + "-develop" * options.develop
            if not (kept := options.work / f"{name}.pickle").exists():
                case = fit(table, seed, options.develop, kept.with_suffix(".parquet"))
                kept.write_bytes(pickle.dumps(vars(case)))
            cases[name] = Case(**pickle.loads(kept.read_bytes()))
    report(cases)


if __name__ == "__main__":
    main()
