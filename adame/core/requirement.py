"""A decision for one class that meets a requirement in every domain, with no domain given.

Each gate has a threshold on the class's log odds, and an input's threshold is their mean under its
gate. They are found by dual ascent: a domain that falls short moves its own gate's threshold. Then
all move together, until each domain passes an exact binomial test at the level δ / p.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import bdtrik, logsumexp, ndtri, stdtrit

from adame.core.arrays import Bools, Floats, Ints

Required: TypeAlias = Literal["recall", "precision", "flagged"]
Scored: TypeAlias = tuple[Floats, Floats]
"""The log odds (n,) of the class and the gate (n, gates) that a model gave the examples."""

_ROUNDS, _STEP, _LONGEST_STEP = 25, 0.7, 2.0
_HAIR = 1e-3  # in log odds, so that rounding never decides a tie
_NEVER = 60.0
"""A threshold that no log odds reach."""
_SEARCHED = 3
"""A precision is tested at every threshold, and a lucky one may pass. So δ is divided by this."""


@dataclass(frozen=True)
class Flagging:
    """The rule that flags the class `positive`, and what it promises."""

    measure: Required
    level: float
    positive: int
    thresholds: list[float]
    """(gates,) on the log odds."""
    note: str = ""
    """The promise in words, with each domain that it leaves out and why."""
    unmet: int = 0
    """How many domains it leaves out."""

    @property
    def lean(self) -> float:
        """The power of the mean of the thresholds' odds. An unsure gate errs on the safe side."""
        return -1.0 if self.measure == "recall" else 1.0

    def margins(self, odds: Floats, gate: Floats) -> Floats:
        """(n,) how far the log odds lie above the threshold."""
        return _margins((odds, gate), np.array(self.thresholds), self.lean)

    def decide(self, logits: Floats, gate: Floats) -> Ints:
        """(n,) `positive` where it is flagged, and elsewhere the likeliest other class."""
        flagged = self.margins(log_odds(logits, self.positive), gate) >= 0
        others = np.where(np.arange(logits.shape[1]) == self.positive, -np.inf, logits)
        return np.where(flagged, self.positive, others.argmax(axis=1))


def log_odds(logits: Floats, label: int) -> Floats:
    """(n,) of one class against the rest."""
    logits = logits.astype(np.float64)
    return np.asarray(logits[:, label] - logsumexp(np.delete(logits, label, axis=1), axis=1))


def fewest_examples(measure: Required, level: float, delta: float, domains: int) -> int:
    """The independent examples that a domain needs, even if not one of them goes wrong."""
    chance = _chance(measure, delta, domains)
    return int(np.ceil(np.log(chance) / np.log1p(-_tolerance(measure, level))))


@dataclass(frozen=True, eq=False)
class Check:
    """One domain's test, on its positives for a recall and on all of its examples otherwise.

    A fault is a positive that is missed, an example that is flagged, or a false alarm.
    """

    measure: Required
    level: float
    chance: float
    rows: Ints
    is_positive: Bools
    """(len(rows),)"""
    inflation: float
    """How many of the examples are worth one independent example."""

    def bar(self, margins: Floats) -> float:
        """The best threshold on `margins` (len(rows),) that passes. NaN if there is none."""
        if self.measure != "precision":
            if (allowed := self._allowed[-1]) < 0:
                return np.nan
            side = 1 if self.measure == "recall" else -1
            return side * float(np.partition(side * margins, allowed)[allowed] - _HAIR)
        order = np.argsort(-margins)
        ranked, faults = margins[order], np.cumsum(~self.is_positive[order])
        ends_a_tie = -np.diff(ranked, append=-np.inf) > 2 * _HAIR
        passing = ranked[(faults <= self._allowed[1:]) & ends_a_tie]
        return float(passing[-1] - _HAIR) if len(passing) else np.nan

    def passes(self, flagged: Bools) -> bool:
        if self.measure == "precision":
            return bool((flagged & ~self.is_positive).sum() <= self._allowed[flagged.sum()])
        return bool((flagged != (self.measure == "recall")).sum() <= self._allowed[-1])

    @cached_property
    def _allowed(self) -> Ints:
        """The most faults among 0, 1, … examples, or among all if their number is fixed."""
        count, tolerance = len(self.rows), _tolerance(self.measure, self.level)
        counts = np.arange(count + 1) if self.measure == "precision" else np.array([count])
        worth, places = np.unique(np.floor(counts / self.inflation + 1e-9), return_inverse=True)
        enough = worth * np.log1p(-tolerance) <= np.log(self.chance)
        faults = np.floor(bdtrik(self.chance, worth.clip(1), tolerance) + 1e-9)
        allowed = np.floor(faults[places] * counts / worth.clip(1)[places])
        return np.where(enough[places], allowed, -1).astype(np.int64)


