"""Which columns of new rows differ from training, and in which domain. It needs no labels.

An export keeps a `Reference`: how many training rows of each domain lay in each bin of each
column. A column has changed if some statement of it, such as `age > 60`, holds of a clearly
different share of the rows. Rows of no known domain are set against the mixture of domains that is
most like them, so that new shares of the same domains are no change.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.special import chdtrc, rel_entr

from adame.core.arrays import Floats, Ints
from adame.data.names import fold
from adame.evaluation.bins import Bins, bins_of, design_effect, group_codes
from adame.learners.rare_values import FEWEST_GROUPS

_FALSE_ALARM = 0.05
_LEAST_GAP = 0.1
"""A smaller change in a share is not worth a line, however sure it is."""
_MOST_DOMAINS, _FEWEST_ROWS, _DOMAIN_ROWS = 40, 20, 5000
_OTHERS = "(other domains)"
_PREDICTIONS, _FEWEST_DRAWS, _MOST_DRAWS = 10_000, 50, 400
_CALENDAR = re.compile(
    r".* \((days since 1970|month|weekday|hour|time of day)\)|(.* )?(date|timestamp)( .*)?"
    r"|(day|week)( of \w+)?|(?!.*\bper )(.* )?(year|quarter|month|weekday)"
).fullmatch


@dataclass(frozen=True)
class Change:
    column: str
    domain: str | None
    """None if the rows came with no domains."""
    what: str
    reliance: float | None = None
    """How far the model's answers move when only this column is drawn again, as a share of how
    far they differ between rows. It is 0 for a column that the model does not use."""

    def __str__(self) -> str:
        where = "" if self.domain is None else f" in {self.domain}"
        leans = (
            "" if self.reliance is None else f" The model's reliance on it: {self.reliance:.2f}."
        )
        return f"{self.column} has changed{where}: {self.what}.{leans}"


@dataclass(frozen=True, eq=False)
class Counted:
    """One column in each of p domains."""

    bins: Bins
    counts: Ints
    """(p, bins)"""
    inflation: Floats
    """(p,) how many rows are worth one independent row, given their groups."""

    @classmethod
    def of(cls, bins: Bins, cells: pd.Series, groups: Ints, parts: Sequence[Ints]) -> Self:
        """`parts` hold each domain's rows."""
        codes = bins.codes(cells)
        counts = np.array([np.bincount(codes[rows], minlength=bins.count) for rows in parts])
        return cls(bins, counts, np.array([_inflation(codes[r], groups[r]) for r in parts]))

    @property
    def shares(self) -> Floats:
        return np.asarray(self.counts / self.counts.sum(axis=1, keepdims=True))

    @property
    def worth(self) -> Floats:
        return np.asarray(self.counts.sum(axis=1) / self.inflation)


@dataclass(frozen=True, eq=False)
class Reference:
    domains: tuple[str, ...]
    columns: tuple[Counted, ...]

    @classmethod
    def of(cls, frame: pd.DataFrame, domains: Sequence[str], groups: Ints | None) -> Self:
        """Of training rows. Domains that are too small to hide a record in are counted as one."""
        codes, random = group_codes(groups, len(frame)), np.random.default_rng(0)

        def is_large(rows: Ints) -> bool:
            return len(rows) >= _FEWEST_ROWS and len(pd.unique(codes[rows])) >= FEWEST_GROUPS

        ranked = sorted(_by_domain(domains).items(), key=lambda part: -len(part[1]))
        parts = dict([part for part in ranked if is_large(part[1])][:_MOST_DOMAINS])
        rest = [rows for name, rows in ranked if name not in parts]
        if rest and is_large(others := np.concatenate(rest)):
            parts[_OTHERS] = others
        if not parts:
            return cls((), ())
        samples = [random.permutation(rows)[:_DOMAIN_ROWS] for rows in parts.values()]
        read = np.sort(np.concatenate(samples))
        frame, groups = frame.iloc[read], codes[read]
        samples = [read.searchsorted(rows) for rows in samples]
        found = (Counted.of(b, frame[b.column], groups, samples) for b in bins_of(frame, groups))
        return cls(tuple(parts), tuple(found))

    def as_json(self) -> dict[str, Any]:
        """A domain's counts are one string, since JSON would give each number a line."""
        columns = [
            asdict(column.bins)
            | {
                "counts": [" ".join(map(str, counts)) for counts in column.counts],
                "inflation": column.inflation.round(2).tolist(),
            }
            for column in self.columns
        ]
        return {"domains": self.domains, "columns": columns}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        columns = (
            Counted(
                Bins(c["column"], c["cuts"] and tuple(c["cuts"]), tuple(c["categories"])),
                np.array([counts.split() for counts in c["counts"]], np.int64),
                np.array(c["inflation"]),
            )
            for c in stored["columns"]
        )
        return cls(tuple(stored["domains"]), tuple(columns))


