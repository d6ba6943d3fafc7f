"""Altered copies of a table's rows, for a teacher to label. A copy need not keep its class."""

import numpy as np
import pandas as pd

from adame.arrays import Ints
from adame.data.inputs import Features
from adame.data.tables.features import make_features

_SWAPPED = 0.3  # of a row's cells


def with_copies(table: Features, rows: Ints, domains: Ints, seed: int) -> Features:
    """All of `table`, and then each of `rows` with some cells of another of its domain."""
    random, partners = np.random.default_rng(seed), np.empty_like(rows)
    shuffled = np.lexsort((random.random(len(rows)), domains))
    partners[np.argsort(domains, kind="stable")] = rows[shuffled]
    columns = {}
    for name, cells in table.frame.items():
        taken = np.where(random.random(len(rows)) < _SWAPPED, partners, rows)
        columns[name] = pd.concat([cells, cells.iloc[taken]], ignore_index=True)
    return make_features(pd.DataFrame(columns))
