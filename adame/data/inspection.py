"""What a data set holds, and what in it would make results mislead."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from adame.core.arrays import Bools, Floats, Ints
from adame.data.examples import Examples, Note
from adame.data.inputs import Features, Texts, schema_of
from adame.data.limits import MANY_NUMBERS
from adame.data.names import fold, listing
from adame.data.schema import CATEGORIES, ONE_DOMAIN, ORDERED, Columns, Feature, Kind
from adame.data.tables.identifiers import without_useless

TINY_DOMAIN = 30
"""With fewer rows, a domain's test error moves in steps of ten points or more."""
_ROWS_TO_JUDGE = 20  # fewer rows can look like a leak by chance
_ENOUGH_ROWS, _ENOUGH_GROUPS = 50_000, 100
_WILD = "over ten times as far from the median as any other label. If it is a slip, correct it"
_WHY_LEFT_OUT: dict[str | None, str] = {
    "maybe": "it looks like an id and tells nothing about the label, so training leaves it out",
    "groups": "rows that share its value are near copies, so it is the group and no feature",
}


@dataclass(frozen=True, eq=False)
class Inspection:
    kind: Kind
    class_names: tuple[str, ...]
    domain_names: tuple[str, ...]
    counts: Ints
    """(domains, classes) the number of examples."""
    splits: dict[str, int]
    """The size of each split that the data itself gives."""
    features: tuple[Feature, ...]
    label: dict[str, float] | None
    """For regression: the least, mean and greatest value. There is then one column of counts."""
    weight: dict[str, float] | None
    skipped: tuple[Note, ...]
    warnings: tuple[str, ...]
    digest: str

    def columns(self, *types: str) -> list[str]:
        return [feature.name for feature in self.features if feature.type in types]

    @property
    def examples(self) -> int:
        return int(self.counts.sum())

    @property
    def classes(self) -> dict[str, int]:
        return dict(zip(self.class_names, self.counts.sum(axis=0).tolist(), strict=False))

    @property
    def domains(self) -> dict[str, int]:
        return dict(zip(self.domain_names, self.counts.sum(axis=1).tolist(), strict=True))

    def as_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "kind": self.kind,
            "examples": self.examples,
            "classes": self.classes,
            "domains": self.domains,
            "counts": {
                domain: {name: int(n) for name, n in zip(self.class_names, row, strict=False) if n}
                for domain, row in zip(self.domain_names, self.counts, strict=True)
            },
            "splits": self.splits,
            "task": "regression" if self.label else "classification",
            "label": self.label,
            "weight": self.weight,
            "numeric": self.columns(*ORDERED),
            "categorical": self.columns(*CATEGORIES),
            "texts": self.columns("text"),
            "images": self.columns("image"),
            "columns": [
                {key: getattr(feature, key) for key in ("name", "type", "unit", "order")}
                for feature in self.features
            ],
            "skipped": [asdict(skipped) for skipped in self.skipped],
            "warnings": list(self.warnings),
            "data_hash": self.digest,
        }


def inspect(examples: Examples, tiny: int = TINY_DOMAIN) -> Inspection:
    """It warns of domains with under `tiny` rows."""
    # Users act on what is said of columns, so test labels must not shape it.
    trained = np.flatnonzero(np.isin(examples.splits, ("", "train", "val")))
    useful = without_useless(examples.inputs, trained, examples.labels, examples.domains)
    counts, features = _counts(examples), _features(replace(examples, inputs=useful))
    left_out = (feature for feature in _features(examples) if feature not in features)
    useless = [Note(f"column {f.name!r}", _WHY_LEFT_OUT[f.identifies]) for f in left_out]
    splits, sizes = np.unique(examples.splits[examples.splits != ""], return_counts=True)
    return Inspection(
        kind=examples.inputs.kind,
        class_names=examples.class_names,
        domain_names=examples.domain_names,
        counts=counts,
        splits=dict(zip(splits.tolist(), sizes.tolist(), strict=True)),
        features=features,
        label=_range(examples.labels) if examples.task.is_regression else None,
        weight=None if examples.weights is None else _range(examples.weights),
        skipped=(*(note for note in examples.skipped if note.why != _WILD), *useless),
        warnings=(
            *_count_warnings(examples, counts, tiny),
            *_name_warnings(examples),
            *_split_warnings(examples),
            *_text_warnings(examples),
            *_leak_warnings(examples, features, trained),
            *(f"In {note.what} is {_WILD}." for note in examples.skipped if note.why == _WILD),
        ),
        digest=examples.digest,
    )


