"""Finds examples that are near copies of each other, such as the visits of one patient.

Nothing here reads a label. `splits/grouping.py` turns what is found into groups.

Two examples are compared as in record linkage (Fellegi and Sunter 1969). Each column adds the
surprise, in nats, that two examples drawn at random would be so close in it. An example's copies
are its closest neighbours up to a cliff: they are too close for chance, and far closer than the
next neighbour. In a table of a few coarse columns there is no cliff, since the next neighbour
differs by one small step, so equal rows there count as different people.
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from adame.core.arrays import Bools, Floats, Ints
from adame.data.inputs import Features, Images, Inputs, Texts

_PEOPLE = re.compile(r"patient|subject|person|participant|respondent|customer|client|user|student")
_PLACES = re.compile(
    r"post(al)?.?code|zip|plz|city|town|village|county|district|tract|municipal|neighbou?rhood"
    r"|postleitzahl|postnummer|(c[oó]digo|code).?postal|pin.?code|area|latitude|(?<![a-z])lat\b"
)
_FEW = 0.025  # a share of the examples that chance or a few slips can account for
_FEWEST_GROUPS = 20
_FEWEST_COLUMNS = 3
_FIRST_ROWS = 20_000  # enough to judge a column by
_PROBES, _PROBED_COLUMNS = 300, 64
_MOST_COPIES = 200  # of one example
_MOST_DIMENSIONS = 24  # in which neighbours are looked for
_ROWS_IN_A_SECOND, _ROUGH = 8000, 12  # of a thorough search; and the slack of a rough one
_MOST_THUMBNAILS = 30_000
_FEWEST_WORDS = 8  # many people write "great product"
_NO_PAIRS = np.empty((2, 0), np.int64)


@dataclass(frozen=True, eq=False)
class NearCopies:
    """Each array (n,) gives an example a number that only its near copies share."""

    clear: Ints
    """Those before a cliff."""
    likely: Ints
    """Also those that are as close as clear copies usually are."""


@dataclass(frozen=True, eq=False)
class _Ranks:
    """A table with each cell as its place in its column. All arrays have a row for each example."""

    places: Floats
    """(n, d) the middle of the cell's run in its sorted column, from 0 to 1."""
    shares: Floats
    """(n, d) the share of the column that has the cell's value."""
    ordered: Bools
    """(n, d) false for a category or a missing value, which is only equal to another or not."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        places, shares = np.empty((2, *frame.shape), np.float32)
        for index, (_, cells) in enumerate(frame.items()):
            values = pd.factorize(cells, sort=True, use_na_sentinel=False)[0]
            sizes = np.bincount(values) / len(values)
            places[:, index] = (sizes.cumsum() - sizes / 2)[values]
            shares[:, index] = sizes[values]
        numeric = np.array([dtype.kind == "f" for dtype in frame.dtypes], bool)
        given = frame.notna().to_numpy()  # values go missing together, so that is no surprise
        return cls(places, np.where(given, shares, 1), given & numeric)

    def chance(self, first: Ints, second: Ints) -> Floats:
        """(..., d) in each column, the share of examples that are as close as these pairs are."""
        gap = np.abs(self.places[first] - self.places[second])
        near = (2 * gap + self.shares[second]).clip(max=1)
        return np.where((gap == 0) | (self.ordered[first] & self.ordered[second]), near, 1)

    def surprise(self, first: Ints, second: Ints) -> Floats:
        surprise: Floats = -np.log(self.chance(first, second)).sum(axis=-1)
        return surprise


def group_column(frame: pd.DataFrame, names: Sequence[str]) -> str | None:
    """Which of `names`, if any, has equal values on near copies: a patient's id, not a postcode.

    Examples that share its value must be much closer to each other than to those with the next
    value. That also rules out a quantity, whose neighbouring values have similar examples.
    """
    frame = frame.iloc[:_FIRST_ROWS]
    if frame.shape[1] <= _FEWEST_COLUMNS:
        return None
    probed = frame.iloc[:, np.random.default_rng(0).permutation(frame.shape[1])[:_PROBED_COLUMNS]]
    ranks = cache(lambda: _Ranks.of(probed))  # most tables have no column that needs them
    spreads: dict[str, float] = {}
    for name in names:
        words, cells = name.casefold(), frame[name]
        if _PLACES.search(words) or (cells.dtype.kind == "f" and (cells.to_numpy() % 1 > 0).any()):
            continue
        if (probes := _probes(cells)) is None:
            continue
        spread = _spread(ranks(), probes, probed.columns != name)
        if spread < (0.8 if _PEOPLE.search(words) else 0.25):
            spreads[name] = spread
    return min(spreads, key=spreads.__getitem__, default=None)


def _probes(cells: pd.Series) -> Ints | None:
    """(3, m) examples, others with their value, and some with the next. None if it is no id."""
    values = pd.factorize(cells, sort=True)[0]
    sizes = np.bincount(values[values >= 0])
    repeated = sizes > 1
    if repeated.sum() < _FEWEST_GROUPS:
        return None
    if sizes.max() > len(cells) / 10 or sizes[repeated].sum() < _FEW * len(cells):
        return None
    rng = np.random.default_rng(0)
    order = np.argsort(values + rng.random(len(values)))[(values < 0).sum() :]
    starts = np.cumsum(sizes) - sizes
    chosen = rng.permutation(np.flatnonzero(repeated[:-1]))[:_PROBES]
    probes: Ints = order[np.stack([starts[chosen], starts[chosen] + 1, starts[chosen + 1]])]
    return probes


def _spread(ranks: _Ranks, probes: Ints, columns: Bools) -> float:
    """How far examples with one value lie apart in `columns`, over those with neighbouring ones."""
    first, same, following = probes
    within, between = (
        (ranks.chance(first, other) - ranks.chance(first, first))[:, columns].clip(0).sum()
        for other in (same, following)
    )
    return float(within / between) if between else np.inf


def near_copies(inputs: Inputs, domains: Ints, seconds: float = np.inf) -> NearCopies:
    """If a thorough search would take over about `seconds`, a rougher one is made."""
    slack = 1 if len(inputs) <= _ROWS_IN_A_SECOND * seconds**0.6 else _ROUGH
    clear: list[Ints] = [_NO_PAIRS]
    likely: list[Ints] = [_NO_PAIRS]
    for part in [inputs, *inputs.parts.values()] if isinstance(inputs, Features) else [inputs]:
        if isinstance(part, Texts):
            clear.append(_close_texts(part.items))
            continue
        if isinstance(part, Images):
            clear.append(_equal_pairs(part.digests))
        frame = _thumbnails(part) if isinstance(part, Images) else part.frame
        pairs = _close_pairs(_without_places(frame, domains), slack)
        clear.append(pairs[0])
        likely.append(pairs[1])
    return NearCopies(*(_connected(np.hstack(p), len(inputs)) for p in (clear, clear + likely)))


def _connected(pairs: Ints, count: int) -> Ints:
    """(count,) numbers the sets that `pairs` (2, m) join, in the order of their first example."""
    if not pairs.size:
        return np.arange(count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(count, count))
    numbers: Ints = pd.factorize(connected_components(graph, directed=False)[1])[0]
    return numbers


def _equal_pairs(keys: NDArray[Any]) -> Ints:
    """(2, n) each example with the first that has its key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.stack([np.arange(len(keys)), first[inverse]])


