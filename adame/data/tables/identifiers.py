"""Finds the columns that identify rows. A model would memorise people by them, and learn nothing.

Most show it in their cells, and are left out as the table is read, with no look at a label. Evenly
spread whole numbers may be ids or amounts, so the labels of the training rows decide on those.
"""

import re
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Features, Inputs
from adame.data.tables.cells import Cells, as_text
from adame.data.tables.features import make_features

_FEWEST_ROWS = 20  # fewer cells may all differ by chance
_NEARLY_ALL = 0.9
_MOST_ROWS, _MOST_COLUMNS, _MOST_CLASSES, _BINS = 20_000, 50, 20, 8
_BY_CHANCE = 0.005
"""How often an id passes for useful, and so stays as a number that means nothing."""

_EMAIL = r"(?:.*<|mailto:)?[^@\s]+@[^@\s]+\.\pL{2,}>?"
_PARTICLES = r"\b(?:van|von|de[lnr]?|d[aiou]s?|l[ae]|bin|al|el|te[nr]|y)\b|\bd['’]"
_CAPITALISED = r"^(?:[^\pL\d]*\p{Lu}[\pL'’-]*)+[^\pL\d]*$"
_NAME_TITLE = (
    "(?:(?:full|patient|customer|client|user|employee|student|passenger|person|contact) ?)?name"
)
_ID_WORDS = {"id", "uid", "uuid", "guid"}
_CODE_WORDS = {"key", "index", "idx", "code", "number", "no", "nr", "serial", "mrn", "ssn", "phone"}
_QUANTITY_WORDS = re.compile(
    "(?:.*(?:time|date|stamp|amount|price|income|salary|weight)|year|month|week|day|hour|minute|"
    "second|ts|epoch|created|updated|age|duration|cost|fee|wage|revenue|sale|profit|budget|balance|"
    "spend|paid|value|total|cent|usd|eur|gbp|count|quantity|population|view|step|byte|size|length|"
    "height|width|depth|area|volume|distance|mileage|speed|mass|dose|level|score|temperature)s?"
)


def words_identify(title: str, kind: str, column: pd.Series, cells: Cells) -> bool:
    """Whether a column of the inferred type `kind` holds e-mails, or each row's code or name."""
    if kind not in ("category", "text") or cells.filled.sum() < _FEWEST_ROWS:
        return False
    counts = np.sort(np.bincount(cells.codes)[cells.filled])
    if 2 * cells.count(cells.matching(_EMAIL)) > counts.sum():
        return True
    if 2 * counts[-1] < counts.sum():
        counts = counts[:-1]  # the commonest may stand for a gap, as `unknown` does
    is_unique = len(counts) >= _NEARLY_ALL * counts.sum()
    return bool(is_unique and (kind == "category" or _are_names(title, column)))


def numbers_identify(title: str, values: Floats) -> Literal["surely", "maybe"] | None:
    """Whether a column's (n,) values, in the order of its rows, are ids. No label is read."""
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST_ROWS or (values[:1000] % 1).any() or names_quantity(title):
        return None
    if len(pd.unique(first := values[:50_000])) < _NEARLY_ALL * len(first):
        return None  # which rules out most columns at little cost
    distinct = np.unique(values)
    if len(distinct) < _NEARLY_ALL * len(values) or (distinct % 1).any():
        return None
    if distinct[0] < 0 or distinct[-1] >= 2**53 or _are_days(distinct):
        return None
    if _words(title)[-1] in _ID_WORDS | _CODE_WORDS or _is_serial(distinct, len(values)):
        return "surely"
    # Measurements crowd around a typical value, and amounts have a long tail. Ids do neither.
    places = (distinct - distinct[0]) / np.ptp(distinct)
    unevenness = np.abs(places - np.linspace(0, 1, len(places))).max()
    is_even = unevenness < 0.02 + 2 / np.sqrt(len(places))
    one_width = distinct[0] >= 1e6 and len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
    rising = (np.diff(values) > 0).mean()
    if max(rising, 1 - rising) >= 0.95 and (is_even or one_width):
        return "surely"
    return "maybe" if one_width or (is_even and distinct[-1] >= 10_000) else None


def names_quantity(title: str) -> bool:
    """Whether the title says that its numbers are measurements, amounts or dates."""
    words = _words(title)
    is_named = words[-1] == "at" or any(map(_QUANTITY_WORDS.fullmatch, words))
    return is_named and words[-1] not in _ID_WORDS


def without_useless(inputs: Inputs, rows: Ints, labels: NDArray[Any], domains: Ints) -> Inputs:
    """Leave out the group column, and possible ids that tell nothing about the labels of `rows`.

    `labels` and `domains` (n,) are read at these training rows alone.
    """
    if not (isinstance(inputs, Features) and (schema := inputs.schema)):
        return inputs
    useless = [feature.name for feature in schema.features if feature.identifies == "groups"]
    doubtful = [feature.name for feature in schema.features if feature.identifies == "maybe"]
    if doubtful and len(rows) >= _FEWEST_ROWS:
        useless += _unhelpful(inputs.frame, doubtful, rows, labels, domains)
    return without_columns(inputs, useless)


