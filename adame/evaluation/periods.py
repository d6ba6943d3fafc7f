"""Each domain's figure in each period of dated rows, which shows how fast a model ages."""

from dataclasses import dataclass

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.data.splits.timeline import blocks_of_time
from adame.evaluation.measures import Outcomes

MOST_PERIODS = 8
_THURSDAY = 3  # 1970 began on one, and weeks begin on Monday


@dataclass(frozen=True)
class PeriodError:
    n: int
    error: float
    """By the objective's own measure. In a table, the mean over the replicates."""


@dataclass(frozen=True)
class Period:
    name: str
    start: str
    end: str
    """The times of its first and last rows."""
    domains: dict[str, PeriodError]
    """Those that have rows in it."""


def by_period(outcomes: Outcomes, measure: str, times: Floats, are_dates: bool) -> list[Period]:
    """In order of time. `times` is (n,)."""
    numbers, names = _periods(times, are_dates)
    periods = []
    for number, name in enumerate(names):
        inside = outcomes.take(rows := numbers == number)
        sizes, errors = np.bincount(inside.domains), inside.estimate(measure).by_domain
        domains = {
            outcomes.domain_names[k]: PeriodError(int(sizes[k]), float(errors[k]))
            for k in np.flatnonzero(sizes).tolist()
        }
        periods.append(Period(name, *span(times[rows], are_dates), domains))
    return periods


def span(times: Floats, are_dates: bool) -> tuple[str, str]:
    """The first and the last of these times, as people write them."""
    first, last = (
        _day(int(np.floor(time))) if are_dates else f"{time:.15g}"
        for time in (times.min(), times.max())
    )
    return first, last


def _periods(times: Floats, are_dates: bool) -> tuple[Ints, list[str]]:
    """Each row's period (n,), and their names: of the calendar's shortest that are few enough."""
    if are_dates:
        days = np.floor(times).astype(np.int64)
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        for counts, name in (
            (days, _day),
            ((days + _THURSDAY) // 7, lambda week: f"week of {_day(7 * week - _THURSDAY)}"),
            (months, lambda month: str(np.datetime64(month, "M"))),
            (months // 3, lambda quarter: f"{1970 + quarter // 4} Q{1 + quarter % 4}"),
            (months // 12, lambda year: str(1970 + year)),
        ):
            present, places = np.unique(counts, return_inverse=True)
            if len(present) <= MOST_PERIODS:
                return places, list(map(name, present.tolist()))
    count = min(len(np.unique(times)), MOST_PERIODS)
    numbers = blocks_of_time(times, count)
    spans = (span(times[numbers == number], are_dates) for number in range(count))
    return numbers, [" to ".join(dict.fromkeys(ends)) for ends in spans]


def _day(number: int) -> str:
    return str(np.datetime64(number, "D"))
