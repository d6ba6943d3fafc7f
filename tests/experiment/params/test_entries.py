"""An entry of `methods` is read with its types, or refused by its key."""

import pytest

from adame.errors import InputError
from adame.experiment.params.preflight import check_entries, check_names
from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import flatten, parse_params
from adame.experiment.params.yaml_file import parse_settings, with_values
from adame.methods.entries import Entry


def checked(methods, *settings):
    changes = parse_settings([f"methods=[{methods}]", *settings])
    params = parse_params(with_values(find_recipe("tabular").text, changes))
    check_entries(params)
    check_names(params, ["a", "b"], ["no", "yes"])
    return params


def test_params_get_their_types_and_names_stay_text():
    params = checked("erm, {name: 007, method: coral, params: {weight: 1e-05, holdout: false}}")
    named = Entry("007", "coral", {"weight": 1e-5, "holdout": False})
    assert params.entries == (Entry("erm", "erm"), named)
    assert flatten(params, ["methods"])["methods"][0] == "erm"


@pytest.mark.parametrize(
    "entry",
    [
        "{name: erm, params: {learning_rate: 0.1, trees: {leaves: 8}, boost.floor: 0}}",
        "{method: coral, params: {train: {learning_rate: 0.1}}, search: {width: [8, 16]}}",
        "{method: erm, params: {finetune.families: [trees], svm.params.C: 2}}",
        "{name: local, method: expert-*}, expert-a, expert-*",
    ],
)
def test_a_key_may_be_the_methods_a_learners_or_the_fits(entry):
    assert checked(entry, "finetune.families.svm={kind: sklearn}").entries


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{name: A, method: corall}", ["'corall'", "'coral'"]),
        ("{name: A, method: erm, param: {}}", ["methods.A", "'params'"]),
        ("{params: {}}", ["name: NAME"]),
        ("{name: A, method: erm}, {name: A, method: adame}", ["two rows", "'A'"]),
        ("{name: expert-a, method: erm}, expert-*", ["two rows", "'expert-a'"]),
        ("{name: recommended, method: erm}", ["recommended"]),
        ("{name: '', method: erm}", ["characters"]),
        ("{method: erm, params: [1]}", ["methods.erm.params"]),
        ("{name: A, method: coral, params: {wieght: 1}}", ["methods.A.params", "'weight'"]),
        ("{name: A, method: coral, params: {weight: big}}", ["A.params.weight", "a number"]),
        ("{name: A, method: coral, params: {leaves: 4}}", ["A.params", "'leaves'"]),
        ("{method: erm, params: {leaves: 1}}", ["methods.erm.params.leaves", "at least 2"]),
        ("{method: erm, params: {leaves: '4'}}", ["erm.params.leaves", "quotes"]),
        ("{method: erm, params: {trees.leaves: 4.5}}", ["erm.params.trees.leaves"]),
        ("{method: erm, params: {finetune.families: [tree]}}", ["families", "'trees'"]),
        ("{method: erm, search: [leaves]}", ["methods.erm.search"]),
        ("{method: erm, search: {leaves: 4}}", ["erm.search.leaves", "list"]),
        ("{method: erm, search: {leaves: []}}", ["erm.search.leaves"]),
        ("{method: erm, search: {leafs: [4]}}", ["erm.search", "'leaves'"]),
        ("{method: erm, search: {leaves: {low: 9, high: 4}}}", ["search.leaves.low", "below"]),
        ("{method: erm, search: {leaves: {low: 4}}}", ["search.leaves", "two numbers"]),
        ("{method: erm, search: {leaves: {lo: 4, high: 9}}}", ["search.leaves", "'low'"]),
        ("{method: irm, search: {weight: {low: 0, high: 1, log: true}}}", ["weight.low", "log"]),
        ("{method: erm, search: {dropout: {low: 0, high: 2}}}", ["search.dropout", "below 1"]),
    ],
)
def test_a_bad_entry_is_refused_by_its_key(entry, words):
    with pytest.raises(InputError) as refusal:
        checked(entry)
    assert all(word in str(refusal.value) for word in words), refusal.value
