"""Held-out figures that are fair between methods."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from adame.data.splits.splitting import SplitParams, make_partition
from adame.errors import InputError
from adame.evaluation.coverage import calibrate
from adame.evaluation.judging import judged
from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import parse_params
from adame.jobs.queue import MemoryQueue
from adame.learners.tabular.linear import Linear
from adame.methods.baselines.single import beside_majority, erm, erm_ensemble, group_dro
from adame.methods.boosting import adame
from adame.methods.context import prepare_context
from adame.methods.ensemble import Ensemble
from adame.methods.params import BaselineParams, FinetuneParams, FitParams, ObjectiveParams, QParams
from adame.methods.registry import METHODS, resolve
from adame.methods.saving import (
    load_ensembles,
    load_members,
    members_of,
    save_ensembles,
    save_members,
)
from adame.methods.trainer import Trainer
from tests.learners.toy_tasks import as_table
from tests.methods.contexts import changed, context_of, disagreeing, examples_of, trained

NAMES = [*(name for name in METHODS if name != "majority"), "expert-east", "adaboost-north"]


def in_memory(examples, families=None, told=(), objective=None, **split):
    partition = make_partition(examples, SplitParams(**{"folds": 2, **split}), 0)
    trainer = Trainer(
        0, examples.inputs, partition, MemoryQueue(None), objective or ObjectiveParams()
    )
    finetune = FinetuneParams(families or {"linear": Linear()}, told)
    baselines = BaselineParams(cross_fit=True, stumps=5)
    params = FitParams(finetune, QParams(Linear()), baselines=baselines)
    boost = replace(params.boost, rounds=1, tilt_gate=True, learning_curve=True)
    return replace(prepare_context(trainer, replace(params, boost=boost)), warn=lambda _: None)


def every_method(context):
    return judged(context, resolve(NAMES, context.trainer.partition.domain_names))


def error(ensemble, context):
    trainer = context.trainer
    return np.mean(ensemble.held_out(trainer.partition).predicted != trainer.fit_labels)


def luckiest(context):
    """An outside method that overfits as far as it can: it flips or keeps each member at will."""
    scores = np.stack([member.held_out for member in context.pool])
    alphas = np.random.default_rng(0).random((3000, len(scores))) ** 8
    wrong = np.einsum("am,mnc->anc", alphas, scores).argmax(2) != context.trainer.fit_labels
    return Ensemble(tuple(context.pool), alphas[[wrong.mean(1).argmin()]])


@pytest.mark.parametrize("scheme", ["crossfit", "holdout"])
def test_on_random_labels_no_method_beats_chance(scheme):
    random, rows = np.random.default_rng(0), 300
    inputs = as_table({f"x{k}": random.normal(size=rows) for k in range(80)})
    examples = examples_of(inputs, random.permutation(rows) % 2, np.arange(rows) % 2)
    context = in_memory(examples, {"linear": Linear(penalty=0.01)}, scheme=scheme, holdout=0.5)
    noise = 0.5 / np.sqrt(len(context.trainer.fit_labels))
    for name, ensemble in every_method(context).items():
        assert error(ensemble, context) > 0.5 - 3 * noise, name
    seen = context.trainer.score(context.fit(erm).members[0], context.trainer.partition.fit_rows)
    assert np.mean(seen.argmax(1) != context.trainer.fit_labels) < 0.3, "a leak would show"


def test_no_answer_changes_with_the_label_of_its_own_row():
    """The pool's scores are held fixed, since other folds' members do learn from the row."""
    examples = disagreeing((150, 120))
    context = in_memory(examples, {"a": Linear(), "b": Linear(penalty=30)})
    weak_learner = replace(context.params.boost.weak_learner, calls=0)
    boost = replace(context.params.boost, shrink=100, weak_learner=weak_learner)
    context = replace(context, params=replace(context.params, boost=boost))
    partition = context.trainer.partition
    flipped = np.where(partition.folds == 1, 1 - partition.labels, partition.labels)
    trainer = replace(context.trainer, partition=replace(partition, labels=flipped))
    other = replace(context, trainer=trainer)
    methods = resolve(NAMES, partition.domain_names) | {"outside": luckiest}
    in_fold = partition.folds[partition.fit_rows] == 1
    before, after = (judged(given, methods) for given in (context, other))
    for name in methods:
        a, b = (fits[name].held_out(partition).probabilities for fits in (before, after))
        np.testing.assert_allclose(b[in_fold], a[in_fold], atol=1e-3, err_msg=name)
    assert np.abs(b[~in_fold] - a[~in_fold]).max() > 0.05


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    return context_of(disagreeing(), tmp_path_factory.mktemp("cache"))


def test_erm_is_judged_by_the_pools_own_models_and_gets_sets_from_them(context):
    context = changed(context)
    found = judged(context, {"erm": erm, "erm-ensemble": erm_ensemble})
    assert [job.name for job in trained(context)] == ["erm"]
    assert error(found["erm"], context) == error(Ensemble.of(context.best), context)
    assert calibrate(found["erm"], context.trainer.partition)


def test_under_the_mixed_scheme_two_more_fits_judge_group_dro_without_a_leak():
    random, rows = np.random.default_rng(0), 400
    inputs = as_table({f"x{k}": random.normal(size=rows) for k in range(120)})
    examples = examples_of(inputs, random.permutation(rows) % 2, np.arange(rows) % 2)
    families = {"linear": Linear(penalty=0.01)}
    context = in_memory(examples, families, scheme="mixed", folds=5, holdout=0.5)
    ensemble, trainer = judged(context, {"group-dro": group_dro})["group-dro"], context.trainer
    assert len(ensemble.halves) == 2 and error(ensemble, context) > 0.4
    seen = trainer.score(ensemble.members[0], trainer.partition.fit_rows)
    assert np.mean(seen.argmax(1) != trainer.fit_labels) < 0.3, "a leak would show"


def test_erm_is_not_judged_by_a_model_that_was_told_the_domain():
    context = in_memory(disagreeing(), told=("linear",))
    plain = in_memory(disagreeing())
    assert error(judged(context, {"erm": erm})["erm"], context) == error(
        Ensemble.of(plain.best), plain
    )


def test_without_cross_fit_a_baseline_trains_once_and_has_no_figure(context):
    context = changed(context, baselines=BaselineParams(cross_fit=False, dro_step=0.02))
    found = judged(context, {"erm": erm, "group-dro": group_dro})
    assert not any(job.name.startswith("without") for job in trained(context))
    partition = context.trainer.partition
    assert found["erm"].held_out(partition) and not found["group-dro"].held_out(partition)


def test_figures_come_back_from_disk_and_a_method_that_cannot_be_refitted_has_none(
    context, tmp_path
):
    def fussy(given):
        if given.trainer.prefix:
            raise InputError("It needs every row.")
        return given.fit(adame)

    warnings, partition = [], context.trainer.partition
    context = replace(context, warn=warnings.append)
    found = judged(context, {"group-dro": group_dro, "fussy": fussy})
    save_members(members_of(found), tmp_path)
    save_ensembles(found, tmp_path)
    loaded = load_ensembles(tmp_path, load_members(tmp_path))
    assert error(loaded["group-dro"], context) == error(found["group-dro"], context)
    assert loaded["fussy"].held_out(partition) is None
    assert warnings == ["fussy has no held-out figure. Without fold 0: It needs every row."]


def test_majority_is_told_the_domain_where_that_is_known():
    rows = np.arange(400)
    noise = as_table({"x": np.random.default_rng(0).normal(size=400)})
    examples = examples_of(noise, (rows % 2 + (rows % 10 < 2)) % 2, rows % 2)
    context = in_memory(examples, objective=ObjectiveParams(domain_known=True))
    assert error(beside_majority(context, {})["majority"], context) == pytest.approx(0.2, abs=0.03)


def test_params_from_before_the_keys_train_no_model_only_to_judge():
    fit = parse_params(
        re.sub(r".*(cross_fit|learning_curve).*\n", "", find_recipe("tabular").text)
    ).fit
    assert not fit.baselines.cross_fit and not fit.boost.learning_curve


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_telling_a_wide_table_the_domain_gives_no_warning():
    random = np.random.default_rng(0)
    columns = {f"x{k}": random.normal(size=120) for k in range(130)}
    inputs = replace(as_table(columns), frame=pd.DataFrame(columns, copy=False))
    examples = examples_of(inputs, np.arange(120) // 2 % 2, np.arange(120) % 2)
    assert in_memory(examples, told=("linear",)).pool[0].views
