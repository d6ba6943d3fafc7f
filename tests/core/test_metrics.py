import numpy as np
import pytest

from adame.core.metrics import Interval, domain_errors, paired_interval


def results(rows):
    rng = np.random.default_rng(0)
    return rng.random((1, rows)) < 0.2, rng.random((1, rows)) < 0.3, np.arange(rows) % 2


def test_an_absent_domain_has_no_error():
    errors = domain_errors(np.array([True, False, True]), np.array([0, 0, 2]), 4)
    np.testing.assert_array_equal(errors, [0.5, np.nan, 1, np.nan])


def test_the_worst_domain_is_taken_within_each_replicate_first():
    a = np.array([[1, 1, 1, 0], [0, 0, 0, 1]], bool)
    difference = paired_interval(a, np.zeros((1, 4), bool), np.array([2, 2, 2, 5]), np.arange(4))
    assert (difference.worst.mean, difference.uniform.mean) == (1, 0.5)
    assert {k: interval.mean for k, interval in difference.domains.items()} == {2: 0.5, 5: 0.5}


def test_a_method_does_not_differ_from_itself():
    a, _, domains = results(200)
    assert paired_interval(a, a, domains, np.arange(200) // 3).worst == Interval(0, 0, 0)


def test_the_interval_matches_the_normal_one_on_many_rows():
    a, b, domains = results(100_000)
    average = paired_interval(a, b, domains, np.arange(100_000)).average
    paired = a[0].astype(float) - b[0]
    assert average.mean == pytest.approx(paired.mean())
    assert average.high - average.low == pytest.approx(3.92 * paired.std() / 1e5**0.5, rel=0.07)


def test_copies_within_a_group_do_not_narrow_the_interval():
    a, b, domains = results(300)
    once = paired_interval(a, b, domains, np.arange(300))
    rows = np.repeat(np.arange(300), 10)
    assert paired_interval(a[:, rows], b[:, rows], domains[rows], rows.astype(str)) == once
