"""Which rows of a table train and which test, for the benchmarks that fit in one process.

A table is a Parquet file with `label`, `domain`, features, and optionally `group` and `text`. A
name that ends in `_reg` marks regression. About 6,000 rows train, or half of a smaller table.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

TRAINING_ROWS = 6000


def features(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.drop(columns=["label", "group", "domain"])


def draw(strata: pd.Series, groups: pd.Series, share: float, seed: int) -> NDArray[np.bool_]:
    """Whole groups that hold `share` of the rows. A group counts in its first row's stratum."""
    sizes = strata.groupby(groups).agg(["first", "size"]).sample(frac=1, random_state=seed)
    within = sizes.groupby("first")["size"]
    taken = within.cumsum() - sizes["size"] / 2 <= share * within.transform("sum")
    return np.array(groups.isin(sizes.index[taken]))


def split(table: Path, seed: int, develop: int | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test rows. With `develop`, a seed, both are taken from the training rows."""
    rows = pd.read_parquet(table).reset_index(drop=True)
    if "group" not in rows:
        rows["group"] = rows.index
    trains = draw(rows["domain"], rows["group"], min(0.5, TRAINING_ROWS / len(rows)), seed)
    if develop is not None:
        rows = rows[trains]
        trains = draw(rows["domain"], rows["group"], 2 / 3, develop)
    return rows[trains].reset_index(drop=True), rows[~trains].reset_index(drop=True)
