"""What a table's model costs: batches and the fit against AutoGluon, one row against LightGBM.

    OMP_NUM_THREADS=1 python benchmarks/latency.py TABLE.parquet... --autogluon PYTHON

`rows.py` divides each table, and PYTHON is that of an environment with AutoGluon.
Times are CPU time on one thread, from a data frame to the answers. A batch is all test rows. One
row is the median of 50, on which the estimator and LightGBM take turns. `--domains` fits again with
each domain cut into ten, along its column of numbers with the most values. It prints a JSON line
for each table.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from rows import features, split

import adame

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


def fitted(train: pd.DataFrame, domains: pd.Series, regression: bool) -> Any:
    kind = adame.AdaMERegressor if regression else adame.AdaMEClassifier
    model, X = kind(random_state=0), features(train)
    return model.fit(X, train["label"], sample_domain=domains, groups=train["group"])


def ten_times_the_domains(train: pd.DataFrame) -> pd.Series:
    column = features(train).select_dtypes("number").nunique().idxmax()
    ranks = train.groupby("domain")[column].rank(method="first", na_option="top", pct=True)
    return train["domain"].astype(str) + "/" + np.ceil(10 * ranks).astype(str)


def one_row(
    model: Any, train: pd.DataFrame, new: pd.DataFrame, regression: bool
) -> dict[str, float]:
    """Milliseconds. LightGBM gets every column of words as categories, ready made."""
    words = dict.fromkeys(new.select_dtypes(exclude=["number", "bool"]), "category")
    single = (LGBMRegressor if regression else LGBMClassifier)(n_jobs=1, verbose=-1)
    single.fit(features(train).astype(words), train["label"])
    ways = (model.predict, new), (single.predict, new[:ROWS].astype(words))
    turns = [[seconds(way, rows[at : at + 1]) for way, rows in ways] for at in range(ROWS)]
    return dict(zip(("estimator", "lightgbm"), 1e3 * np.median(turns, axis=0), strict=True))


def by_autogluon(python: Path, train: pd.DataFrame, new: pd.DataFrame, regression: bool) -> Any:
    """The seconds of its `fit`, and of its `batch`."""
    outputs = 1 if regression else train["label"].nunique()
    with tempfile.TemporaryDirectory() as scratch:
        files = [f"{scratch}/train.parquet", f"{scratch}/new.parquet"]
        features(train).assign(__label=train["label"], __group=train["group"]).to_parquet(files[0])
        new.to_parquet(files[1])
        command = [str(python.absolute()), "-m", "benchmarks.latency_gluon", *files, str(outputs)]
        printed = subprocess.check_output(command, cwd=Path(__file__).parents[1])
    return json.loads(printed.splitlines()[-1])


def measure(table: Path, options: argparse.Namespace) -> dict[str, Any]:
    train, test = split(table, seed=0, develop=None)
    regression = table.stem.endswith("_reg")
    new, start = features(test), time.process_time()
    model = fitted(train, train["domain"], regression)
    fit = time.process_time() - start
    with tempfile.TemporaryDirectory() as scratch:
        model.save(saved := Path(scratch) / "model", onnx=options.onnx)
        ways = {"estimator": model.predict, "load": adame.load(saved).predict}
        ways |= {"onnx": through_onnx(saved)} if options.onnx else {}
        batch = {name: microseconds_per_row(way, new) for name, way in ways.items()}
    row = one_row(model, train, new, regression)
    ratios = {"row_over_lightgbm": row["estimator"] / row["lightgbm"]}
    if options.autogluon:
        taken = by_autogluon(options.autogluon, train, new, regression)
        per_row = 1e6 * taken["batch"] / len(new)
        ratios |= {f"{name}_over_autogluon": value / per_row for name, value in batch.items()}
        ratios["fit_over_autogluon"] = fit / taken["fit"]
    if options.domains:
        finer = fitted(train, ten_times_the_domains(train), regression).predict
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
    add("--onnx", action="store_true", help="time model.onnx too, for tables with no date or text")
    add("--domains", action="store_true", help="time a model of ten times the domains too")
    options = parser.parse_args()
    for table in options.tables:
        print(json.dumps(measure(table, options)), flush=True)


if __name__ == "__main__":
    main()
