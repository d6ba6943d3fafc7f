"""Altered copies of a table's rows, for a teacher to label. A copy need not keep its class."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from adame.arrays import Bools, Ints
from adame.data.inputs import Features
from adame.data.tables.features import make_features
from adame.learners.base import Task
from adame.learners.tabular.table_features import TableFeatures

_SWAPPED = 0.3  # of a row's cells


def rare_cells(task: Task) -> dict[str, Bools]:
    """For each category, which of all the table's rows hold a value that no model may keep."""
    table = TableFeatures.fit(task, len(task.rows))
    codes = table.codes(task.inputs, np.arange(len(task.inputs)))[:, len(table.numbers) :]
    pairs = zip(table.categories, codes.T, strict=True)
    return {category.name: found > len(category.values) for category, found in pairs}


def with_copies(
    table: Features, rows: Ints, domains: Ints, seed: int, rare: Mapping[str, Bools] | None = None
) -> Features:
    """All of `table`, and then each of `rows` with some cells of another of its domain.

    No row takes another's `rare` cell, since more groups would then seem to have that value.
    """
    random, partners = np.random.default_rng(seed), np.empty_like(rows)
    shuffled = np.lexsort((random.random(len(rows)), domains))
    partners[np.argsort(domains, kind="stable")] = rows[shuffled]
    columns = {}
    for name, cells in table.frame.items():
        taken = np.where(random.random(len(rows)) < _SWAPPED, partners, rows)
        if rare and name in rare:
            taken = np.where(rare[name][taken], rows, taken)
        columns[name] = pd.concat([cells, cells.iloc[taken]], ignore_index=True)
    return make_features(pd.DataFrame(columns))
