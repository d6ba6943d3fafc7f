"""Stratified random draws that keep groups whole. Each costs a few sorts of the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adame.core.arrays import Bools, Ints


def codes(first: NDArray[Any], *others: Ints) -> Ints:
    """(n,) numbers the distinct rows of these (n,) columns from 0, in sorted order."""
    result = np.unique(first, return_inverse=True)[1]
    for column in others:
        values, inverse = np.unique(column, return_inverse=True)
        result = np.unique(result * len(values) + inverse, return_inverse=True)[1]
    return result


def ranks(cells: Ints, *keys: Ints) -> Ints:
    """(n,) each row's place in its cell, from 0, when the cell is sorted by the (n,) keys."""
    order = np.lexsort((*reversed(keys), cells))
    places = np.empty(len(cells), dtype=np.int64)
    places[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return places


@dataclass(frozen=True, eq=False)
class Strata:
    """The rows to draw from. All three arrays are (n,)."""

    domains: Ints
    classes: Ints
    """Any finer division of a domain that a draw should keep in proportion."""
    groups: Ints

    def __getitem__(self, rows: Ints | Bools) -> "Strata":
        return Strata(self.domains[rows], self.classes[rows], self.groups[rows])


def deal_folds(strata: Strata, count: int, rng: np.random.Generator) -> Ints:
    """(n,) a fold for each row. A domain with `count` groups of its own is in every fold."""
    places, _ = _line_up(strata, rng)
    return rng.permutation(count)[places % count]


def draw_share(strata: Strata, share: float, rng: np.random.Generator, least: int = 1) -> Bools:
    """(n,) marks `share` of each domain's groups: at least `least` of them, but never all."""
    places, domains = _line_up(strata, rng)
    sizes = np.bincount(domains)
    wanted = np.minimum(np.maximum(np.rint(share * sizes).astype(np.int64), least), sizes - 1)
    # Evenly spaced picks from a random start give every class its share to within one group.
    steps = (ranks(domains, np.arange(len(domains))) + rng.integers(sizes)[domains]) * wanted[
        domains
    ]
    picked: Bools = steps % sizes[domains] < wanted[domains]
    return picked[places]


def _line_up(strata: Strata, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Order the groups by domain, class and rough size, and otherwise at random.

    Returns the place of each row's group, (n,), and the domain of the group at each place.
    """
    groups, domains = codes(strata.groups), codes(strata.domains)
    cells = codes(domains, strata.classes)
    # A mixed group counts for its rarest domain and class, which can least afford bad luck.
    rarity = (np.bincount(domains)[domains], domains, np.bincount(cells)[cells], cells)
    leaders = np.flatnonzero(ranks(groups, *rarity) == 0)
    leaders = leaders[np.argsort(groups[leaders])]
    doublings = np.frexp(np.bincount(groups))[1]
    order = np.lexsort((rng.permutation(len(leaders)), doublings, cells[leaders]))
    return np.argsort(order)[groups], codes(domains[leaders[order]])
