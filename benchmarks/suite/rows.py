"""Which rows train and which test, and what a contender is given."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

TRAINING_ROWS = 6000
COVERAGE = 0.9


@dataclass(frozen=True)
class Model:
    """Both functions take a frame of features, with the column `domain` in the setting `told`."""

    predict: Callable[[pd.DataFrame], Any]
    predict_proba: Callable[[pd.DataFrame], Any]
    """One column per class, in sorted order. Not called in regression."""
    about: dict[str, Any]
    cover: Callable[[pd.DataFrame], Any] | None = None
    """Sets (n, C) or intervals (n, 2) that should hold the truth at `COVERAGE`."""


def features(rows: pd.DataFrame, setting: str) -> pd.DataFrame:
    return rows.drop(columns=["label", "group", *([] if setting == "told" else ["domain"])])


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