def find_changes(
    reference: Reference,
    frame: pd.DataFrame,
    domains: Sequence[str] | None = None,
    groups: Ints | None = None,
) -> list[Change]:
    """The largest first. With no `groups`, rows are taken to be as grouped as in training."""
    parts: Mapping[Any, Ints] = {None: np.arange(len(frame))}
    parts = parts if domains is None else _by_domain(domains)
    old = [column for column in reference.columns if column.bins.column in frame]
    codes = group_codes(groups, len(frame))
    if domains is not None:  # a change in a domain of one or two people would show their cells
        parts = {name: r for name, r in parts.items() if len(pd.unique(codes[r])) >= FEWEST_GROUPS}
    if not (old and parts and len(frame)):
        return []
    new = [Counted.of(c.bins, frame[c.bins.column], codes, [*parts.values()]) for c in old]
    known = {fold(name): place for place, name in enumerate(reference.domains)}
    known |= {name: place for place, name in enumerate(reference.domains)}
    level, found = _FALSE_ALARM / (len(parts) * len(old)), []
    for part, name in enumerate(parts):
        if name is None or (place := known.get(name, known.get(fold(name)))) is None:
            mixture = _nearest_mixture(old, [column.shares[part] for column in new])
        else:
            mixture = np.eye(len(reference.domains))[place]
        for before, now in zip(old, new, strict=True):
            worth = now.worth[part] / (mixture @ before.inflation if groups is None else 1)
            worths = 1 / float(mixture**2 @ (1 / before.worth)), worth
            shares = mixture @ before.shares, now.shares[part]
            for gap, what in sorted(_differences(before.bins, shares, worths, level))[-1:]:
                found.append((gap, Change(before.bins.name, name, what)))
    return [change for _, change in sorted(found, key=lambda pair: -pair[0])]


def with_reliance(
    changes: Sequence[Change],
    reference: Reference,
    frame: pd.DataFrame,
    answer: Callable[[pd.DataFrame], Floats],
) -> list[Change]:
    """The most relied on first. `answer` gives the model's (n, k) probabilities or values.

    The column is drawn twice from its training bins. Shuffling the new cells instead would find
    that the model does not lean on a column that has gone empty.
    """
    random, names = np.random.default_rng(0), {change.column for change in changes}
    count = int(np.clip(_PREDICTIONS // (2 * len(names) or 1), _FEWEST_DRAWS, _MOST_DRAWS))
    rows = np.tile(np.resize(random.permutation(len(frame)), count), 2)
    copies = {}
    for column in (column for column in reference.columns if column.bins.name in names):
        drawn = random.choice(column.bins.count, len(rows), p=column.shares.mean(axis=0))
        copy = copies[column.bins.name] = frame.iloc[rows].reset_index(drop=True)
        copy[column.bins.column] = column.bins.made_up(drawn, copy[column.bins.column])
    if not copies:
        return []
    answers = answer(pd.concat(copies.values(), ignore_index=True))
    reliance = {}
    for name, (first, second) in zip(
        copies, answers.reshape(len(copies), 2, count, -1), strict=True
    ):
        moved, apart = (np.abs(first - other).mean() for other in (second, np.roll(second, 1, 0)))
        reliance[name] = round(min(float(moved / apart), 1.0), 3) if apart else 0.0
    ranked = sorted(changes, key=lambda change: -reliance[change.column])
    return [replace(change, reliance=reliance[change.column]) for change in ranked]


def _differences(
    bins: Bins, shares: tuple[Floats, Floats], worths: tuple[float, float], level: float
) -> Iterator[tuple[float, str]]:
    """The statements whose share differs by a G-test, each with its gap. Pairs are (old, new)."""
    statements = bins.statements()
    if _is_calendar(bins):  # time always moves on, so only a gap is news
        statements = dict([next(iter(statements.items()))])
    old, new = (np.array([*statements.values()]) @ part for part in shares)
    pooled = np.average([old, new], axis=0, weights=worths).clip(1e-12, 1 - 1e-12)
    deviance = 2 * sum(
        worth * (rel_entr(share, pooled) + rel_entr((1 - share).clip(0), 1 - pooled))
        for worth, share in zip(worths, (old, new), strict=True)
    )
    is_clear = (chdtrc(1, np.maximum(deviance, 0)) < level / len(old)) & (
        abs(new - old) >= _LEAST_GAP
    )
    for place, text in enumerate(statements):
        if is_clear[place]:
            # Of statements that differ alike, emptiness is the cause, and a rise reads best.
            gap = abs(new[place] - old[place]) + 0.02 * (place == 0) + 1e-6 * new[place]
            yield gap, f"{text} in {new[place]:.0%} of the rows, against {old[place]:.0%} before"


def _is_calendar(bins: Bins) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", bins.column)
    return bool(_CALENDAR(words.lower()))


def _nearest_mixture(old: Sequence[Counted], new: Sequence[Floats]) -> Floats:
    """(p,) the domains' shares that fit most columns. Those that fit no mixture get little say."""
    pairs = [(c.shares.T, now) for c, now in zip(old, new, strict=True) if not _is_calendar(c.bins)]
    count, weights = len(old[0].counts), np.ones(len(pairs))
    mixture = np.full(count, 1 / count)
    for _ in range(8 if pairs and count > 1 else 0):
        # Scaling this solution to add up to 1 gives the least squares on the simplex.
        gaps = [
            w * (before - now[:, None]) for w, (before, now) in zip(weights, pairs, strict=True)
        ]
        design = np.vstack([*gaps, np.ones(count)])
        mixture = nnls(design, np.arange(len(design)) == len(design) - 1)[0]
        mixture /= mixture.sum()
        weights = np.array([0.03 / (0.03 + np.linalg.norm(b @ mixture - now)) for b, now in pairs])
    return mixture


def _by_domain(domains: Sequence[str]) -> dict[str, Ints]:
    names = pd.Series(np.asarray(domains, object))
    return {str(name): np.asarray(rows) for name, rows in names.groupby(names).indices.items()}


def _inflation(codes: Ints, groups: Ints) -> float:
    groups, distinct = pd.factorize(groups)
    if len(distinct) in (1, len(codes)):
        return len(codes) / len(distinct)
    indicators = codes[:, None] == np.unique(codes)
    effect = design_effect(indicators - indicators.mean(axis=0), groups)
    return effect * len(distinct) / (len(distinct) - 1)
