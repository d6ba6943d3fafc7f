import numpy as np
import pytest
from scipy.stats import beta

from adame import weigh_scores
from adame.core.certificate import certify
from adame.core.losses import softmax
from adame.errors import InputError
from tests.core.problems import arrays, random_problem

CLASSES, SITES = np.array(["cat", "dog", "eel"]), np.array(["east", "north", "west"])


def handed_over(seed=0, rows=900):
    scores, gate, labels, domains = arrays(random_problem(seed, rows, members=3))
    named = {"a": scores[0], "b": softmax(scores[1]), "c": scores[2]}
    return {"scores": named, "labels": CLASSES[labels], "domains": SITES[domains], "gate": gate}


def test_the_table_and_the_certificate_describe_the_held_out_predictions():
    given = handed_over()
    result = weigh_scores(**given)
    wrong = result.predict(given["scores"], given["gate"]) != given["labels"]
    for site in SITES:
        errors = wrong[result.held_out & (given["domains"] == site)].sum()
        assert result.table.loc["adame", site] == pytest.approx(errors / 150)
        assert result.limits[site] == pytest.approx(beta.isf(0.05 / 3, errors + 1, 150 - errors))
    assert result.table["worst"].idxmin() == "adame"
    assert result.as_probabilities == (False, True, False)


def test_the_certificate_holds_on_new_rows():
    result, fresh = weigh_scores(**handed_over()), handed_over(1, 9000)
    wrong = result.predict(fresh["scores"], fresh["gate"]) != fresh["labels"]
    assert max(wrong[fresh["domains"] == site].mean() for site in SITES) < result.certificate < 0.5


def test_held_out_labels_do_not_reach_the_weights():
    given = handed_over()
    before = weigh_scores(**given)
    given["labels"][before.held_out] = "cat"
    assert weigh_scores(**given).weights.equals(before.weights)


def test_groups_stay_whole_and_count_once():
    given, groups = handed_over(), np.arange(900) // 30
    grouped = weigh_scores(**given, groups=groups)
    assert not set(groups[grouped.held_out]) & set(groups[~grouped.held_out])
    assert grouped.certificate > weigh_scores(**given).certificate + 0.1


def test_the_certificate_on_grouped_rows_is_the_pipelines():
    given, groups = handed_over(), np.sqrt(np.arange(900) * 9).astype(int)
    result = weigh_scores(**given, groups=groups)
    held = result.held_out
    wrong = result.predict(given["scores"], given["gate"]) != given["labels"]
    limits = certify(wrong[held], np.asarray(given["domains"])[held], groups[held], 0.05)
    np.testing.assert_array_equal(result.limits, limits)


def test_classes_name_the_columns_and_a_gate_is_optional():
    given = handed_over() | {"gate": None}
    reversed_scores = {name: scores[:, ::-1] for name, scores in given["scores"].items()}
    result = weigh_scores(**given | {"scores": reversed_scores}, classes=CLASSES[::-1])
    assert result.table.equals(weigh_scores(**given).table)
    assert result.weights.shape == (1, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": {"a": np.ones((900, 3)), "b": np.ones((899, 3))}}, "same rows"),
        ({"scores": np.ones((2, 900, 3))}, "each model's name"),
        ({"labels": ["cat", "dog"] * 450}, "Pass classes"),
        ({"domains": ["lone"] + ["rest"] * 899}, "'lone' is too small"),
        ({"holdout": 1}, "holdout is 1"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        weigh_scores(**handed_over() | change)


def test_predicting_needs_what_was_weighed():
    given = handed_over()
    result, scores = weigh_scores(**given), given["scores"]
    with pytest.raises(InputError, match="3 gates"):
        result.predict(scores)
    with pytest.raises(InputError, match="lacks"):
        result.predict({"a": scores["a"]}, given["gate"])
    with pytest.raises(InputError, match="must be probabilities"):
        result.predict(scores | {"b": np.log(scores["b"])}, given["gate"])
