"""`require`: what is checked before a fit, and the scores that its thresholds are set on.

They are the out-of-fold scores, so each example is scored by models that did not learn its group.
The model that is shipped is the mean of those models, and is never refitted: nothing would be left
to test a model of all examples on.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from adame.core.arrays import Bools, Floats, Ints
from adame.core.requirement import (
    Check,
    Flagging,
    Required,
    Scored,
    checks_of,
    fewest_examples,
    fit_thresholds,
    log_odds,
)
from adame.data.names import listing
from adame.data.positive import positive_class
from adame.data.splits.partition import Partition
from adame.errors import InputError
from adame.learners.base import Workspace
from adame.learners.sharing import for_one_batch
from adame.methods.ensemble import Ensemble, Score
from adame.methods.members import Member
from adame.methods.objective import Objective
from adame.methods.params import ObjectiveParams
from adame.methods.scoring import BatchScores
from adame.methods.trainer import Trainer

_ASKED = {
    "recall": "the recall of {name} is at least {level:g}",
    "precision": "the precision for {name} is at least {level:g}",
    "flagged": "the share of rows flagged as {name} is at most {level:g}",
}
_NOT_HELD_OUT = (
    "This method learnt from all training rows, so its threshold comes from other models' scores. "
    "It is not promised that {}. The method adame can promise it."
)
_ROWS_AT_ONCE = 8192


def checked_requirement(
    params: ObjectiveParams, partition: Partition, domain_names: Sequence[str]
) -> ObjectiveParams:
    """Refuse, before anything is trained, a requirement that no model could be shown to meet.

    The result names the positive class, whose default could differ between folds, and those of
    the data's `domain_names` that have no gate.
    """
    if params.require is None:
        return params
    if partition.scheme == "train":
        raise InputError("require needs held-out rows, and split.scheme is train. Choose another.")
    rule, rows = _unfitted(params, partition), partition.fit_rows
    if rule.measure != "flagged":
        rows = rows[partition.labels[rows] == rule.positive]
    names = partition.domain_names
    counts = np.bincount(partition.domains[rows], minlength=len(names))
    if counts.max() < (
        needed := fewest_examples(rule.measure, rule.level, params.delta, len(names))
    ):
        each = listing(f"{name} has {count:,}" for name, count in zip(names, counts, strict=True))
        raise InputError(
            f"require cannot be met in any domain. To promise that {_asked(rule, partition)}, a "
            f"domain needs {needed:,} {_counted(rule)} in training, and {each}. Ask for less, "
            "or add rows."
        )
    ungated = tuple(name for name in domain_names if name not in names)
    return replace(params, positive=partition.class_names[rule.positive], ungated=ungated)


def flagging(
    trainer: Trainer, ensemble: Ensemble, objective: Objective, score: Score, runs_gate: bool
) -> Flagging:
    """The rule for `ensemble`, whose members have the out-of-fold `score` on `objective.rows`.

    `runs_gate` says that the gate can be run on the trainer's inputs.
    """
    params, partition, rows = objective.params, objective.partition, objective.rows
    rule, names = _unfitted(params, partition), partition.domain_names
    is_positive = partition.labels[rows] == rule.positive
    logits, gate = ensemble.run(score, objective.domains)
    views = [(log_odds(logits, rule.positive), gate)]
    is_held_out = all(member.fit_scores is not None for member in ensemble.used)
    trust = 1.0
    if len(rows) < len(partition.fit_rows):
        # A half is judged beside methods that lack only a fold, and must be no warier than they.
        trust = max((1 - 1 / (partition.last_fold + 1)) * len(partition.fit_rows) / len(rows), 1)
    elif is_held_out and trainer.inputs.kind == "table" and _are_averaged(ensemble, partition):
        read = is_positive if rule.measure == "recall" else np.ones(len(rows), bool)
        views.append(_averaged(trainer, ensemble, views[0], rule.positive, read, runs_gate))
    domains = [np.flatnonzero(objective.domains == domain) for domain in range(len(names))]
    groups = rows if partition.groups is None else partition.groups[rows]
    checks = checks_of(rule, params.delta, views[0][0], is_positive, domains, groups, trust)
    thresholds, passed = fit_thresholds(rule, checks, views, is_positive)
    rule = replace(rule, thresholds=thresholds)
    if not is_held_out:
        note, passed = _NOT_HELD_OUT.format(_asked(rule, partition)), np.zeros_like(passed)
    else:
        note = _promise(rule, params, partition, checks, passed)
    return replace(rule, note=note, unmet=int((~passed).sum()) + len(params.ungated))


def _unfitted(params: ObjectiveParams, partition: Partition) -> Flagging:
    names, labels = partition.class_names, partition.labels[partition.train_rows]
    [(measure, level)] = (params.require or {}).items()
    positive = names.index(positive_class(names, labels, params.positive))
    return Flagging(cast(Required, measure), float(level), positive, [])


def _are_averaged(ensemble: Ensemble, partition: Partition) -> bool:
    return partition.scheme == "crossfit" and any(len(m.models) > 1 for m in ensemble.used)


def _averaged(
    trainer: Trainer,
    ensemble: Ensemble,
    held_out: Scored,
    positive: int,
    read: Bools,
    runs_gate: bool,
) -> Scored:
    """What the mean of the folds' models says of the examples `read`, less what it gains by heart.

    Where many examples are alike, each fold's model gives them another score. A threshold between
    those would pass on the out-of-fold scores, and then the mean would put all on one side of it.
    So the requirement must hold on these scores too, which can only make the threshold safer.
    """
    partition, (odds, gate) = trainer.partition, map(np.copy, held_out)
    rows, places = partition.fit_rows, np.flatnonzero(read)
    apart = None if runs_gate or not ensemble.gate else ensemble.gate.member

    def score(part: Ints, scores: BatchScores, member: Member) -> Floats:
        return member.held_out[part] if member is apart else scores.of(member, rows[part])

    for part in np.array_split(places, len(places) // _ROWS_AT_ONCE + 1):
        on_part = partial(score, part, BatchScores(trainer.inputs, for_one_batch(Workspace())))
        logits, gate[part] = ensemble.run(on_part, partition.domains[rows[part]])
        odds[part] = log_odds(logits, positive)
    cells = 2 * partition.domains[rows] + (partition.labels[rows] == positive)
    gains = np.bincount(cells, odds - held_out[0]) / np.bincount(cells).clip(1)
    return odds - gains[cells], gate


def _promise(
    rule: Flagging,
    params: ObjectiveParams,
    partition: Partition,
    checks: Sequence[Check],
    passed: Bools,
) -> str:
    names, asked, delta = partition.domain_names, _asked(rule, partition), params.delta
    needed = fewest_examples(rule.measure, rule.level, delta, len(names))
    failed = (
        pair for pair, kept in zip(zip(names, checks, strict=True), passed, strict=True) if not kept
    )
    reasons = listing((_why_not(rule, name, check, needed) for name, check in failed), 10)
    if not passed.any():
        return f"It cannot be promised in any domain that {asked}: {reasons}."
    where = "every domain" if passed.all() else f"{passed.sum()} of the {len(names)} domains"
    if params.ungated and passed.all():
        where += " that has an expert"
    note = f"With probability {1 - delta:.10g}, {asked} in {where}, on rows like those of training."
    if params.ungated:
        note += (
            " These have no expert of their own, as with too few training rows, and so no promise "
            f"of their own: {listing(params.ungated)}."
        )
    if partition.by_time:
        note += " Rows of a later time may differ, so check it on each new period."
    return note if passed.all() else f"{note} It cannot be promised where {reasons}."


def _why_not(rule: Flagging, name: str, check: Check, needed: int) -> str:
    count = len(check.rows) if rule.measure == "flagged" else int(check.is_positive.sum())
    if (worth := int(count / check.inflation)) >= needed:
        return f"{name} has no threshold whose precision is surely that high"
    grouped = f", whose groups are worth {worth:,} independent ones," * (worth < count)
    return f"{name} has {count:,} {_counted(rule)}{grouped} and needs {needed:,}"


def _asked(rule: Flagging, partition: Partition) -> str:
    return _ASKED[rule.measure].format(name=partition.class_names[rule.positive], level=rule.level)


def _counted(rule: Flagging) -> str:
    return "rows" if rule.measure == "flagged" else "positives"
