"""Which column `init` takes for `data.time`."""

import numpy as np
import pandas as pd
import pytest

from adame.data.splits.splitting import SplitParams
from adame.data.splits.time_column import choose_time
from tests.data.made_examples import load

N = 300
ROWS = np.arange(N)
DAYS = pd.Series(pd.date_range("2022-01-01", periods=N))
BIRTHS = (
    pd.Series(pd.date_range("1940-01-01", periods=N, freq="70D"))
    .sample(frac=1, random_state=0)
    .to_numpy()
)


def chosen(folder, **columns):
    rng = np.random.default_rng(0)
    usual = {"a": rng.normal(size=N), "label": rng.choice(["x", "y"], N), "domain": ROWS % 2}
    pd.DataFrame(usual | columns).to_csv(folder / "data.csv", index=False)
    return choose_time(load(folder, source="files", path="data.csv"), SplitParams())


@pytest.mark.parametrize(
    "columns",
    [
        {"seen": DAYS},
        {"seen": DAYS, "Date of Birth": BIRTHS, "DOB": BIRTHS, "col7": BIRTHS},
        {"seen": DAYS, "cancelled": DAYS.where(ROWS % 3 == 0)},
        {"order_date": DAYS.dt.strftime("%Y%m%d"), "time_spent": ROWS},
        {"timestamp": DAYS.dt.as_unit("s").astype("int64")},
        {"date": BIRTHS},
        {"seen": DAYS, "group": ROWS // 4},
    ],
)
def test_the_one_column_that_dates_the_rows_is_chosen(tmp_path, columns):
    choice, name = chosen(tmp_path, **columns), next(iter(columns))
    assert choice.column == name and name in choice.note
    read = load(tmp_path, source="files", path="data.csv", time=choice.column)
    np.testing.assert_allclose(choice.examples.times, read.times)


@pytest.mark.parametrize(
    ("columns", "why"),
    [
        ({"birth_date": DAYS}, "date of birth"),
        ({"ordered": DAYS, "shipped": DAYS + pd.Timedelta(days=3)}, "Several columns"),
        ({"seen": DAYS.where(ROWS != 7)}, "empty in 1 of"),
        ({"seen": DAYS[0]}, "same time"),
        ({"seen": DAYS.to_numpy()[ROWS % 3]}, "different times"),
        ({"seen": DAYS.to_numpy()[ROWS.clip(0, 60)]}, "share one date"),
        ({"seen": DAYS, "group": ROWS % 40}, "groups that began earlier"),
        ({"seen": DAYS, "domain": ROWS // 100}, "domains that have few earlier"),
        ({"seen": DAYS, "label": np.where(ROWS < 200, ROWS % 2, 0)}, "one class"),
        ({"seen": DAYS, "label": ROWS // 50}, "classes that no earlier"),
        ({"seen": DAYS, "split": np.where(ROWS % 4, "train", "test")}, "own splits"),
    ],
)
def test_where_time_cannot_work_it_says_why(tmp_path, columns, why):
    choice = chosen(tmp_path, **columns)
    assert choice.column is None and choice.examples.times is None
    assert why in choice.note


def test_a_table_without_dates_hears_nothing_of_time(tmp_path):
    assert chosen(tmp_path, year=1990 + ROWS % 30).note is None
