"""An estimator's arguments as the pipeline's params, and the pipeline's fit run in memory."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, get_tags

from adame.core.boosting import Round
from adame.data.examples import Examples
from adame.data.splits.splitting import fold_rows, small_domains
from adame.errors import InputError
from adame.estimators.arguments import SPLIT, TABULAR, check_arguments, named_mixtures
from adame.estimators.sampling import most_fit_rows
from adame.jobs.queue import MemoryQueue
from adame.learners.plugins.scikit import Instance
from adame.methods.boosting import adame
from adame.methods.clock import Clock
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble
from adame.methods.gating import train_best_q, train_q
from adame.methods.objective import check_objective
from adame.methods.params import FinetuneParams, FitParams, ObjectiveParams, QParams
from adame.methods.pool import FOR_PARTS, train_pool, with_usable_families
from adame.methods.requirement import checked_requirement
from adame.methods.trainer import Trainer

MAX_GATES = SPLIT.max_domains - 1  # the last is for the small domains together


@dataclass(frozen=True, eq=False)
class Fitted:
    context: Context
    ensemble: Ensemble
    last_round: Round


def started(estimator: Any) -> Clock:
    """Check the estimator's arguments, and start its clock."""
    check_arguments(estimator.get_params(deep=False))
    return Clock(estimator.time_limit, began=time.time())


def trainer_of(estimator: Any, examples: Examples, objective: ObjectiveParams) -> Trainer:
    """`random_state` is the replicate, so it draws the folds and seeds that a project would."""
    check_objective(objective, examples.class_names, estimator.bounds is not None)
    seed, least = estimator.random_state, estimator.min_domain_rows
    seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31))
    counted = slice(None) if examples.weights is None else examples.weights > 0
    sizes = np.bincount(examples.domains[counted])
    if (large := int((sizes >= least).sum())) > MAX_GATES:
        raise InputError(
            f"sample_domain has {large} domains, and each needs its own experts. "
            f"Merge them into {MAX_GATES} or fewer, or raise min_domain_rows."
        )
    params = replace(SPLIT, folds=estimator.folds, min_domain_rows=least)
    if (limit := estimator.time_limit) and params.fit_rows:
        params = replace(params, fit_rows=min(params.fit_rows, most_fit_rows(limit)))
    partition = fold_rows(examples, params, seed, examples.splits)
    if text := small_domains(examples, partition, least):
        warnings.warn(text, stacklevel=3)
    partition = replace(partition, by_median=objective.by_median)
    objective = checked_requirement(objective, partition, examples.domain_names)
    return Trainer(seed, examples.inputs, partition, MemoryQueue(estimator.n_jobs), objective)


def params_of(estimator: Any, members: dict[str, Any] | None, domains: list[Any]) -> FitParams:
    """`members` are the caller's own, and `domains` those with a gate, in the caller's types."""
    limits = named_mixtures(estimator.floor, estimator.bounds, domains).bounds
    families: dict[str, Any] = {name: Instance(member) for name, member in (members or {}).items()}
    distill = {key: value for key, value in vars(estimator).items() if key in ("gamma", "tau")}
    return replace(
        TABULAR,
        finetune=FinetuneParams(families) if families else TABULAR.finetune,
        distill=replace(TABULAR.distill, **distill),
        boost=replace(
            TABULAR.boost,
            rounds=estimator.rounds,
            beta2=estimator.penalty,
            floor=estimator.floor,
            baseline=estimator.baseline,
            learning_curve=estimator.learning_curve and not estimator.time_limit,
            bounds=dict(zip(map(str, domains), limits, strict=True)) if limits else None,
        ),
    )


def fit(
    trainer: Trainer, params: FitParams, clock: Clock, q_estimators: list[Any], as_given: Any
) -> Fitted:
    """Q is the best of `q_estimators`, which read `as_given`, or with none the params' learner.

    The recipe `tabular` trains no gate: it is Q, whose last layer boosting refits.
    """
    if for_part := FOR_PARTS.get(trainer.inputs.kind):  # `X` is one column of texts or of images
        name, learner = next(iter(for_part.items()))
        params = replace(params, finetune=FinetuneParams({name: learner}), train_q=QParams(learner))
    params = with_usable_families(trainer, params)

    pool = train_pool(trainer, params.finetune, clock)
    if q_estimators:
        learners = [Instance(estimator) for estimator in q_estimators]
        q = train_best_q(replace(trainer, inputs=as_given), learners, clock)
    else:
        q = train_q(trainer, params.train_q.learner, clock)

    rounds: list[Round] = []
    context = Context(trainer, params, pool, q, q, clock, on_round=lambda r, _: rounds.append(r))
    context = replace(context, q_is_given=bool(q_estimators))
    ensemble = context.fit(adame)
    if (rule := ensemble.rule.flagging) and rule.unmet:
        if rule.unmet == trainer.domain_count + len(trainer.objective_params.ungated):
            raise InputError(f"{rule.note} Ask for less, or add rows or better columns.")
        warnings.warn(rule.note, stacklevel=3)
    return Fitted(context, ensemble, rounds[-1])


def named(members: Sequence[Any], kind: str) -> dict[str, Any]:
    """Each estimator by name: the one given, or that of its class, numbered if it recurs."""
    if not (isinstance(members, Sequence) and members):
        raise InputError(f"members must be a list of one {kind} or more, or None.")
    estimators: dict[str, Any] = {}
    for place, member in enumerate(members):
        name, estimator = member if isinstance(member, tuple) else (None, member)
        is_estimator = hasattr(estimator, "get_params") and not isinstance(estimator, type)
        if not (is_estimator and get_tags(estimator).estimator_type == kind):
            raise InputError(
                f"members[{place}] is {estimator!r}; give a scikit-learn {kind}, "
                f"or a (name, {kind}) pair."
            )
        last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        name = name or type(last).__name__.lower()
        estimators[f"{name}-{place}" if name in estimators else name] = estimator
    return estimators
