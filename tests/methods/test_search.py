"""Which params a row's trials get."""

from dataclasses import replace

import numpy as np
import pytest

from adame.experiment.params.validation import choices
from adame.learners.registry import AnyLearner
from adame.learners.tabular.boosting import BoostedTrees
from adame.learners.tabular.linear import Linear
from adame.methods.entries import read_entries
from adame.methods.params import FinetuneParams
from adame.methods.registry import METHODS, ON_A_NETWORK
from adame.methods.search import LATER_TRIALS, RANDOM_TRIALS, Search, search_space
from adame.methods.variants import variants_of
from adame.provenance.hashing import digest
from tests.methods.contexts import DOMAINS, changed, context_of, disagreeing

RATE = {"low": 1e-4, "high": 1, "log": True}


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    return context_of(disagreeing(), tmp_path_factory.mktemp("cache"))


def space_of(context, entry):
    [variant] = variants_of(read_entries([entry]), DOMAINS).values()
    return search_space(variant, context)


def seed(*purpose):
    return int(digest(purpose)[:7], 16)


def drawn(space, count, start=()):
    search = Search(space, dict(start), seed)
    return [search.ask() for _ in range(count)]


@pytest.mark.parametrize("kind", sorted({*choices(AnyLearner)} - {"sklearn"}))
def test_every_learner_has_a_space_around_its_own_values_for_erm_and_adame_alike(context, kind):
    learner = choices(AnyLearner)[kind](**{"model": "nets:mlp"} if kind == "torch" else {})
    context = changed(context, finetune=FinetuneParams({"main": learner}))
    space = space_of(context, "erm")
    assert space and space == space_of(context, "adame")
    for key, ends in space.items():
        value = learner
        for name in key.split(".")[1:]:
            value = getattr(value, name)
        assert ends["low"] < value <= ends["high"]


@pytest.mark.parametrize("name", sorted({*METHODS, *ON_A_NETWORK, "expert-east"} - {"majority"}))
def test_every_built_in_method_is_tuned(context, name):
    space = space_of(context, name)
    assert space and ("train.learning_rate" in space) == (name in ON_A_NETWORK)


def test_a_range_keeps_within_the_keys_limits(context):
    trees = BoostedTrees(column_share=0.9, leaves=3)
    space = space_of(changed(context, finetune=FinetuneParams({"trees": trees})), "erm")
    assert (space["trees.column_share"]["high"], space["trees.leaves"]["low"]) == (1, 2)


def test_params_leave_the_default_space_and_a_search_replaces_it(context):
    both = FinetuneParams({"linear": Linear(), "trees": BoostedTrees()})
    context = replace(context, params=replace(context.params, finetune=both))
    params = {"penalty": 3, "step": 0.1, "finetune.families": ["linear"]}
    assert [*space_of(context, {"method": "group-dro", "params": params})] == [
        "linear.adapt_penalty"
    ]
    assert space_of(context, {"method": "coral", "search": {"weight": RATE}}) == {"weight": RATE}


def test_the_first_trial_is_the_untuned_setting_where_that_lies_in_the_space():
    space = {"rate": RATE, "depth": [2, 3], "size": {"low": 8, "high": 16}}
    first, *others = drawn(space, 6, {"rate": 0.012345, "depth": 3, "size": 100})
    assert (first["rate"], first["depth"]) == (0.012345, 3)
    assert all(trial["size"] in range(8, 17) for trial in (first, *others))
    assert drawn(space, 3, {"rate": 0.012345, "depth": 3, "size": 100})[1:] == others[:2]


def test_whole_ends_give_fractions_where_the_default_is_one():
    trials = drawn({"weight": {"low": 0, "high": 1}}, 4, {"weight": 0.5})
    assert all(0 < trial["weight"] < 1 for trial in trials)


def test_lists_are_tried_once_each():
    *trials, last = drawn({"a": [1, 2, [3]], "b": ["x", None]}, 7, {"a": 2})
    assert last is None and len({str(trial) for trial in trials}) == 6


def test_methods_draw_the_same_values_for_the_learners_that_they_share():
    alone, beside = drawn({"rate": RATE}, 5), drawn({"rate": RATE, "weight": RATE}, 5)
    assert [trial["rate"] for trial in alone] == [trial["rate"] for trial in beside]


@pytest.mark.parametrize("best", [-3.5, -0.5])
def test_later_trials_gather_where_earlier_ones_did_well(best):
    search, distances = Search({"rate": RATE}, {}, seed), []
    for count in (RANDOM_TRIALS, *[LATER_TRIALS] * 5):
        for trial in [search.ask() for _ in range(count)]:
            distances.append(abs(np.log10(trial["rate"]) - best))
            search.tell(trial, distances[-1])
    assert np.median(distances[RANDOM_TRIALS:]) < 0.75  # of random draws it is 1.5
