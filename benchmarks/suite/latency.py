"""What a table's model costs: batches and the fit against AutoGluon, one row against LightGBM.

    OMP_NUM_THREADS=1 python -m benchmarks.suite.latency TABLE.parquet... --autogluon PYTHON

Tables and their rows are as in `python -m benchmarks.suite`, whose fits of AutoGluon it shares.
Times are CPU time on one thread, from a data frame to the answers. A batch is all test rows. One
row is the median of 50, on which the estimator and LightGBM take turns. `--domains` fits again with
each domain cut into ten, along its column of numbers with the most values. It prints a JSON line
for each table.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor

import adame

from .rows import features
from .runs import prepare, run, serves

ROWS = 50
Predict = Callable[[pd.DataFrame], Any]


def through_onnx(folder: Path) -> Predict:
    import onnxruntime  # after adame, which turns its telemetry off

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    is_text = {column.name: column.type == "tensor(string)" for column in session.get_inputs()}

    def predict(frame: pd.DataFrame) -> Any:
        columns = zip(frame.columns, frame.to_numpy(object).T, strict=True)
        feeds = {name: cells if is_text[name] else cells.astype(float) for name, cells in columns}
        return session.run(["prediction"], feeds)[0]

    return predict


def seconds(predict: Predict, frame: pd.DataFrame) -> float:
    start = time.process_time()
    predict(frame)
    return time.process_time() - start


def microseconds_per_row(predict: Predict, frame: pd.DataFrame) -> float:
    predict(frame[:ROWS])  # what is prepared once is no part of a batch
    return 1e6 * seconds(predict, frame) / len(frame)


def fitted(train: pd.DataFrame, domains: pd.Series, setting: str) -> Any:
    kind = adame.AdaMERegressor if setting == "regression" else adame.AdaMEClassifier
    model, X = kind(random_state=0), features(train, "plain")
    return model.fit(X, train["label"], sample_domain=domains, groups=train["group"])


def ten_times_the_domains(train: pd.DataFrame) -> pd.Series:
    column = features(train, "plain").select_dtypes("number").nunique().idxmax()
    ranks = train.groupby("domain")[column].rank(method="first", na_option="top", pct=True)
    return train["domain"].astype(str) + "/" + np.ceil(10 * ranks).astype(str)


def one_row(model: Any, train: pd.DataFrame, new: pd.DataFrame, setting: str) -> dict[str, float]:
    """Milliseconds. LightGBM gets every column of words as categories, ready made."""
    words = dict.fromkeys(new.select_dtypes(exclude=["number", "bool"]), "category")
    single = (LGBMRegressor if setting == "regression" else LGBMClassifier)(n_jobs=1, verbose=-1)
    single.fit(features(train, "plain").astype(words), train["label"])
    ways = (model.predict, new), (single.predict, new[:ROWS].astype(words))
    turns = [[seconds(way, rows[at : at + 1]) for way, rows in ways] for at in range(ROWS)]
    return dict(zip(("estimator", "lightgbm"), 1e3 * np.median(turns, axis=0), strict=True))


def measure(table: Path, options: argparse.Namespace) -> dict[str, Any]:
    folder = prepare(table, options.work.absolute() / "seed-0" / "test", seed=0, develop=None)
    train, test = (pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "test"))
    setting = "regression" if serves(table.stem, "regression") else "plain"
    new, start = features(test, "plain"), time.process_time()
    model = fitted(train, train["domain"], setting)
    fit = time.process_time() - start
    with tempfile.TemporaryDirectory() as scratch:
        model.save(saved := Path(scratch) / "model", onnx=options.onnx)
        ways = {"estimator": model.predict, "load": adame.load(saved).predict}
        ways |= {"onnx": through_onnx(saved)} if options.onnx else {}
        batch = {name: microseconds_per_row(way, new) for name, way in ways.items()}
    row = one_row(model, train, new, setting)
    ratios = {"row_over_lightgbm": row["estimator"] / row["lightgbm"]}
    theirs = folder / f"{setting}.autogluon.npz"
    if options.autogluon and run(theirs, "autogluon", str(options.autogluon.absolute()), {}):
        taken = json.loads(str(np.load(theirs)["about"]))["seconds"]
        per_row = 1e6 * taken["batch"] / len(new)
        ratios |= {f"{name}_over_autogluon": value / per_row for name, value in batch.items()}
        ratios["fit_over_autogluon"] = fit / taken["fit"]
    if options.domains:
        finer = fitted(train, ten_times_the_domains(train), setting).predict
        ratios["ten_times_the_domains"] = microseconds_per_row(finer, new) / batch["estimator"]
    return {
        "table": table.stem,
        "domains": len(model.domains_),
        "models": model.ensemble_.networks,
        "seconds_to_fit": fit,
        "milliseconds_for_one_row": row,
        "microseconds_per_row_of_a_batch": batch,
        **ratios,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("tables", nargs="+", type=Path)
    add("--autogluon", type=Path, metavar="PYTHON", help="the Python that has it")
    add("--work", type=Path, default=Path(__file__).parents[1] / "work" / "suite")
    add("--onnx", action="store_true", help="time model.onnx too, for tables with no date or text")
    add("--domains", action="store_true", help="time a model of ten times the domains too")
    options = parser.parse_args()
    for table in options.tables:
        print(json.dumps(measure(table, options)), flush=True)


if __name__ == "__main__":
    main()