def wild_labels(labels: Floats, row_name: Callable[[int], object]) -> list[Note]:
    """Names the few of (n,) numbers to predict that lie far beyond the rest, by their rows."""
    if len(labels) < _ROWS_TO_JUDGE:
        return []
    distances = np.abs(labels - np.median(labels))
    farthest = np.argsort(-distances)[: 4 + len(labels) // 200]
    outer, inner = distances[farthest[:-1]], distances[farthest[1:]]
    jumps = np.flatnonzero((outer > 10 * inner) & (inner > 0))
    if not len(jumps):
        return []
    wild = np.sort(farthest[: jumps[-1] + 1])
    places, values = listing(map(row_name, wild)), listing(f"{v:.10g}" for v in labels[wild])
    return [Note(f"row {places}, the label {values}", _WILD)]


def _counts(examples: Examples) -> Ints:
    counts = np.zeros((len(examples.domain_names), examples.task.outputs), dtype=np.int32)
    np.add.at(counts, (examples.domains, examples.task.classes(examples.labels)), 1)
    return counts


def _features(examples: Examples) -> tuple[Feature, ...]:
    return (examples.inputs.schema or schema_of(examples.inputs, Columns())).columns


def _range(values: NDArray[Any]) -> dict[str, float]:
    return {"min": float(values.min()), "mean": float(values.mean()), "max": float(values.max())}


def _count_warnings(examples: Examples, counts: Ints, least: int) -> Iterator[str]:
    classes, domains = examples.class_names, examples.domain_names
    if len(classes) == 1:
        yield f"There is only one class, {classes[0]!r}. Check data.label."
    if len(classes) > MANY_NUMBERS and examples.inputs.schema and all(map(str.isdigit, classes)):
        yield (
            f"The label's {len(classes):,} numbers are taken for classes, in no order. "
            "To predict a number, set data.task: regression."
        )
    if len(domains) == 1 and domains != (ONE_DOMAIN,):
        yield f"There is only one domain, {domains[0]!r}. Check data.domain."
    sizes = counts.sum(axis=1)
    if tiny := [f"{domains[d]!r} ({sizes[d]})" for d in np.flatnonzero(sizes < least)]:
        yield (
            f"Tiny domains, of under {least} examples: {listing(tiny)}. Their errors will be "
            "mostly noise. Merge them with others, or choose the rest with data.domains."
        )
    lacking = np.flatnonzero((counts == 0).any(axis=1))
    for domain in lacking[:8]:
        absent = listing(repr(classes[label]) for label in np.flatnonzero(counts[domain] == 0))
        yield f"Classes missing from domain {domains[domain]!r}: {absent}."
    if len(lacking) > 8:
        yield f"Classes are missing from {len(lacking) - 8:,} more domains."


def _name_warnings(examples: Examples) -> Iterator[str]:
    for plural, names in (("classes", examples.class_names), ("domains", examples.domain_names)):
        alike = defaultdict(list)
        for name in names:
            if stem := "".join(letter for letter in name if letter not in " _'\"").rstrip(".,;:!"):
                alike[stem if len(stem) == 1 else fold(stem)].append(repr(name))
        for same in alike.values():
            if len(same) > 1:
                yield f"The {plural} {listing(same)} look alike. If they are one, spell them so."


def _split_warnings(examples: Examples) -> Iterator[str]:
    given = examples.splits != ""
    words = examples.inputs.digests.astype("S32").view(np.uint64).reshape(-1, 4)
    contents = pd.util.hash_pandas_object(pd.DataFrame(words), index=False).to_numpy()
    if (crossing := _rows_that_differ(contents, examples.splits, given)).any():
        yield (
            f"Duplicates across splits: {crossing.sum():,} examples have a copy in another split, "
            f"which flatters the test error. {_positions(crossing)} Keep copies in one split."
        )
    if (divided := _rows_that_differ(examples.groups, examples.splits, given)).any():
        yield (
            f"{divided.sum():,} examples are in groups that span splits. {_positions(divided)} "
            "Move each group into one split."
        )
    trained = np.isin(examples.splits, ("", "train", "val"))
    for plural, names, codes in (
        ("Classes", examples.class_names, examples.labels),
        ("Domains", examples.domain_names, examples.domains),
    ):
        if names and (absent := set(pd.unique(codes)) - set(pd.unique(codes[trained]))):
            unseen = (repr(names[code]) for code in sorted(absent))
            yield f"{plural} with no training example: {listing(unseen)}."


def _rows_that_differ(keys: Ints, values: NDArray[Any], among: Bools) -> Bools:
    """(n,) true for each row of `among` that shares its key, but not its value, with another."""
    found = np.zeros(len(keys), dtype=bool)
    among = among.copy()
    among[among] = pd.Series(keys[among]).duplicated(keep=False)
    found[among] = pd.Series(values[among]).groupby(keys[among]).transform("nunique") > 1
    return found


def _positions(rows: Bools) -> str:
    return f"Counting from 1, they are examples {listing(np.flatnonzero(rows) + 1, 6)}."


def _text_warnings(examples: Examples) -> Iterator[str]:
    if isinstance(examples.inputs, Texts):
        empty = np.array([not text for text in examples.inputs.items])
        if empty.any():
            yield f"Empty texts: {empty.sum():,}. {_positions(empty)}"


def _leak_warnings(examples: Examples, features: Sequence[Feature], rows: Ints) -> Iterator[str]:
    rows = np.random.default_rng(0).permutation(rows)[:_ENOUGH_ROWS]
    # Whatever is constant within a group would seem to predict a label that is constant there too.
    firsts = rows[~pd.Series(examples.groups[rows]).duplicated()]
    rows = firsts if len(firsts) >= _ENOUGH_GROUPS else rows
    if len(rows) < _ROWS_TO_JUDGE or not isinstance(examples.inputs, Features):
        return
    labels = examples.labels[rows]
    if examples.task.is_regression:
        labels = np.searchsorted(np.quantile(labels, [0.25, 0.5, 0.75]), labels)
    for feature in (f for f in features if f.type in ORDERED + CATEGORIES):
        name, column = feature.name, examples.inputs.frame[feature.frame_name]
        if _gives_label_away(column.iloc[rows], labels):
            yield (
                f"Column {name!r} gives the label away: it alone predicts almost every label. If "
                "it will not be known when you predict, leave it out (data.ignore)."
            )


def _gives_label_away(column: pd.Series, labels: Ints) -> bool:
    """Sort the (n,) shuffled rows by the column, and see how seldom neighbours' labels differ."""
    codes, _ = pd.factorize(column, sort=True)
    order = np.argsort(codes, kind="stable")
    changes = np.diff(labels[order]) != 0
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    tied = np.diff(codes[order]) == 0
    if 2 * tied.sum() > len(labels) and (column.dtype.kind != "f" or codes.max() < 2 * len(shares)):
        alone = ~pd.Series(codes[order]).duplicated(keep=False).to_numpy()[1:]
        surprises = changes[tied | alone].sum()  # a value that no other row has predicts nothing
    elif column.dtype.kind == "f" and 5 * len(shares) <= len(labels):
        surprises = changes.sum() - (len(shares) - 1)  # each class must begin somewhere
    else:
        return False
    by_chance = len(labels) * (1 - (shares**2).sum())
    return bool(by_chance >= 8 and surprises <= 0.1 * by_chance)
