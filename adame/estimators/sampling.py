"""The part of a table that a fit can handle within `time_limit`.

Finding copies, inspecting and summarising take time for each cell, whatever is trained. The sizes
here are counted and not timed, so the same limit gives the same sample on every machine.
"""

import sys
import time
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_selection import f_classif
from sklearn.utils import _safe_indexing

from adame.core.arrays import Floats, Ints
from adame.data.examples import Examples
from adame.data.inputs import Features, Images, Inputs, Texts
from adame.data.selection import take_inputs
from adame.data.splits.strata import codes, ranks
from adame.data.tables.identifiers import without_columns
from adame.learners.plugins.scikit_model import AsGiven
from adame.learners.tabular.mlp import Mlp
from adame.methods.clock import Clock

# How many of each a second of the limit pays for.
_ROWS, _CELLS, _SCORES, _CHARACTERS, _IMAGES, _COLUMNS = 15_000, 300_000, 3e6, 500_000, 100, 25
_FIT_ROWS = 2000
_CATEGORIES_IN_A_COLUMN = 12  # that cost a network as much as one more column
_SCORES_OF_A_CLASS = 12  # what calibration and summaries cost, beside one score for each domain
_READING, _COPIES = 0.4, 0.1  # shares of the limit; any longer reading is not counted
_SHORTEST_LIMIT = 3.0  # a smaller sample would save little time
_FEWEST_OF_CLASS, _ENOUGH_OF_CLASS, _ENOUGH_OF_DOMAIN = 2, 10, 60
_ROWS_TO_JUDGE = 3000
_BY_CHANCE = 0.05  # that any unrelated column is kept for its relation to the label


class FitInput(NamedTuple):
    """The same rows in each of the forms that `fit` reads."""

    examples: Examples
    X: Any
    table: Inputs | None
    group_names: Any

    def within(self, clock: Clock, min_domain_rows: int) -> "FitInput":
        """Call this when the data is read. The clock hears what is left out."""
        assert clock.limit and clock.began is not None
        clock.began = max(clock.began, time.time() - _READING * clock.limit)
        examples, table, is_typed = self.examples, self.table, self.examples.inputs is self.table
        if is_typed:
            examples = _with_affordable_columns(examples, clock.limit)
            if isinstance(narrow := examples.inputs, Features) and narrow is not table:
                clock.cut.append(f"the table, to {narrow.frame.shape[1]:,} columns")
            table = examples.inputs
        rows = _affordable_rows(examples, table, self.X, clock.limit, min_domain_rows)
        if len(rows) == len(examples):
            return self._replace(examples=examples, table=table)
        clock.cut.append(f"the table, to {len(rows):,} rows")
        X, table = _safe_indexing(self.X, rows), table and take_inputs(table, rows)
        inputs: Any = table if is_typed else AsGiven(X)
        examples = replace(
            examples,
            inputs=inputs,
            labels=examples.labels[rows],
            domains=examples.domains[rows],
            groups=codes(examples.groups[rows]),
            splits=examples.splits[rows],
            weights=None if examples.weights is None else examples.weights[rows],
            times=None if examples.times is None else examples.times[rows],
        )
        names = None if self.group_names is None else np.asarray(self.group_names, object)[rows]
        return FitInput(examples, X, table, names)


def for_copies(clock: Clock) -> float:
    """The seconds that the search for near copies may take."""
    return _COPIES * max(clock.limit or np.inf, _SHORTEST_LIMIT)


def most_fit_rows(limit: float) -> int:
    """How many rows the members are weighed on."""
    return int(min(_FIT_ROWS * max(limit, _SHORTEST_LIMIT), sys.maxsize))


