"""`adame-student`: the ensemble distilled into one model.

On a table, the ensemble also labels altered copies of the examples. A copy need not keep its class.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from adame.core.arrays import Bools, Ints
from adame.data.inputs import Features
from adame.data.tables.features import make_features
from adame.learners.base import Task, Teacher
from adame.learners.objectives import losses_and_slopes
from adame.learners.tabular.table_features import TableFeatures
from adame.methods.baselines.single import one_model
from adame.methods.boosting import adame
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble, training_flops
from adame.methods.members import Member, MemberPlan
from adame.methods.pool import family_learner, generalists
from adame.methods.scoring import BatchScores

_SWAPPED = 0.3  # of a copy's cells
_JUDGING_STEP = 4  # every fourth example gets a further copy, which only chooses the family


def student(context: Context) -> Ensemble:
    """Of `erm`'s family, or given copies, of the one that imitates the ensemble best.

    The family that learns most from the labels is often not the one that can follow a gate.
    """
    trainer, teacher, params = context.trainer, context.fit(adame), context.params.baselines
    seed, domains = trainer.seed("(student)"), trainer.partition.domains
    real = np.flatnonzero(domains >= 0)
    inputs, copies, copied, families = trainer.inputs, 0, real[:0], [context.best.name]
    # Blended images and spliced texts made students no better.
    if params.student_copies and isinstance(inputs, Features) and not inputs.parts:
        copies = params.student_copies
        copied = np.r_[np.tile(real, copies), real[::_JUDGING_STEP]]
        rare = rare_cells(trainer.task(real, seed))
        inputs = with_copies(inputs, copied, domains[copied], seed, rare)
        families = [member.name for member in generalists(context.pool)]
    taught = len(real) * (1 + copies)
    sources, rows = np.r_[real, copied], np.r_[real, np.arange(len(trainer.inputs), len(inputs))]
    scores = BatchScores(inputs, trainer.queue.workspace)
    wanted = teacher.answer(partial(scores.of, rows=rows), domains[sources]).probabilities
    shares = np.tile(trainer.groups_of(real).shares, 1 + copies)
    task = replace(
        trainer.task(sources[:taught], seed),
        weights=shares / shares.mean(),
        objective=Teacher(wanted[:taught].astype(np.float32)),
        effort=params.student_effort / (1 + copies),  # so that copies add no steps
    )

    def plan(family: str) -> MemberPlan:
        learner = family_learner(trainer, context.params.finetune, context.pool, family)
        found = one_model(context, "adame-student", learner, task)
        [job] = found.jobs  # a copy has its original's weight, group and domain
        name = f"{job.name}, {family}" if copies else job.name
        job = replace(job, name=name, task=replace(task, inputs=inputs, rows=rows[:taught]))
        return replace(found, jobs=(job,), family=family)

    def distance(member: Member) -> float:
        logits = scores.of(member, rows[taught:])
        return float(losses_and_slopes(Teacher(wanted[taught:]), logits)[0].sum())

    members = trainer.train([plan(family) for family in families])
    best = min(members, key=distance) if copies else members[0]
    return replace(Ensemble.of(best), flops=teacher.flops + training_flops(members))


def rare_cells(task: Task) -> dict[str, Bools]:
    """For each category, which of all the table's examples hold a value that no model may keep."""
    table = TableFeatures.fit(task, len(task.rows))
    codes = table.codes(task.inputs, np.arange(len(task.inputs)))[:, len(table.numbers) :]
    pairs = zip(table.categories, codes.T, strict=True)
    return {category.name: found > len(category.values) for category, found in pairs}


def with_copies(
    table: Features, rows: Ints, domains: Ints, seed: int, rare: Mapping[str, Bools] | None = None
) -> Features:
    """All of `table`, and then each of `rows` with some cells of another of its domain.

    No example takes another's `rare` cell, since more groups would then seem to have that value.
    """
    random, partners = np.random.default_rng(seed), np.empty_like(rows)
    shuffled = np.lexsort((random.random(len(rows)), domains))
    partners[np.argsort(domains, kind="stable")] = rows[shuffled]
    columns = {}
    for name, cells in table.frame.items():
        taken = np.where(random.random(len(rows)) < _SWAPPED, partners, rows)
        if rare and name in rare:
            taken = np.where(rare[name][taken], rows, taken)
        columns[name] = pd.concat([cells, cells.iloc[taken]], ignore_index=True)
    return make_features(pd.DataFrame(columns))