def _without_places(frame: pd.DataFrame, domains: Ints) -> pd.DataFrame:
    """Neighbours share their postcode and all that follows from it, and are still other people."""
    sample = frame.iloc[:_FIRST_ROWS]
    places = [sample[name] for name in sample if _PLACES.search(str(name).casefold())]
    for place in (*places, pd.Series(domains[:_FIRST_ROWS], sample.index)):
        if 1 < place.nunique() <= len(place) / 2:
            varies = sample.groupby(place.to_numpy()).nunique().max() > 1
            sample = sample.loc[:, varies]
    return frame[sample.columns]


def _close_pairs(frame: pd.DataFrame, slack: float) -> tuple[Ints, Ints]:
    """(2, m) the clear and the likely pairs. Where a sample has few, only equal rows are tried."""
    count = len(frame)
    if frame.shape[1] < 2 or count < 2 * _FEWEST_GROUPS:
        return _NO_PAIRS, _NO_PAIRS
    search = _Search(_Ranks.of(frame), slack)
    probes = np.random.default_rng(0).permutation(count)[:_PROBES]
    _, surprise, copied = search.neighbours(probes, _MOST_COPIES)
    copies = copied.sum(axis=1)
    if np.mean(copies > 0) < _FEW:
        equal = _equal_pairs(pd.util.hash_pandas_object(frame, index=False).to_numpy())
        equal = equal[:, equal[0] != equal[1]]
        distinctive = search.pairs(np.unique(equal[1]), 16, np.inf)[0][0]
        return equal[:, np.isin(equal[1], distinctive)], _NO_PAIRS
    # Noise blurs some cliffs. The clear ones show how close a copy is, and how far a stranger.
    strangers = surprise[copies > 0, copies[copies > 0]]
    enough = max(np.quantile(surprise[copied], 0.1), np.quantile(strangers, 0.75) + 1.5)
    return search.pairs(np.arange(count), int(copies.max()) + 8, float(enough))


