"""The fit that an export holds. Of dated rows it is a new one, since the newest were the test.

The whole fit is repeated, and not only its last models. So the weights and the calibration follow
the newest rows too, and a domain that opened late gets its expert.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adame.data.splits.partition import TRAIN, UNUSED, Partition
from adame.data.splits.splitting import fold_rows
from adame.evaluation.judging import judged
from adame.evaluation.periods import span
from adame.evaluation.predictions import positive_of
from adame.evaluation.recommendation import MAJORITY
from adame.experiment.params.sections import Params
from adame.experiment.project.outputs import Outputs
from adame.jobs.queue import JobQueue
from adame.jobs.runners import open_runner
from adame.methods.baselines.single import beside_majority
from adame.methods.clock import Clock
from adame.methods.context import Context, prepare_context
from adame.methods.ensemble import Ensemble, Gate
from adame.methods.requirement import checked_requirement
from adame.methods.trainer import Trainer
from adame.methods.variants import variants_of


@dataclass(frozen=True, eq=False)
class Shipped:
    ensemble: Ensemble
    q: Gate | None
    partition: Partition
    refit: dict[str, Any] | None = None
    """If it is not the fit that was evaluated: the rows that each of the two learnt from."""


def as_evaluated(outputs: Outputs, method: str) -> Shipped:
    return Shipped(outputs.ensembles[method], outputs.q, outputs.partition)


def on_all_rows(
    outputs: Outputs, params: Params, method: str, warn: Callable[[str], None]
) -> Shipped:
    """With the params that the row ran with. The project's cache keeps the models."""
    assert outputs.replicate is not None
    partition = _all_rows(outputs, params)
    positive = positive_of(outputs.partition, params.objective_params)  # as it was evaluated
    objective = replace(params.objective_params, positive=positive)
    objective = checked_requirement(objective, partition, outputs.examples.domain_names)
    with open_runner() as runner:
        queue = JobQueue(outputs.project.cache, runner)
        trainer = Trainer(outputs.replicate, outputs.inputs, partition, queue, objective)
        clock = Clock(params.time_limit, began=time.time())
        context = replace(prepare_context(trainer, params.fit, clock), warn=warn)
        ensemble = _fit_row(context, outputs, params, method)
    if clock.cut:
        warn(f"time_limit cut the refit short: {', '.join(clock.cut)}.")
    learnt = {"evaluated": outputs.partition, "exported": partition}
    refit = {fit: _rows_learnt(outputs, part) for fit, part in learnt.items()}
    return Shipped(ensemble, context.q, partition, refit)


def _all_rows(outputs: Outputs, params: Params) -> Partition:
    """Only the domains that `split.leave_out` names stay out."""
    examples, groups = outputs.examples, outputs.partition.groups
    assert outputs.replicate is not None and groups is not None
    named = () if params.split.leave_out == "each" else params.split.leave_out
    splits = np.where(np.isin(examples.domain_names, named)[examples.domains], UNUSED, TRAIN)
    partition = fold_rows(replace(examples, groups=groups), params.split, outputs.replicate, splits)
    return replace(partition, by_median=params.objective_params.by_median)


def _fit_row(context: Context, outputs: Outputs, params: Params, name: str) -> Ensemble:
    if name == MAJORITY:
        return beside_majority(context, {})[name]
    partition = context.trainer.partition
    variant = variants_of(params.entries, partition.domain_names, partition.task.is_regression)[
        name
    ]
    method = variant.method
    if given := outputs.described[name]["params"]:
        context, method = variant.with_params(given).prepared(context)
    return judged(context, {name: method})[name]


def _rows_learnt(outputs: Outputs, partition: Partition) -> dict[str, Any]:
    examples, rows = outputs.examples, partition.train_rows
    assert examples.times is not None
    start, end = span(examples.times[rows], examples.times_are_dates)
    return {"rows": len(rows), "start": start, "end": end}
