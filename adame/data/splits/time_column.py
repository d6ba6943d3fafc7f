"""Chooses `data.time` for a new project: the one column that dates the rows, if time can work."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from adame.core.arrays import Floats
from adame.data.examples import Examples
from adame.data.inputs import Features
from adame.data.names import listing
from adame.data.schema import Feature
from adame.data.splits.grouping import group_copies
from adame.data.splits.splitting import SplitParams, make_partition
from adame.data.splits.timeline import OR_AT_RANDOM, Timeline
from adame.data.tables.chronology import times_of
from adame.errors import InputError

_SAYS_WHEN = re.compile(r"date|datum|fecha|time|(?<![a-z])(?:ts|day|month|at|epoch)(?![a-z])")
_OF_SOMETHING_ELSE = re.compile(
    r"birth|geb(?:urt|oorte|\.)|naiss|nacim|nasci|出生|生年|생년|рожд|expir|"
    r"(?<![a-z])(?:born|d\.?o\.?b|b-?day|bdate|built|founded|valid)(?![a-z])"
)
_GENERATION = 30 * 365  # days
_NEARLY_ALL = 0.9
_SECONDS_FOR_COPIES = 2


@dataclass(frozen=True, eq=False)
class TimeChoice:
    examples: Examples
    """With their times, if a column was chosen."""
    column: str | None = None
    note: str | None = None
    """What was decided, and why. None for data that has no dates."""


def choose_time(examples: Examples, params: SplitParams) -> TimeChoice:
    if not (dates := _date_columns(examples)):
        return TimeChoice(examples)

    def declined(why: str) -> TimeChoice:
        how = "as the data says" if (examples.splits != "").all() else "at random"
        return TimeChoice(examples, None, f"Rows are split {how}, and not by time. {why}")

    dating = [name for name, days in dates.items() if _dates_the_row(name, days)]
    if not dating:
        return declined(
            f"No column seems to say when each row happened: {listing(map(repr, dates))} may be a "
            "date of birth or the like, or is often empty. If one does, set data.time to it."
        )
    if len(dating) > 1:
        return declined(
            f"Several columns hold dates: {listing(map(repr, dating))}. To test on the latest "
            "rows, set data.time to the one that says when you would predict."
        )
    [name] = dating
    dated = replace(examples, times=dates[name], times_are_dates=True)
    if obstacle := _obstacle(dated, params):
        return declined(f"The column {name!r} holds dates, but cannot serve. {obstacle}")
    return TimeChoice(
        dated,
        name,
        f"The column {name!r} dates the rows, so it is data.time: models learn from the earlier "
        "rows and are tested on the latest. For a random split, set data.time to none.",
    )


def _date_columns(examples: Examples) -> dict[str, Floats]:
    """(n,) days since 1970, by name."""
    inputs = examples.inputs
    if not (isinstance(inputs, Features) and inputs.schema):
        return {}
    found = ((f.name, _as_days(f, inputs.frame)) for f in inputs.schema.features)
    return {name: days for name, days in found if days is not None}


def _as_days(feature: Feature, frame: pd.DataFrame) -> Floats | None:
    """Numbers, such as 20240131, are dates only under a name that speaks of time."""
    if feature.type == "date":
        return np.asarray(frame[feature.frame_name], np.float64)
    if not (feature.type == "number" and _SAYS_WHEN.search(feature.name)):
        return None
    if not (numbers := frame[feature.name]).min() > 1900_00_00:
        return None
    try:
        days, are_dates = times_of(numbers.dropna(), "the column")
    except InputError:
        return None
    whole = pd.Series(days, numbers.dropna().index).reindex(numbers.index)
    return whole.to_numpy(np.float64) if are_dates else None


def _dates_the_row(name: str, days: Floats) -> bool:
    """Dates that span a lifetime are taken for births, unless their name speaks of time."""
    if _OF_SOMETHING_ELSE.search(name) or np.isfinite(days).mean() < _NEARLY_ALL:
        return False
    first, last = np.nanquantile(days, [0.05, 0.95])
    return bool(last - first < _GENERATION or _SAYS_WHEN.search(name))


def _obstacle(dated: Examples, params: SplitParams) -> str | None:
    """Why a split by time would fail, or would test something other than a later period."""
    assert dated.times is not None
    if (dated.splits != "").any():
        return "The data names its own splits. To make the folds blocks of time, set data.time."
    if empty := int(np.isnan(dated.times).sum()):
        return f"It is empty in {empty:,} of the rows. Fill or remove these, and set data.time."
    try:
        if Timeline(dated.times, dated.groups).groups_outlast(params.test):
            return "Most of the latest rows belong to groups that began earlier."
        grouped = group_copies(dated, seconds=_SECONDS_FOR_COPIES)
        partition = make_partition(grouped, replace(params, develop=False, leave_out=()), 0)
    except InputError as error:
        return str(error).removesuffix(OR_AT_RANDOM).strip()
    earlier, later = partition.train_rows, partition.eval_rows
    if not 0.25 < len(later) / len(dated) / params.test < 2:
        return "So many rows share one date that no cut leaves the right share to test on."
    count = len(dated.domain_names)
    before, after = (np.bincount(dated.domains[rows], minlength=count) for rows in (earlier, later))
    if 2 * after[4 * before < after].sum() > len(later):
        return "Most of the latest rows are from domains that have few earlier ones, or none."
    if not dated.task.is_regression:
        if np.isin(dated.labels[later], dated.labels[earlier]).mean() < _NEARLY_ALL:
            return "Many of the latest rows are of classes that no earlier row has."
        if len(np.unique(dated.labels[later])) == 1:
            return "The latest rows all have one class, as if their labels had yet to arrive."
    return None
