"""The part of `peers.autogluon` that runs in AutoGluon's own environment, on one thread.

python gluon.py fit|score PREDICTOR ROWS OUTPUTS [SEED]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd


def trained(rows: pd.DataFrame, outputs: str, folder: str, seed: int) -> Any:
    from autogluon.core.utils.utils import default_holdout_frac
    from autogluon.tabular import TabularPredictor
    from sklearn.model_selection import GroupShuffleSplit

    # As many rows as AutoGluon would hold out itself, but in whole groups.
    splitter = GroupShuffleSplit(1, test_size=default_holdout_frac(len(rows)), random_state=seed)
    trains, tunes = next(splitter.split(rows, groups=rows.pop("__group")))
    kind = "regression" if outputs == "1" else "binary" if outputs == "2" else "multiclass"
    predictor = TabularPredictor("__label", problem_type=kind, path=folder, verbosity=0)
    predictor.fit(rows.iloc[trains], rows.iloc[tunes], num_cpus=1, num_gpus=0)
    # AutoGluon skips a model that fails, which would make it a weaker peer than it is.
    if len(failures := predictor.model_failures()):
        raise RuntimeError(f"AutoGluon could not fit {list(failures['model'])}")
    return predictor


def fit(folder: str, table: str, outputs: str, seed: str) -> None:
    with TemporaryDirectory() as scratch:
        trained(read(table), outputs, scratch, int(seed)).clone_for_deployment(folder)


def score(folder: str, table: str, outputs: str) -> None:
    """Writes the logits, or the values, beside `table`."""
    from autogluon.tabular import TabularPredictor

    predictor, rows = TabularPredictor.load(folder), read(table)
    if outputs == "1":
        scores = predictor.predict(rows).to_numpy()[:, None]
    else:
        chances = predictor.predict_proba(rows).reindex(columns=range(int(outputs)), fill_value=0)
        scores = np.log(chances.to_numpy().clip(1e-7))
    np.save(Path(table).with_suffix(".npy"), scores)


def read(table: str) -> pd.DataFrame:
    """With strings as `read_csv` gives them in the pandas that AutoGluon is written for."""
    rows = pd.read_parquet(table)
    texts = rows.select_dtypes(["string", "object"]).columns
    rows[texts] = rows[texts].astype(object).where(rows[texts].notna(), np.nan)
    return rows


if __name__ == "__main__":
    action, *arguments = sys.argv[1:]
    (fit if action == "fit" else score)(*arguments)
