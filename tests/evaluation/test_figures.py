from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import beta

from adame.core.certificate import effective_rows
from adame.evaluation import figures
from adame.evaluation.measures import Outcomes
from tests.evaluation.made_evaluations import make_evaluated, make_examples


def figures_of(examples, split="test", **options):
    return make_evaluated(examples, **options).evaluation.methods["adame"].splits[split]


def errors(wrong, domains, names, minor=()):
    truth = np.zeros(len(wrong), int), domains, np.arange(len(wrong)), None, None
    outcomes = Outcomes("ab", names, *truth, wrong.astype(int), np.ones(len(wrong)))
    return figures.figures_of(outcomes, "error", minor)


def test_uniform_weighs_domains_and_average_weighs_rows():
    wrong = np.array([1, 0, 1, 0, 0, 0, 0, 0, 0, 0], bool)
    found = errors(wrong, np.array([0, 0, 2, 2, 2, 2, 2, 2, 2, 2]), ["a", "absent", "c"])
    assert (found.worst, found.worst_domain) == (0.5, "a")
    assert (found.uniform, found.average) == ((0.5 + 0.125) / 2, 0.2)
    assert {name: (d.n, d.errors) for name, d in found.domains.items()} == {
        "a": (2, 1),
        "c": (8, 1),
    }


def test_a_minor_domain_is_reported_and_is_never_the_worst():
    wrong, domains = np.array([0, 1, 1, 1], bool), np.array([0, 0, 1, 1])
    found = errors(wrong, domains, ["Asia", "Other"], ["Other"])
    assert (found.worst, found.uniform, found.average) == (0.5, 0.5, 0.75)
    assert found.domains["Other"].error == 1


def test_the_certificate_is_the_largest_clopper_pearson_limit():
    found = figures_of(make_examples())
    limits = [beta.ppf(1 - 0.05 / 3, d.errors + 1, d.n - d.errors) for d in found.domains.values()]
    assert [d.limit for d in found.domains.values()] == pytest.approx(limits)
    assert found.certificate == pytest.approx(max(limits))
    assert found.certificate_note is None


def test_rows_of_one_group_count_as_one_in_the_certificate():
    examples = make_examples()
    alone = figures_of(examples)
    grouped = figures_of(replace(examples, groups=examples.groups // 3))
    assert grouped.worst == alone.worst
    assert grouped.certificate > alone.certificate
    assert "90 rows as 30" in grouped.certificate_note
    assert effective_rows(np.zeros(5, int), np.array([0, 0, 0, 1, 2]), 1) == [25 // 11]


def test_the_certificate_is_withheld_on_a_shifted_split_only():
    examples = make_examples(shifted_splits=("test",), official_splits=True)
    splits = np.where(
        (examples.splits == "test") & (examples.groups % 3 == 0), "id_test", examples.splits
    )
    examples = replace(examples, splits=splits)
    shifted = figures_of(examples)
    assert shifted.certificate is None
    assert "withheld on test" in shifted.certificate_note
    assert all(domain.limit is None for domain in shifted.domains.values())
    assert figures_of(examples, "id_test").certificate is not None


def test_an_unseen_domain_is_reported_and_withholds_the_certificate():
    examples = make_examples()
    found = figures_of(
        replace(examples, splits=np.where(examples.domains == 2, "test", examples.splits))
    )
    assert found.domains["west"].n == 60
    assert found.certificate is None
    assert "for an expert, or none (west)" in found.certificate_note


def test_a_domain_with_no_test_rows_is_named_beside_the_certificate():
    examples = make_examples()
    found = figures_of(
        replace(examples, splits=np.where(examples.domains == 2, "train", examples.splits))
    )
    assert list(found.domains) == ["east", "north"]
    assert "no rows here: west" in found.certificate_note


def test_clustered_domains_are_each_reported():
    names = [f"user-{number}" for number in range(20)]
    evaluation = make_evaluated(make_examples(names, size=16), max_domains=3).evaluation
    adame = evaluation.methods["adame"]
    assert list(adame.splits["test"].domains) == names
    assert len(adame.weights.gates) == 3
    assert set(evaluation.experts.values()) == set(adame.weights.gates)
