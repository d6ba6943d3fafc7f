import json

import numpy as np
import pandas as pd
import pytest

from adame.data.schema import DATE_SUFFIX
from adame.data.tables.times import calendar_of
from adame.evaluation.changes import Reference, find_changes, with_reliance

NAMES = np.array(["east", "north", "west"])


def table(random, rows, shares=(0.4, 0.3, 0.3), first_day=19_000, days=700):
    """Three domains that differ in every column but `noise`."""
    domains = random.choice(3, rows, p=shares)
    dates = first_day + random.integers(0, days, rows).astype(float)
    columns = {
        "age": random.normal(50 + 10 * domains, 10),
        "dose": np.where(random.random(rows) < 0.3 * domains, np.nan, random.poisson(2, rows)),
        "ward": np.array(list("abcde"))[domains + random.integers(0, 3, rows)],
        "noise": random.normal(size=rows),
        "seen" + DATE_SUFFIX: dates,
        "visit_year": 1970 + dates // 365,
        **{f"seen ({part})": cells for part, cells in calendar_of(dates).items()},
    }
    return pd.DataFrame(columns), NAMES[domains].tolist()


@pytest.fixture(scope="module")
def reference():
    stored = json.dumps(Reference.of(*table(np.random.default_rng(0), 3000), None).as_json())
    return Reference.from_json(json.loads(stored))


@pytest.mark.parametrize(("rows", "together"), [(10, 1), (300, 1), (3000, 1), (100, 10)])
def test_other_shares_at_a_later_date_are_seldom_a_change(rows, together):
    false = np.zeros(2)
    for random in map(np.random.default_rng, range(20)):
        parts = []
        for frame, domains in (
            table(random, 300),
            table(random, rows, random.dirichlet([1] * 3), first_day=21_000, days=1),
        ):
            groups = np.arange(len(frame)).repeat(together)
            parts.append((frame.iloc[groups], np.array(domains)[groups], groups))
        known = Reference.of(*parts[0])
        false += [bool(find_changes(known, *given)) for given in (parts[1], parts[1][:1])]
    assert false.max() <= 2


def test_a_column_gone_empty_in_one_domain_is_named_with_it(reference):
    frame, domains = table(np.random.default_rng(1), 600)
    frame.loc[np.array(domains) == "east", "age"] = np.nan
    [change] = find_changes(reference, frame, [name.upper() for name in domains])
    assert (change.column, change.domain) == ("age", "EAST")
    assert change.what == "age is empty in 100% of the rows, against 0% before"
    assert [(c.column, c.domain) for c in find_changes(reference, frame)] == [("age", None)]


@pytest.mark.parametrize(
    ("column", "cells", "said"),
    [
        ("ward", "z", "ward is rare or new in 100%"),
        ("age", 200.0, "age > "),
        ("seen" + DATE_SUFFIX, np.nan, "seen is empty"),
    ],
)
def test_one_changed_column_does_not_implicate_the_others(reference, column, cells, said):
    frame, _ = table(np.random.default_rng(1), 3000, (0.8, 0.2, 0))
    [change] = find_changes(reference, frame.assign(**{column: cells}))
    assert change.what.startswith(said)


def test_reliance_ranks_an_empty_column_that_the_model_needs_first(reference):
    frame = table(np.random.default_rng(1), 500)[0].assign(noise=9.0, age=np.nan, ward="z")
    changes = with_reliance(
        find_changes(reference, frame),
        reference,
        frame,
        lambda rows: (rows["age"].fillna(60) + 10 * rows["dose"].fillna(2)).to_numpy(),
    )
    assert changes[0].column == "age" and 0.4 < changes[0].reliance < 0.9
    assert {c.column: c.reliance for c in changes[1:]} == {"noise": 0, "ward": 0}


def test_the_reference_holds_no_value_or_domain_of_two_groups():
    frame, domains = table(np.random.default_rng(0), 600)
    groups = np.r_[np.arange(200) % 2, np.arange(2, 402)]
    frame.loc[:199, ["ward", "age"]] = "ada lovelace", 87.125
    stored = json.dumps(Reference.of(frame, ["home"] * 200 + domains[200:], groups).as_json())
    assert "east" in stored and not any(secret in stored for secret in ("ada", "87.125", "home"))


def test_no_change_shows_the_cells_of_one_person(reference):
    frame, domains = table(np.random.default_rng(1), 50)
    frame.loc[0, "age"], domains[0] = np.nan, "home"
    assert find_changes(reference, frame, domains) == []
