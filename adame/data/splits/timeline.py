"""Splits and folds of dated rows: each lies between two cuts in time.

A cut never parts rows of the same time. A group belongs to its first date, so no model that is
judged after a cut learns from the group's rows past that cut, or from any row in the gap before it.
"""

from dataclasses import dataclass

import numpy as np

from adame.core.arrays import Bools, Floats, Ints
from adame.data.splits.strata import codes
from adame.errors import InputError

_CONFINED = 0.9  # of a domain's rows, in one block
_LEAST_KEPT = 1 / 3  # of the rows after a cut, once those of earlier groups are left out
OR_AT_RANDOM = "To split at random, set data.time to none (in Python, give no sample_time)."


@dataclass(frozen=True, eq=False)
class Timeline:
    """The rows to divide. Both arrays are (n,)."""

    times: Floats
    groups: Ints
    gap: float = 0.0

    def __getitem__(self, rows: Ints | Bools) -> "Timeline":
        return Timeline(self.times[rows], self.groups[rows], self.gap)

    @property
    def starts(self) -> Floats:
        """(n,) the first time of each row's group."""
        groups = codes(self.groups)
        first = np.full(groups.max() + 1, np.inf)
        np.minimum.at(first, groups, self.times)
        return first[groups]

    def sides(self, share: float) -> tuple[Bools, Bools]:
        """(n,) each: the rows before a cut that leaves about `share` after it, and those after."""
        cut = self._cut(share)
        before, after = self.times < cut - self.gap, self.starts >= cut
        if not before.any():
            raise _gap_too_long()
        if not after.any():
            raise InputError(
                "Every group begins before the latest rows do, so no new group is left to judge a "
                f"model on. If later rows of known groups are your aim, drop the groups. "
                f"{OR_AT_RANDOM}"
            )
        return before, after

    def groups_outlast(self, share: float) -> bool:
        """Whether most of the latest `share` of the rows belong to groups that began earlier."""
        cut = self._cut(share)
        return bool((self.starts >= cut).sum() < _LEAST_KEPT * (self.times >= cut).sum())

    def folds(self, count: int, domains: Ints) -> tuple[Ints, Bools]:
        """(n,) each: the row's block of time, and whether it is too late for the last one's model.

        A domain that lies in one block would be unknown to the only model that scores it. So it is
        divided into blocks of its own, and none of its rows moves into the last fold.
        """
        starts, last = self.starts, count - 1
        if (distinct := len(np.unique(starts))) < count:
            raise InputError(
                f"The training rows, or their groups, begin at {distinct} different times, and "
                f"{count} folds need one each. Lower the number of folds. {OR_AT_RANDOM}"
            )
        blocks = blocks_of_time(starts, count)
        horizon, folds = starts[blocks == last].min() - self.gap, blocks.copy()
        for domain in np.unique(domains[domains >= 0]):
            sizes = np.bincount(blocks[inside := domains == domain])
            if sizes.max() >= _CONFINED * sizes.sum():
                block = sizes.argmax()
                moved = np.isin(self.groups, self.groups[inside & (blocks == block)])
                turns = codes(starts[moved], self.groups[moved])
                wanted = count if block == last else last
                if turns.max() + 1 >= wanted:
                    folds[moved] = blocks_of_time(turns, wanted)
        if not (self.times < horizon).any():
            raise _gap_too_long()
        return folds, (folds != last) & (self.times >= horizon)

    def _cut(self, share: float) -> float:
        distinct, middles = _middles(self.times)
        if len(distinct) < 2:
            raise InputError(f"All rows have the same time, so none is later. {OR_AT_RANDOM}")
        return float(distinct[np.searchsorted(middles, 1 - share).clip(1, len(distinct) - 1)])


def _middles(times: Floats | Ints) -> tuple[Floats, Floats]:
    """The distinct times, and for each the share of all rows that lie before its middle row."""
    distinct, sizes = np.unique(times, return_counts=True)
    return distinct.astype(float), (np.cumsum(sizes) - sizes / 2) / len(times)


def blocks_of_time(times: Floats | Ints, count: int) -> Ints:
    """(n,) numbers blocks of about equal size in order of time. None is empty."""
    (distinct, middles), numbers = _middles(times), np.arange(count)
    even = np.searchsorted(middles, numbers / count)
    firsts = np.maximum.accumulate(even - numbers).clip(0, len(distinct) - count) + numbers
    return np.searchsorted(distinct[firsts], times, "right") - 1


def _gap_too_long() -> InputError:
    return InputError("split.gap is so long that no row lies before it to train on. Lower it.")