def _with_affordable_columns(examples: Examples, limit: float) -> Examples:
    """Columns that clearly tell of the label come first, then of the domain, then the rest.

    A weaker relation counts for nothing. To select by it would flatter the held-out figures.
    """
    inputs, most = examples.inputs, _COLUMNS * max(limit, _SHORTEST_LIMIT)
    if not (isinstance(inputs, Features) and inputs.schema):
        return examples
    columns = [
        feature
        for feature in inputs.schema.features
        if feature.name not in inputs.parts and feature.identifies != "groups"
    ]
    rows = np.random.default_rng(0).permutation(len(examples))[:_ROWS_TO_JUDGE]
    frame = inputs.frame[[column.frame_name for column in columns]].iloc[rows]
    cells, categories = _as_numbers(frame)
    widths = 1 + np.minimum(categories, Mlp.max_categories) / _CATEGORIES_IN_A_COLUMN
    if widths.sum() <= most:
        return examples
    labels = examples.labels[rows]
    if examples.task.is_regression:
        labels = np.searchsorted(np.quantile(labels, [0.25, 0.5, 0.75]), labels)
    order = np.lexsort((-_relation(cells, examples.domains[rows]), -_relation(cells, labels)))
    left_out = [columns[place].name for place in order[1:][widths[order].cumsum()[1:] > most]]
    return replace(examples, inputs=without_columns(inputs, left_out))


def _affordable_rows(
    examples: Examples, table: Inputs | None, X: Any, limit: float, min_domain_rows: int
) -> Ints:
    """A random sample in which every class occurs, and every domain that had a gate keeps it."""
    scores = (len(examples.domain_names) + _SCORES_OF_A_CLASS) * examples.task.outputs
    seconds = 1 / _ROWS + scores / _SCORES + _seconds_for_a_row(table, X)
    most = max(limit, _SHORTEST_LIMIT) / seconds
    if len(examples) <= most:
        return np.arange(len(examples))
    turns = np.random.default_rng(0).permutation(len(examples))
    if examples.weights is not None:
        turns = np.where(examples.weights > 0, turns, turns + len(turns))
    kept = turns < most
    needs = [(examples.domains, min_domain_rows, _ENOUGH_OF_DOMAIN)]
    needs += [(examples.labels, _FEWEST_OF_CLASS, _ENOUGH_OF_CLASS)] if examples.class_names else []
    for kinds, least, enough in needs:
        sampled = np.bincount(kinds[kept], minlength=kinds.max() + 1)
        fewest = max(least, min(enough, most / len(sampled)))
        if len(short := np.flatnonzero((sampled < fewest)[kinds])):
            kept[short[ranks(kinds[short], turns[short]) < fewest]] = True
    return np.flatnonzero(kept)


def _seconds_for_a_row(inputs: Inputs | None, X: Any) -> float:
    if isinstance(inputs, Features):
        parts = sum(_seconds_for_a_row(part, X) for part in inputs.parts.values())
        return len(inputs.frame.columns) / _CELLS + parts
    if isinstance(inputs, Texts):
        return sum(map(len, inputs.items)) / len(inputs) / _CHARACTERS
    if isinstance(inputs, Images):
        return 1 / _IMAGES
    return float(X.size / X.shape[0] / _CELLS) if hasattr(X, "shape") else 0.0


def _as_numbers(frame: pd.DataFrame) -> tuple[Floats, Ints]:
    """The cells (n, d), and each column's number of categories (d,).

    A category becomes the rank of its frequency, and a missing value the mean.
    """
    cells, categories = np.empty(frame.shape, order="F"), np.zeros(frame.shape[1], int)
    for place, (_, column) in enumerate(frame.items()):
        if column.dtype.kind != "f":
            counts = column.value_counts()
            column, categories[place] = column.map(counts.rank()), np.count_nonzero(counts)
        cells[:, place] = column.astype(float)
    given = np.isfinite(cells)
    means = np.where(given, cells, 0).sum(axis=0) / given.sum(axis=0).clip(1)
    return np.where(given, cells - means, 0), categories


def _relation(cells: Floats, kinds: Ints) -> Floats:
    """(d,) each column's F statistic between the kinds, or 0 where chance could explain it."""
    with warnings.catch_warnings(action="ignore"):  # of constant columns, and of a single kind
        statistics, chances = f_classif(cells, kinds)
    return np.where(chances < _BY_CHANCE / cells.shape[1], statistics, 0)
