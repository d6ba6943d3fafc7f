"""Gives every row the same number of trials, and finds each trial's figure.

A trial is the row's ordinary fit under other params, on a partition whose test rows are unused.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from adame.data.examples import Examples
from adame.data.splits.partition import TRAIN, UNUSED, Partition
from adame.data.splits.splitting import UNSEEN, VAL, SplitParams, without_domains
from adame.errors import InputError, TrainingError
from adame.evaluation.figures import counted_domains
from adame.evaluation.judging import only_judged
from adame.evaluation.predictions import Predictions, held_out_predictions, joined, predict
from adame.jobs.job import Job, Result
from adame.jobs.queue import JobQueue, Watcher
from adame.jobs.together import together
from adame.methods.context import Context, prepare_context
from adame.methods.ensemble import Ensemble
from adame.methods.params import FitParams
from adame.methods.search import LATER_TRIALS, RANDOM_TRIALS, Search, search_space, starting_values
from adame.methods.trainer import Trainer
from adame.methods.variants import Variant

_AT_ONCE = 16  # trials, each of which holds its pool's scores in memory
_MOST_TURNS = 5  # of leaving domains out


@dataclass(frozen=True)
class Trial:
    row: str
    number: int
    params: dict[str, Any]
    measure: str = ""
    worst: float | None = None
    """The worst domain's `measure`, which chooses. None if the trial failed."""
    uniform: float | None = None
    """The mean over the domains, which breaks ties."""
    failure: str | None = None
    flops: float = 0.0
    """The cost of its models, also of those that it shares with another trial or row."""


def best(trials: Sequence[Trial]) -> Trial:
    """Of equals, the earliest."""
    if not (judged := [trial for trial in trials if trial.failure is None]):
        raise TrainingError(
            f"Every trial of {trials[0].row} failed. The first: {trials[0].failure}"
        )
    return min(judged, key=lambda trial: (trial.worst, trial.uniform))


def trial_contexts(
    trainer: Trainer,
    params: FitParams,
    split: SplitParams,
    by: str,
    examples: Examples | None,
    whole: Partition,
) -> list[Context]:
    """The untuned fits that trials vary. With no `examples`, they are judged `by` held-out rows.

    `whole` is the replicate's partition, of which the trainer's may lack a domain.
    """
    if examples is None:
        partitions = [blinded(trainer.partition)]
    elif by == "val":
        partitions = [on_val(trainer.partition, whole, examples)]
    else:
        partitions = on_left_out_domains(trainer.partition, examples, split, trainer.number)
    scaled = (replace(part, by_median=trainer.objective_params.by_median) for part in partitions)
    return [prepare_context(replace(trainer, partition=part), params) for part in scaled]


def blinded(partition: Partition) -> Partition:
    """With no row to evaluate."""
    return replace(partition, splits=np.where(partition.splits == TRAIN, TRAIN, UNUSED))


def on_val(partition: Partition, whole: Partition, examples: Examples) -> Partition:
    """It evaluates the `val` rows of `whole`, but for those of domains that it leaves out."""
    left_out = np.isin(examples.domains, examples.domains[partition.splits == UNSEEN])
    if not (val := (whole.splits == VAL) & ~left_out).any():
        raise InputError(
            "tune.by is val, and no such split is evaluated. Mark rows as val in the column "
            "data.split, or set tune.by to held-out, which under split.scheme: holdout uses them."
        )
    return replace(partition, splits=np.where(val, VAL, blinded(partition).splits))


def on_left_out_domains(
    partition: Partition, examples: Examples, params: SplitParams, replicate: int
) -> list[Partition]:
    """Each evaluates the training rows of the domains that it leaves out. All get one turn."""
    trained = [examples.domain_names[k] for k in np.unique(examples.domains[partition.train_rows])]
    if len(names := [name for name in trained if name not in examples.minor_domains]) < 2:
        raise InputError("tune.by is domain, which needs two training domains. Set it to held-out.")
    turns = min(len(names), _MOST_TURNS)
    without = partial(without_domains, examples, params, replicate, partition)
    partitions = (without(names[turn::turns]) for turn in range(turns))
    return [left_out for left_out in partitions if len(left_out.eval_rows)]


def run_trials(
    contexts: Sequence[Context],
    variants: Mapping[str, Variant],
    count: int,
    examples: Examples | None = None,
) -> Iterator[Trial]:
    """Up to `count` for each row that has a space to search, as they end.

    Given `examples`, a trial is judged on the rows that `contexts` evaluate. Without, it is judged
    by its held-out answers.
    """
    first = contexts[0]
    searches = {
        name: Search(space, starting_values(variant, first, space), first.trainer.seed)
        for name, variant in variants.items()
        if (space := search_space(variant, first))
    }
    queue = cast(JobQueue, first.trainer.queue)
    starts = [0, *range(RANDOM_TRIALS, count, LATER_TRIALS)]
    for start, end in zip(starts, [*starts[1:], count], strict=True):
        drawn = [
            Trial(name, number, params)
            for number in range(start, end)
            for name, search in searches.items()
            if (params := search.ask()) is not None
        ]
        works: list[Callable[[JobQueue], Trial]] = [
            partial(_tried, trial, variants[trial.row], contexts, examples) for trial in drawn
        ]
        for place in range(0, len(works), _AT_ONCE):
            for trial in together(queue, works[place : place + _AT_ONCE]):
                searches[trial.row].tell(trial.params, trial.worst)
                yield trial


class _Bill(Watcher):
    """What a trial costs: the models that it asks for, or those that it takes from the pool."""

    def __init__(self) -> None:
        self._asked: dict[str, float] = {}
        self._used = 0.0

    def finished(self, job: Job, result: Result) -> None:
        self._asked[job.key] = result.trained.flops

    def add(self, fit: Ensemble) -> Ensemble:
        self._used += fit.flops or sum(half.flops for half in fit.halves)
        return fit

    @property
    def flops(self) -> float:
        return float(max(sum(self._asked.values()), self._used))


def _tried(
    trial: Trial,
    variant: Variant,
    contexts: Sequence[Context],
    examples: Examples | None,
    queue: JobQueue,
) -> Trial:
    bill = _Bill()

    def answers(context: Context) -> Predictions:
        prefix, warnings = f"{context.trainer.prefix}trial {trial.number} of ", list[str]()
        trainer = replace(context.trainer, queue=replace(queue, watcher=bill), prefix=prefix)
        context = replace(context, trainer=trainer, warn=warnings.append)
        varied, method = variant.with_params(trial.params).prepared(context)
        partition, objective = trainer.partition, trainer.objective_params
        if examples is not None:
            return predict({"": bill.add(varied.fit(method))}, examples, partition, objective)
        fitted = {"": bill.add(only_judged(varied, trial.row, method))}
        if (held_out := held_out_predictions(fitted, partition, objective)) is None:
            raise TrainingError(warnings[-1] if warnings else "It has no held-out figure.")
        return held_out

    try:
        said = joined([answers(context) for context in contexts])
    except TrainingError as error:
        return replace(trial, failure=str(error), flops=bill.flops)
    truth = contexts[0].trainer.partition if examples is None else examples
    names, minor = truth.domain_names, () if examples is None else examples.minor_domains
    by_domain = said.outcomes("", truth.class_names, names).estimate(said.measure).by_domain
    counted = by_domain[counted_domains(said.domains, names, minor)]
    worst, uniform = float(np.nanmax(counted)), float(np.nanmean(counted))
    return replace(trial, measure=said.measure, worst=worst, uniform=uniform, flops=bill.flops)
