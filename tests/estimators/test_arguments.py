import re

import numpy as np
import pytest

from adame import AdaMEClassifier, AdaMERegressor
from adame.errors import InputError
from adame.estimators.arguments import SPLIT, TABULAR, check_arguments
from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import parse_params


def test_the_estimators_read_the_recipe_as_a_project_does():
    params = parse_params(find_recipe("tabular").text)
    assert (params.split, params.fit) == (SPLIT, TABULAR)


@pytest.mark.parametrize("estimator", [AdaMEClassifier, AdaMERegressor])
def test_the_defaults_and_numpys_numbers_are_in_range(estimator):
    check_arguments(estimator().get_params())
    check_arguments(estimator(folds=np.int64(2), floor=np.float32(1), penalty=0).get_params())


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("folds", 1, "2 or more"),
        ("folds", 2.5, "an integer"),
        ("floor", 1.1, "a number that is at least 0 and at most 1"),
        ("floor", None, "a number"),
        ("penalty", float("nan"), "a number that is at least 0"),
        ("time_limit", 0, "a number that is above 0"),
        ("baseline", "best", "one of none, own-best"),
    ],
)
def test_an_argument_outside_the_range_of_its_param_is_named(name, value, advice):
    with pytest.raises(InputError, match=f"{name} is {re.escape(repr(value))}.*; give {advice}"):
        check_arguments(AdaMEClassifier(**{name: value}).get_params())
