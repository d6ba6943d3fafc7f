"""What every method promises, under every scheme and on every kind of input."""

from dataclasses import replace

import numpy as np
import pytest

from adame.errors import InputError
from adame.learners.neural.networks import Attention, Cnn
from adame.learners.tfidf import Tfidf
from adame.methods.params import BaselineParams
from adame.methods.registry import METHODS, resolve
from adame.methods.saving import load_ensembles, load_members, save_ensembles, save_members
from adame.testing import check_ensemble
from tests.learners.toy_tasks import toy
from tests.methods.contexts import DOMAINS, context_of, disagreeing, examples_of, trained

NAMES = [*METHODS, "expert-*", "adaboost-*"]
SMALL = BaselineParams(extra_models=2, stumps=5)


def fit_all(context):
    methods = resolve(NAMES, context.trainer.partition.domain_names)
    return {name: context.fit(method) for name, method in methods.items()}


@pytest.fixture(
    scope="module", params=["crossfit", "holdout", "train", "one domain", "image", "text"]
)
def fitted(request, tmp_path_factory):
    case, cache = request.param, tmp_path_factory.mktemp("cache")
    if case == "image":
        examples, cnn = examples_of(*toy(case)), Cnn(size=16, width=4).smoke()
        context = context_of(examples, cache, families={"cnn": cnn}, q_learner=cnn)
    elif case == "text":
        families = {"attention": Attention().smoke(), "tfidf": Tfidf()}
        context = context_of(examples_of(*toy(case)), cache, families=families, q_learner=Tfidf())
    elif case == "one domain":
        context = context_of(disagreeing((200,)), cache)
    else:
        context = context_of(disagreeing(), cache, case)
    context = replace(context, params=replace(context.params, baselines=SMALL))
    return context, fit_all(context)


def test_every_method_passes_the_checks_for_all_methods_and_counts_its_cost(fitted):
    context, ensembles = fitted
    for name, ensemble in ensembles.items():
        check_ensemble(ensemble, context.trainer)
        assert ensemble.flops > 0, name


def test_no_model_learns_from_an_evaluated_row(fitted):
    context, _ = fitted
    train_rows = context.trainer.partition.train_rows
    assert trained(context)
    for job in trained(context):
        assert np.isin(job.task.rows, train_rows).all(), job.name


def test_only_the_scheme_train_scores_a_row_with_a_model_that_learnt_it(fitted):
    context, _ = fitted
    overlaps = [np.isin(job.score_rows, job.task.rows).any() for job in trained(context)]
    assert any(overlaps) == (context.trainer.partition.scheme == "train")


def test_ensembles_come_back_from_disk_as_they_were(fitted, tmp_path):
    _, ensembles = fitted
    members = {}
    for ensemble in ensembles.values():
        for member in (*ensemble.members, *ensemble.used):
            keys = [model.key for model in members.setdefault(member.name, member).models]
            assert keys == [model.key for model in member.models], "one name, two members"
    save_members(list(members.values()), tmp_path)
    save_ensembles(ensembles, tmp_path)
    for name, loaded in load_ensembles(tmp_path, load_members(tmp_path)).items():
        np.testing.assert_array_equal(loaded.eval_logits(), ensembles[name].eval_logits())
        assert (loaded.networks, loaded.flops) == (ensembles[name].networks, ensembles[name].flops)


def test_shuffling_the_test_labels_changes_no_model_and_no_weight(tmp_path):
    examples = disagreeing((120, 80))
    context = context_of(examples, tmp_path, baselines=SMALL)
    first, rows = fit_all(context), context.trainer.partition.eval_rows
    labels, splits = examples.labels.copy(), context.trainer.partition.splits
    labels[rows] = np.random.default_rng(0).permutation(labels[rows])
    context = context_of(replace(examples, labels=labels, splits=splits), tmp_path, baselines=SMALL)
    for name, ensemble in fit_all(context).items():
        np.testing.assert_array_equal(ensemble.eval_logits(), first[name].eval_logits())
    assert not trained(context)


def test_a_prefix_stands_for_each_domain():
    assert list(resolve(["expert-*", "adaboost-north"], DOMAINS)) == [
        *(f"expert-{name}" for name in DOMAINS),
        "adaboost-north",
    ]


def test_a_domain_called_all_keeps_a_row_of_its_own():
    assert len(resolve(["adaboost-all", "adaboost-*"], ["all", "some"])) == 3


@pytest.mark.parametrize(("name", "nearest"), [("adam", "adame"), ("expert-nrth", "expert-north")])
def test_an_unknown_method_names_the_nearest(name, nearest):
    with pytest.raises(InputError, match=nearest):
        resolve([name], DOMAINS)
