"""The column of `data.time`, as people write it."""

import numpy as np
import pandas as pd
import pytest

from adame.data.tables.chronology import times_of
from adame.errors import InputError

DAYS = pd.to_datetime(["2024-02-01", "2023-12-01", "2024-01-01"])
LATE = DAYS + pd.Timedelta(days=12)


@pytest.mark.parametrize(
    ("values", "dates"),
    [
        (DAYS, DAYS),
        (DAYS.date, DAYS),
        (DAYS.tz_localize("Asia/Tokyo"), DAYS),
        (DAYS.to_period("M"), DAYS),
        *((DAYS.strftime(form), DAYS) for form in ("%Y-%m", "%b %Y", "%m.%Y", "%m/%Y", " %F ")),
        *((LATE.strftime(form), LATE) for form in ("%d/%m/%Y", "%m/%d/%Y", "%B %d, %Y")),
        (DAYS.strftime("%Y%m%d").astype(int), DAYS),
        (DAYS.strftime("%Y%m%d").astype(float), DAYS),
        *((DAYS.as_unit(unit).astype("int64"), DAYS) for unit in ("s", "ms", "ns")),
    ],
)
def test_dates_become_days(values, dates):
    times, are_dates = times_of(values, "when")
    assert are_dates
    np.testing.assert_allclose(times, (dates - pd.Timestamp(0)).days)


def test_other_numbers_stay_as_they_are():
    times, are_dates = times_of(["2019", " 2021", "2020.5"], "when")
    assert times.tolist() == [2019, 2021, 2020.5] and not are_dates


def test_several_zones_are_put_in_true_order():
    times, _ = times_of(["2024-01-01T09:00+09:00", "2024-01-01T03:00-05:00"], "when")
    assert times[0] < times[1]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        (["2024-01-31", "soon", "2024-02-02"], "'soon'"),
        (["2024-01-31", "2024-02-30", "2024-02-02"], "'2024-02-30'"),
        (["2024-01-31", None, "2024-02-02"], "an empty cell"),
        ([1, np.inf, 3], "'inf'"),
        (["01/02/2024", "03/04/2024"], "could be in the order"),
    ],
)
def test_a_cell_that_is_no_time_is_named(values, named):
    with pytest.raises(InputError, match=named):
        times_of(values, "when")