class _Search:
    """Proposes neighbours with a k-d tree, and judges them by their surprise."""

    def __init__(self, ranks: _Ranks, slack: float) -> None:
        """A proposed neighbour may be 1 + `slack` times as far as the true one."""
        from scipy.spatial import KDTree

        rng, (count, width) = np.random.default_rng(0), ranks.places.shape
        self.ranks, self.points, self.slack = ranks, ranks.places, slack
        if width > _MOST_DIMENSIONS:
            self.points = self.points @ rng.normal(size=(width, _MOST_DIMENSIONS))
        self.tree = KDTree(self.points, leafsize=32, balanced_tree=False)
        # Columns that repeat each other count their surprise twice, so it is measured in the
        # step that really makes a pair e times as rare. Copies can spoil the rarer estimate.
        at_random = ranks.surprise(*rng.integers(count, size=(2, 4000)))
        steps = np.diff(np.quantile(at_random, 1 - np.exp([-2, -3, -4])))
        self.step = max(1.0, steps.min())
        self.beyond_chance = (np.log(count) + 4) / self.step

    def neighbours(self, rows: Ints, most: int) -> tuple[Ints, Floats, Bools]:
        """The neighbours of `rows`, closest first; their surprise; and which lie before a cliff."""
        most, rows = min(most, len(self.points) // _FEWEST_GROUPS * 2), rows[:, None]
        proposed = min(most + 24, self.tree.n)
        near = self.tree.query(self.points[rows[:, 0]], proposed, eps=self.slack)[1]
        surprise = np.where(near == rows, 0, self.ranks.surprise(rows, near) / self.step)
        order = np.argsort(-surprise, axis=1, kind="stable")[:, : most + 1]
        near, surprise = (np.take_along_axis(array, order, 1) for array in (near, surprise))
        # Among independent examples, j times the drop after the j-th is exponential with mean 1.
        drops, places = -np.diff(surprise, axis=1), np.arange(1, most + 1)
        cliffs = (drops > 2) & (drops * places > 6) & (surprise[:, :-1] > self.beyond_chance)
        copies = (np.argmax(cliffs * drops * places, axis=1) + 1) * cliffs.any(axis=1)
        return near, surprise, np.arange(most + 1) < copies[:, None]

    def pairs(self, rows: Ints, most: int, enough: float) -> tuple[Ints, Ints]:
        """(2, m) `rows` with their neighbours before a cliff; and with those close `enough` too."""
        rows = rows[self.ranks.surprise(rows, rows) / self.step > self.beyond_chance]
        found, clear = [_NO_PAIRS], [np.empty(0, bool)]
        for start in range(0, len(rows), _PROBES):
            near, surprise, copied = self.neighbours(block := rows[start : start + _PROBES], most)
            row, place = np.nonzero(copied | (surprise > enough))
            found.append(np.stack([block[row], near[row, place]]))
            clear.append(copied[row, place])
        pairs = np.hstack(found)
        return pairs[:, np.concatenate(clear)], pairs


def _close_texts(texts: Sequence[str]) -> Ints:
    """(2, m) pairs that share nearly all runs of three words, by MinHash in 6 bands of 4."""
    factors = np.random.default_rng(0).integers(2**62, size=(24, 1), dtype=np.uint64) * 2 + 1
    rows, signatures = [], []
    for row, text in enumerate(texts):
        words = re.findall(r"[\u2e80-\ud7ff]|[^\W_]+", text[:2000].casefold())
        if len(set(words)) >= _FEWEST_WORDS:
            hashes = np.array([zlib.crc32(word.encode()) for word in words], np.uint64)
            runs = hashes[2:] * factors[0] + hashes[1:-1] * factors[1] + hashes[:-2] * factors[2]
            rows.append(row)
            signatures.append(((runs ^ (runs >> np.uint64(31))) * factors).min(axis=1))
    marks = np.array(signatures, np.uint64).reshape(-1, 24)
    pairs = np.hstack([_equal_pairs(band.sum(axis=1)) for band in np.hsplit(marks, 6)])
    alike = (marks[pairs[0]] == marks[pairs[1]]).mean(axis=1) >= 0.7
    return np.array(rows, np.int64)[pairs[:, alike]]


def _thumbnails(images: Images) -> pd.DataFrame:
    """Each image as 8 by 8 grey levels. There are no columns if decoding would take too long."""
    from adame.data.images.decoding import open_image

    if len(images) > _MOST_THUMBNAILS:
        return pd.DataFrame(index=range(len(images)))
    small = (open_image(item).convert("F").resize((8, 8), reducing_gap=2) for item in images.items)
    return pd.DataFrame([np.asarray(image).ravel() for image in small])