def without_columns(inputs: Features, names: list[str]) -> Features:
    """Also in the schema, which keeps them in its header."""
    schema = inputs.schema
    assert schema
    unwanted = set(names)
    kept = [feature for feature in schema.features if feature.name not in unwanted]
    columns = [feature.frame_name for feature in kept if feature.name not in inputs.parts]
    if not (unwanted and columns):  # a table keeps a column, or it would be another kind of input
        return inputs
    header = schema.header or tuple(feature.name for feature in schema.features)
    return replace(
        make_features(inputs.frame[columns], inputs.parts),
        frame=inputs.frame.drop(
            columns=[f.frame_name for f in schema.features if f.name in unwanted]
        ),
        schema=replace(schema, features=tuple(kept), header=header),
    )


def _unhelpful(
    frame: pd.DataFrame, doubtful: list[str], rows: Ints, labels: NDArray[Any], domains: Ints
) -> list[str]:
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    numbers = frame.iloc[rows].select_dtypes(float)
    numbers = ((numbers - numbers.mean()) / numbers.std()).fillna(0).clip(-5, 5)
    others = numbers.drop(columns=doubtful).iloc[:, : min(_MOST_COLUMNS, len(rows) // 10)]
    known = np.column_stack([np.ones(len(rows)), others, _indicators(domains[rows])])
    targets = labels[rows]
    if targets.dtype.kind == "f":
        targets = np.column_stack([targets, pd.Series(targets).rank()])
    else:
        targets = _indicators(targets)
    return [name for name in doubtful if not _helps(numbers[name].to_numpy(), known, targets)]


def _words(title: str) -> list[str]:
    """In lower case, from `order_id`, `ResponseID` and the like."""
    return re.findall(r"[^\W\d_]+", re.sub("([a-z])([A-Z])", r"\1 \2", title).lower()) or [""]


def _are_names(title: str, column: pd.Series) -> bool:
    """Whether cells of three words or more are names or addresses, and no prose."""
    text = as_text(column.iloc[:: 1 + len(column) // 1000])
    names = pc.replace_substring_regex(pa.array(text[text != ""]), _PARTICLES, "")
    words, length = _words(title), np.mean([len(name.split()) for name in names.to_pylist()])
    if words[-1] == "address" or re.fullmatch(_NAME_TITLE, " ".join(words)):
        return bool(length <= (12 if words[-1] == "address" else 5))
    capitalised = pc.and_not(pc.match_substring_regex(names, _CAPITALISED), pc.utf8_is_upper(names))
    return bool(length <= 4.5 and np.mean(capitalised.to_pylist()) >= _NEARLY_ALL)


def _are_days(distinct: Floats) -> bool:
    """Whether each is a date, written as 20240131."""
    month, day = distinct // 100 % 100, distinct % 100
    in_range = distinct[0] > 1800_00_00 and distinct[-1] < 2200_00_00
    return bool(in_range and ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())


def _is_serial(distinct: Floats, count: int) -> bool:
    """Whether `count` numbers lie so close that, had they been measured, many more would repeat."""
    gaps = np.diff(distinct).astype(np.int64)
    gaps //= np.gcd.reduce(gaps)
    by_chance, repeats = count / (3 * np.median(gaps)), count - len(distinct)
    too_few = repeats < min(by_chance / 2, by_chance - 4 * np.sqrt(by_chance))
    return bool(too_few or (gaps == 1).mean() >= _NEARLY_ALL)


def _indicators(codes: NDArray[Any]) -> Floats:
    """(n, k) for the commonest values. The first is left out, since the others imply it."""
    common = pd.Series(codes).value_counts().index[1:_MOST_CLASSES].to_numpy()
    return np.asarray(codes[:, None] == common, np.float64)


def _helps(column: Floats, known: Floats, targets: Floats) -> bool:
    """Whether a column (n,) lowers the error of least squares on `known` (n, d) beyond chance.

    That is when it would lower the error on held-out rows. It is tried as a line, as steps, and as
    a slope that changes with what is known. Each is an F-test, for each of the `targets` (n, k).
    """
    from scipy.special import fdtrc  # slow to import, and seldom needed

    def misfit(*blocks: Floats) -> tuple[Floats, int]:
        design = np.hstack(blocks)
        weights, _, rank, _ = np.linalg.lstsq(design, targets)
        return ((targets - design @ weights) ** 2).sum(axis=0) + 1e-9, int(rank)

    steps = _indicators(np.ceil(pd.Series(column).rank(pct=True).to_numpy() * _BINS))
    (before, used), chances = misfit(known), []
    for block in (column[:, None], steps, column[:, None] * known):
        after, rank = misfit(known, block)
        added, left = max(rank - used, 1), max(len(column) - rank, 1)
        chances += fdtrc(added, left, (before - after).clip(0) / added / (after / left)).tolist()
    return any(chance * len(chances) < _BY_CHANCE for chance in chances)
