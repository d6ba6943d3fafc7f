"""Held-out answers for any method: it is fitted again without each fold, and answers that fold.

That costs nothing where a method only weighs the pool. `adame` and `adanet` bring weights that were
fitted to each half of the folds, and `erm` and `erm-ensemble` use the pool's model of each fold, so
the figures cannot show what averaging the folds gains. The last layer of `dfr` is refitted on
examples that its base model saw, since the others are being judged.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adame.core.arrays import Bools, Ints
from adame.data.splits.partition import TRAIN, UNUSED, Partition
from adame.errors import AdameError
from adame.methods.baselines.single import erm, erm_ensemble, erm_of_pool, pool_best
from adame.methods.boosting import adame, adanet
from adame.methods.context import Context, Method
from adame.methods.ensemble import Ensemble, Gate
from adame.methods.members import Member
from adame.methods.pool import has_trunk_rows

_BY_HALVES = adame, adanet
"""They bring their own."""
_FROM_POOL: dict[Method, Method] = {erm: erm_of_pool, erm_ensemble: pool_best}
"""Their models of each fold are in the pool already."""
_UNJUDGED = Ensemble.of(Member.unscored("(not judged)", (), 1, 1))


def judged(context: Context, methods: Mapping[str, Method]) -> dict[str, Ensemble]:
    """Each method's ensemble, with the `halves` that give its held-out answers."""
    fitted = {name: context.fit(method) for name, method in methods.items()}
    partition = context.trainer.partition
    if partition.scheme == "train":
        return fitted
    free = {n for n, fit in fitted.items() if all(m.fit_scores is not None for m in fit.used)}
    by_parts: dict[int, dict[str, Method]] = defaultdict(dict)
    for name, method in methods.items():
        cheap = name in free or method in _FROM_POOL
        if method not in _BY_HALVES and (cheap or context.params.baselines.cross_fit):
            by_parts[_parts(partition, method)][name] = _FROM_POOL.get(method, method)
    for parts, refitted in by_parts.items():
        for name, halves in _refit(context, refitted, parts).items():
            fitted[name] = replace(fitted[name], halves=halves)
    return fitted


def only_judged(context: Context, name: str, method: Method) -> Ensemble:
    """Good for its held-out answers alone, so it spares the models of all rows where it can."""
    if method in _FROM_POOL or getattr(method, "trains_afresh", False):
        parts = _parts(context.trainer.partition, method)
        halves = _refit(context, {name: _FROM_POOL.get(method, method)}, parts)[name]
        return replace(_UNJUDGED, halves=halves)
    boost, baselines = context.params.boost, context.params.baselines
    boost, baselines = replace(boost, refit=False), replace(baselines, cross_fit=True)
    params = replace(context.params, boost=boost, baselines=baselines)
    return judged(replace(context, params=params), {name: method})[name]


def _parts(partition: Partition, method: Method) -> int:
    """How often a method is fitted again: usually once for each fold.

    Where the folds hold only a share of the examples, a model is costly, and half of the folds can
    be left out at once. That is safe only for a method that starts from no fold's model.
    """
    afresh = getattr(method, "trains_afresh", False)
    return 2 if afresh and has_trunk_rows(partition) else max(partition.seeds, 2)


def _refit(
    context: Context, methods: Mapping[str, Method], parts: int
) -> dict[str, tuple[Ensemble, ...]]:
    """Each method's fits, the i-th without the folds whose number leaves the remainder i."""
    partition, remaining = context.trainer.partition, dict(methods)
    halves: dict[str, tuple[Ensemble, ...]] = dict.fromkeys(methods, ())
    members: dict[str, Member] = {}
    for part in range(parts):
        left_out = partition.folds[partition.fit_rows] % parts == part
        other = _without(context, part, partition.hidden_from(part, parts), left_out)
        for name, method in list(remaining.items()):
            try:
                join = partial(_joined, context, members, name, left_out)
                halves[name] += (other.fit(method).of_members(join),)
            except AdameError as error:
                context.warn(f"{name} has no held-out figure. Without fold {part}: {error}")
                halves[name] = (_UNJUDGED,)
                del remaining[name]
    return halves


def narrowed(partition: Partition, fit_rows: Ints, **changes: Any) -> Partition:
    """With fewer examples. Values keep their scale, so that models of both can be compared."""
    other = replace(partition, **changes)
    vars(other).update(scaling=partition.scaling, fit_rows=fit_rows)
    return other


def _without(context: Context, fold: int, gone: Bools, left_out: Bools) -> Context:
    """The fit without `gone` (n,), which holds `fold`. Nothing is trained.

    Its test split is `left_out` (fit rows,), all of which are gone.
    """
    trainer, whole = context.trainer, context.trainer.partition
    kept = ~gone[whole.fit_rows]
    splits = np.where(gone | (whole.splits != TRAIN), UNUSED, TRAIN)
    splits[whole.fit_rows[left_out]] = "test"
    hidden = {key: np.where(gone, -1, vars(whole)[key]) for key in ("labels", "domains", "folds")}
    partition = narrowed(whole, whole.fit_rows[kept], splits=splits, **hidden)
    trainer = replace(trainer, partition=partition, prefix=f"{trainer.prefix}without-{fold}/")
    members: dict[Member, Member] = {}

    def member(full: Member) -> Member:
        if full not in members:
            folded = whole.scheme == "crossfit" and len(full.models) > 1  # a trunk is one for all
            members[full] = replace(
                full,
                models=(full.models[fold],) if folded else full.models,
                fit_scores=full.held_out[kept],
                eval_scores=full.held_out[left_out],
                views=tuple(map(member, full.views)),
            )
        return members[full]

    pool = tuple(map(member, context.pool))
    q, gate = (g and Gate(member(g.member), g.head) for g in (context.q, context.gate))
    halves: dict[Method, Ensemble] = {  # a student learns from the half that did not see this fold
        method: fit.halves[fold % 2].of_members(member)
        for method, fit in context.fitted.items()
        if method in _BY_HALVES and fit.halves
    }
    return Context(trainer, context.params, pool, q, gate, warn=lambda _: None, earlier_fits=halves)


def _joined(
    context: Context, members: dict[str, Member], method: str, left_out: Bools, member: Member
) -> Member:
    """The pool's own member, or one of `members` that collects what each fold's model scored."""
    gates = (gate.member for gate in (context.q, context.gate) if gate)
    if known := next(
        (pooled for pooled in (*context.pool, *gates) if pooled.name == member.name), None
    ):
        return known
    if (name := f"{member.name}, to judge {method}") not in members:
        scores = np.zeros((len(left_out), member.outputs), np.float32)
        empty = Member.unscored(name, (), member.clip, member.outputs)
        members[name] = replace(empty, fit_scores=scores)
    members[name].held_out[left_out] = member.eval_scores
    return members[name]