def checks_of(
    rule: Flagging,
    delta: float,
    odds: Floats,
    is_positive: Bools,
    domains: Sequence[Ints],
    groups: Ints,
    trust: float = 1.0,
) -> list[Check]:
    """One for the examples of each of `domains`. Each example counts `trust` times."""
    chance, found = _chance(rule.measure, delta, len(domains)), []
    for rows in domains:
        rows = rows[is_positive[rows]] if rule.measure == "recall" else rows
        counted, faults = _at_the_level(rule, odds[rows], is_positive[rows])
        inflation = _inflation(faults[counted], groups[rows][counted], chance) / trust
        found.append(Check(rule.measure, rule.level, chance, rows, is_positive[rows], inflation))
    return found


def fit_thresholds(
    rule: Flagging, checks: Sequence[Check], views: Sequence[Scored], is_positive: Bools
) -> tuple[list[float], Bools]:
    """The thresholds (gates,), and which `checks` (p,) they pass under all of the `views`.

    Of the rounds that pass the most, the best is kept: for a recall the one that flags the fewest
    examples, and otherwise the one that finds the most positives. The first round has one
    threshold for all gates, so the result is no worse than that.
    """
    thresholds, tried = np.zeros(views[0][1].shape[1]), []
    strictest = np.min if rule.measure == "recall" else np.max
    for _ in range(_ROUNDS if len(thresholds) > 1 else 1):
        margins = [_margins(view, thresholds, rule.lean) for view in views]
        bars = strictest([[check.bar(m[check.rows]) for check in checks] for m in margins], axis=0)
        if not (possible := np.isfinite(bars)).any():
            break
        shift = strictest(bars[possible])
        flagged = [margin >= shift for margin in margins]
        passed = np.array([all(check.passes(f[check.rows]) for f in flagged) for check in checks])
        worth = -flagged[0].sum() if rule.measure == "recall" else flagged[0][is_positive].sum()
        tried.append(((passed.sum(), worth), (thresholds + shift).tolist(), passed))
        if len(thresholds) > 1:
            thresholds = (
                thresholds + shift + _STEP * (bars - shift).clip(-_LONGEST_STEP, _LONGEST_STEP)
            )
            thresholds[~possible] = strictest(thresholds[possible])
    if not tried:
        return [rule.lean * _NEVER] * len(thresholds), np.zeros(len(checks), bool)
    return max(tried, key=lambda attempt: attempt[0])[1:]


def _margins(view: Scored, thresholds: Floats, lean: float) -> Floats:
    odds, gate = view
    powers = lean * thresholds
    mean = np.log(gate @ np.exp(powers - powers.max()) + 1e-300) + powers.max()
    return np.asarray(odds - lean * mean)


def _tolerance(measure: Required, level: float) -> float:
    """The largest share of faults that meets the requirement."""
    return level if measure == "flagged" else 1 - level


def _chance(measure: Required, delta: float, domains: int) -> float:
    return delta / domains / (_SEARCHED if measure == "precision" else 1)


def _at_the_level(rule: Flagging, odds: Floats, is_positive: Bools) -> tuple[Bools, Bools]:
    """The examples that would count, and the faults, if a threshold just met the requirement."""
    order = np.argsort(rule.lean * -odds, kind="stable")
    ranks, tolerance = order.argsort(), _tolerance(rule.measure, rule.level)
    if rule.measure != "precision":
        return np.ones(len(odds), bool), ranks < tolerance * len(odds)
    sizes = np.arange(1, len(odds) + 1)
    size = sizes[np.cumsum(~is_positive[order]) <= tolerance * sizes].max(initial=0)
    return ranks < size, ~is_positive


def _inflation(faults: Bools, groups: Ints, chance: float) -> float:
    """The design effect of the groups on the share of `faults`, as in Korn and Graubard (1998).

    It is raised where it rests on few groups. If the faults tell nothing, a group errs as one.
    """
    groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)[1:]
    if len(sizes) in (0, len(faults)):
        return 1.0
    as_one = float(sizes @ sizes / len(faults))
    if len(sizes) == 1 or not faults.var():
        return as_one
    effect = np.square(np.bincount(groups, faults - faults.mean())).sum() / faults.var()
    effect *= len(sizes) / (len(sizes) - 1) / len(faults)
    doubt = (stdtrit(len(faults) / as_one, chance) / ndtri(chance)) ** 2
    return float(np.clip(effect * doubt, 1, max(as_one, effect)))
