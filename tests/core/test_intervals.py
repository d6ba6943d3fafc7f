import numpy as np

from adame.core.intervals import domain_errors


def test_an_absent_domain_has_no_error():
    errors = domain_errors(np.array([True, False, True]), np.array([0, 0, 2]), 4)
    np.testing.assert_array_equal(errors, [0.5, np.nan, 1, np.nan])
