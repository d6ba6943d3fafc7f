"""Reads dates as days since 1970, and durations and times of day as seconds."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from adame.core.arrays import Floats
from adame.data.tables.cells import Cells

ORDERS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
_CLEAR = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%b %Y", "%Y %m")
_MONTHS = {
    "jan": "jan(?:uary|uari?|v|vier|eiro)?|ene(?:ro)?|gen(?:naio)?|jän(?:ner)?",
    "feb": "feb(?:r|ruary|ruari?|rero|braio|er)?|f[eé]v(?:r|rier|ereiro)?",
    "mar": "mar(?:ch|s|zo|ço|ts)?|m(?:ä|ae)rz?|mrz|mrt|maart",
    "apr": "apr(?:ile?)?|a[bv]r(?:il)?",
    "may": "ma[iy]o?|mag(?:gio)?|mei|maj",
    "jun": "jun(?:e|io?|ho)?|juin|giu(?:gno)?",
    "jul": "jul(?:y|io?|ho)?|juil(?:l|let)?|lug(?:lio)?",
    "aug": "aug(?:ust|ustus|usti)?|ao[uû]t|ago(?:sto)?",
    "sep": "sep(?:t|tember|ti?embre)?|set(?:tembre|embro)?",
    "oct": "o[ck]t(?:ober|obre|ubre)?|ott(?:obre)?|out(?:ubro)?",
    "nov": "nov(?:ember|i?embre|embro)?",
    "dec": "d[eé][cz](?:ember|embre|embro)?|dic(?:i?embre)?",
}
"""Whole words only: Marbella 1996 is a car, and no date."""
_MONTH, _DAY, _YEAR = f"(?:{'|'.join(_MONTHS)})", r"\d\d?(?:st|nd|rd|th)?", r"\d\d(?:\d\d)?"
_DOTTED = r"\d\d?\.\d\d?\.\d{4}"
_CLOCK = r"(?:(?:t|,? |,? at )(?P<clock>\d.*))?"
USUAL_DATE = rf"(?:\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d){_CLOCK}"
"""Cells that can be nothing else, even if they name a day that does not exist."""
_DATE = (
    r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?[., ]+)?"
    r"(?P<date>\d{4}[-/.]\d\d?[-/.]\d\d?|"
    rf"{_DOTTED}|\d\d\.\d\d\.\d\d|\d\d?[-/]\d\d?[-/]{_YEAR}|{_DAY}[-/. ]*{_MONTH}[-/., ]*{_YEAR}|"
    rf"{_MONTH}[-/. ]+{_DAY}[-/, ]+{_YEAR}|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?|"
    rf"{_MONTH}[-., ]+\d{{4}}|(?:1[6-9]|2[01])\d\d-\d\d|\d{{8}}){_CLOCK}"
)
_RESPELLINGS = {
    **{rf"(^|\PL)(?:{names})($|\PL)": rf"\1{month}\2" for month, names in _MONTHS.items()},
    r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일] ?": r"\1/\2/\3 ",
    r"^(\d+)\. (\d+)\. (\d+)\.?": r"\1.\2.\3",
    rf"^({_DAY})(?:er)? (?:of |de )?({_MONTH})\.?,? (?:de )?": r"\1 \2 ",
    rf"^(\pL+ {_MONTH} +\d\d?) (\d\d:.*) (\d{{4}})( [+-]\d+)?$": r"\1 \3 \2\4",  # `date` and git
    rf"^(\d\d/{_MONTH}/\d{{4}}):": r"\1 ",  # a web server's log
}
_TIME = r"((?:\d:\d\d(?::\d\d)?|t\d{4,6})(?:[.,]\d+)?(?: ?[ap]m)?) ?"
_ZONE = r"(?:z|utc|gmt|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?)$"
_UTC = r"(?:z|utc|gmt|(?:utc|gmt)?[+-]00?(?::?00)?)"
HAIR = 1e-6
"""In hours: what rounding may take from a full hour that is held as a fraction of days."""
_AMOUNT = r"\d+(?:\.\d+)?"
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1, "hh": 3600, "mm": 60, "ss": 1}
_DURATION = (
    rf"p?(?:(?P<w>{_AMOUNT}) ?w(?:eeks?)?[, ]*)?(?:(?P<d>-?{_AMOUNT}) ?d(?:ays?)?[, +]*)?t?"
    rf"(?:(?P<h>{_AMOUNT}) ?h(?:(?:ou)?rs?)?[, ]*)?"
    rf"(?:(?P<m>{_AMOUNT}) ?m(?:in(?:ute)?s?)?[, ]*)?(?:(?P<s>{_AMOUNT}) ?s(?:ec(?:ond)?s?)?)?"
    r"(?:(?P<hh>\d+):(?P<mm>[0-5]\d)(?::(?P<ss>[0-5]\d(?:\.\d+)?))? ?(?:(?P<half>[ap])\.?m\.?)?)?"
)


def read_days(cells: Cells, order: str | None, offset: int | None = 0) -> Floats:
    """(m,) of `dates_of` some cells. NaN for one that is no date, or needs an `order` and has none.

    `order` and `offset` are those of `Feature`.
    """
    minutes = cells.matching(f".*{_TIME}{_UTC}") * offset if offset else 0
    if offset is not None:
        cells = cells.respelt({_TIME + _ZONE: r"\1"})
    found = cells.groups(_DATE)
    iso = pc.if_else(cells.matching(rf"(?:\d{{4}}-\d\d-\d\d|\d{{8}}){_CLOCK}"), cells.text, None)
    times = _parse(pc.utf8_upper(iso).to_pandas(), "ISO8601")
    left = np.isnat(times) & np.asarray(pc.not_equal(found["date"], ""))
    if left.any():
        codes, dates = found["date"].filter(left).to_pandas().factorize()
        # 01.02.2024 has its day first wherever it is in use, unless the column says otherwise.
        days = _parse(dates, "%m.%d.%Y" if order == "mdy" else "%d.%m.%Y")
        words = dates.str.replace(r"(\d)(?:st|nd|rd|th)", r"\1", regex=True)
        words = words.str.replace(r"([a-z]{3})", r" \1 ", regex=True)
        words = words.str.replace(r"[-/., ]+", " ", regex=True).str.strip()
        for form in (*ORDERS.get(order or "", ()), *_CLEAR):
            days = np.where(np.isnat(days), _parse(words, form), days)
        hours, clocks = found["clock"].filter(left).to_pandas().factorize()
        since = _parse("1970-01-01 " + clocks.str.upper(), "mixed") - np.datetime64("1970")
        times[left] = days[codes] + since[hours]
    times += minutes * np.timedelta64(1, "m")
    return np.asarray((times - np.datetime64("1970")) / np.timedelta64(1, "D"))


def dates_of(cells: Cells) -> Cells:
    """With each month in three letters, and the dates of logs in a spelling that `_DATE` knows."""
    names = "|".join(_MONTHS.values())
    odd = cells.matching(rf"(?:.{{0,20}}\PL)?(?:{names})\PL.{{0,40}}|\d+(?: ?[年년]|\. ).{{0,40}}")
    usual = replace(cells, text=cells.text.filter(odd)).respelt({**_RESPELLINGS, r"\s+$": ""})
    return replace(cells, text=pc.replace_with_mask(cells.text, odd, usual.text))


def calendar_of(days: Floats) -> dict[str, pd.Series]:
    """The month and the weekday of (n,) days since 1970, as categories."""
    known = np.isfinite(days)
    whole = np.floor(np.where(known, days, 0)).astype(np.int64)
    months = whole.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    weekdays = ("thu", "fri", "sat", "sun", "mon", "tue", "wed")  # 1970 began on a Thursday
    return {
        part: pd.Series(np.array(names, object)[count % len(names)], dtype=object).where(known)
        for part, names, count in (("month", [*_MONTHS], months), ("weekday", weekdays, whole))
    }


def clock_of(days: Floats) -> dict[str, Any]:
    """The time of day of (n,) days since 1970, in hours, and its full hour as a category."""
    hours = (days - np.floor(days)) * 24
    names = np.array([*map(str, range(25)), np.nan], object)
    full = np.nan_to_num(hours + HAIR, nan=-1).astype(int)
    return {"time of day": hours, "hour": pd.Series(names[full], dtype=object)}


def read_seconds(cells: Cells) -> Floats:
    """(m,) NaN where the cell is no duration or time of day. `7:40` is hours and minutes."""
    found = cells.groups(_DURATION)
    parts = {
        name: np.asarray(pc.if_else(pc.equal(found[name], ""), None, found[name]).cast("float64"))
        for name in _SECONDS
    }
    half = np.asarray(found["half"])
    parts["hh"] = np.where(half == "", parts["hh"], parts["hh"] % 12 + 12 * (half == "p"))
    return np.asarray((pd.DataFrame(parts) * pd.Series(_SECONDS)).sum(axis=1, min_count=1))


def _parse(text: Any, form: str) -> NDArray[np.datetime64]:
    times = pd.DatetimeIndex(pd.to_datetime(text, format=form, errors="coerce", utc=True))
    return np.array(times.tz_localize(None), dtype="datetime64[us]")
