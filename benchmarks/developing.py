"""A recipe's fit in this process, on training rows alone, for the studies that choose a design."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.data.examples import Examples
from adame.data.sources.registry import load_source
from adame.data.splits.splitting import make_partition
from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import parse_params
from adame.experiment.params.yaml_file import parse_settings, with_values
from adame.jobs.queue import JobQueue
from adame.methods.context import Context, prepare_context
from adame.methods.params import FitParams
from adame.methods.trainer import Trainer

CACHE = Path(__file__).with_name("work") / "cache"


def fit_of(
    name: str, data: Path, cache: Path, settings: Sequence[str] = ()
) -> tuple[Context, Examples]:
    trainer, params, examples = trainer_of(name, data, cache, settings)
    return prepare_context(trainer, params), examples


def trainer_of(
    name: str, data: Path, cache: Path, settings: Sequence[str]
) -> tuple[Trainer, FitParams, Examples]:
    """`name` is `digits`, `sentiment`, or a table in `data`/tables. No test row is evaluated."""
    recipe, ours = "digits", []
    if name == "sentiment":
        recipe = "text"
        ours = [f"data.path={data / 'sentiment.parquet'}", "data.domains=[books, dvd, electronics]"]
    elif name != "digits":
        recipe, ours = "tabular", [f"data.path={_training_rows(name, data, cache)}"]
    # A table's file holds training rows alone, so its own test split is made of them.
    develop = f"split.develop={str(recipe != 'tabular').lower()}"
    changes = parse_settings([*ours, develop, *settings])
    params = parse_params(with_values(find_recipe(recipe).text, changes))
    examples = load_source(params.data, Path.cwd(), False, lambda *_: None)
    partition = make_partition(examples, params.split, 0)
    partition = replace(partition, by_median=params.objective_params.by_median)
    trainer = Trainer(0, examples.inputs, partition, JobQueue(cache), params.objective_params)
    return trainer, params.fit, examples


def _training_rows(name: str, data: Path, cache: Path) -> Path:
    """Those that the suite of tables trains on."""
    from suite.rows import split

    cache.mkdir(parents=True, exist_ok=True)
    split(data / "tables" / f"{name}.parquet", 0, None)[0].to_parquet(cache / f"{name}.parquet")
    return cache / f"{name}.parquet"


def resampled(values: Floats, domains: Ints, groups: Ints, draws: int = 1000) -> Floats:
    """(1 + draws, k, p) each domain's means of `values` (k, n): as they are, then over groups
    drawn with replacement, the same for all k."""
    _, groups = np.unique(groups, return_inverse=True)
    counts = np.random.default_rng(0).poisson(1, (1 + draws, groups.max() + 1))
    counts[0] = 1
    means = []
    for domain in np.unique(domains):
        weights = counts[:, groups[domains == domain]]
        means.append(weights @ values[:, domains == domain].T / weights.sum(1)[:, None].clip(1))
    return np.stack(means, axis=2)


def interval(draws: Floats, digits: int = 3) -> str:
    low, high = np.quantile(draws[1:], [0.025, 0.975])
    return f"{draws[0]:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"
