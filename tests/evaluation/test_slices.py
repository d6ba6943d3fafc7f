import numpy as np
import pandas as pd
import pytest

from adame.data.schema import DATE_SUFFIX
from adame.evaluation.slices import domain_columns, weak_slices


def table(random, rows=5000):
    columns = {name: random.normal(size=rows) for name in ("x", "y", "z")}
    sites = {"site": random.choice(list("abcd"), rows), "kind": random.choice(list("uv"), rows)}
    return pd.DataFrame(columns | sites)


def test_a_planted_slice_is_found():
    found = 0
    for random in map(np.random.default_rng, range(10)):
        frame = table(random)
        planted = (frame["site"] == "a") & (frame["x"] > 0.84)
        slices = weak_slices(frame, random.random(len(frame)) < 0.1 + 0.2 * planted)
        found += [set(s.columns) for s in slices] == [{"site", "x"}]
    assert found >= 9


@pytest.mark.parametrize("losses", ["errors", "errors by group", "heavy tails"])
def test_a_slice_is_seldom_made_up(losses):
    false = 0
    for random in map(np.random.default_rng, range(30)):
        groups = np.arange(1500) // (15 if losses == "errors by group" else 1)
        frame = table(random, 1500).iloc[groups]
        drawn = random.standard_t(3, 1500) ** 2
        drawn = drawn if losses == "heavy tails" else drawn > 3
        false += bool(weak_slices(frame, drawn[groups], groups))
    assert false <= 3


def test_the_figures_are_those_of_the_rule():
    frame = table(random := np.random.default_rng(0))
    inside = (frame["site"] == "b").to_numpy()
    squares = (random.normal(size=len(frame)) * (1 + inside)) ** 2
    [found] = weak_slices(frame, squares, power=2, total=10 * len(frame))
    assert (found.rule, found.rows) == ("site = b", 10 * inside.sum())
    assert found.error == pytest.approx(np.sqrt(squares[inside].mean()))
    assert found.others == pytest.approx(np.sqrt(squares[~inside].mean()))
    assert domain_columns([found]) == ["site"] and not domain_columns([found], ["site"])


def test_dates_and_gaps_are_told_in_words():
    days = 19_000.0 + np.arange(2000) // 4
    frame = pd.DataFrame({"sent" + DATE_SUFFIX: days, "dose": np.tile([np.nan, *range(9)], 200)})
    slices = weak_slices(frame, (days > 19_400) | frame["dose"].isna())
    assert {s.rule for s in slices} == {"sent > 2023-02-12", "dose is empty"}


def test_no_rule_shows_an_identifier_or_a_value_of_two_groups():
    groups = np.r_[np.zeros(150, int), np.ones(150, int), 2 + np.arange(1700)]
    frame = pd.DataFrame(
        {
            "name": np.where(groups < 2, "ada lovelace", "other"),
            "salary": np.where(groups < 2, 98_765.0, groups % 50),
            "order_id": 1000.0 + np.arange(2000),
        }
    )
    rules = " ".join(s.rule for s in weak_slices(frame, (groups < 2) | (groups > 1400), groups))
    assert not any(secret in rules for secret in ("ada", "98765", "order_id"))


@pytest.mark.parametrize("rows", [0, 1, 80])
def test_few_rows_or_no_mistakes_give_no_slice(rows):
    frame = table(np.random.default_rng(0), rows).assign(x=np.nan)
    assert weak_slices(frame, np.zeros(rows)) == weak_slices(frame, np.arange(rows) == 0) == []
    assert weak_slices(frame[[]], np.arange(rows) % 2) == []
