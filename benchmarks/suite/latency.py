"""How fast a table's model predicts: one row against LightGBM, and batches against AutoGluon.

    OMP_NUM_THREADS=1 python -m benchmarks.suite.latency TABLE.parquet... --autogluon PYTHON

Tables and their rows are as in `python -m benchmarks.suite`, and every model is fitted afresh with
its defaults. Times are CPU time on one thread, from a data frame to the answers. One row is the
median of 200, on which ONNX Runtime and LightGBM take turns. It prints a JSON line for each table.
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
from lightgbm import LGBMClassifier

import adame

from .rows import features
from .runs import prepare, run

ROWS, BATCH = 200, 8192
Predict = Callable[[pd.DataFrame], Any]


def through_onnx(folder: Path) -> Predict:
    import onnxruntime  # after adame, which turns its telemetry off

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    is_text = {one.name: one.type == "tensor(string)" for one in session.get_inputs()}

    def predict(frame: pd.DataFrame) -> Any:
        columns = zip(frame.columns, frame.to_numpy(object).T, strict=True)
        feeds = {name: cells if is_text[name] else cells.astype(float) for name, cells in columns}
        return session.run(["probabilities"], feeds)[0]

    return predict


def seconds(predict: Predict, frame: pd.DataFrame) -> float:
    start = time.process_time()
    predict(frame)
    return time.process_time() - start


def measure(table: Path, work: Path, autogluon: Path | None) -> dict[str, Any]:
    folder = prepare(table, work, seed=0, develop=None)
    train, test = (pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "test"))
    X, new = features(train, "plain"), features(test, "plain")
    model = adame.AdaMEClassifier(random_state=0)
    model.fit(X, train["label"], sample_domain=train["domain"], groups=train["group"])
    model.save(folder / "model", onnx=True)
    native, onnx = adame.load(folder / "model").predict_proba, through_onnx(folder / "model")
    words = dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category")
    single = LGBMClassifier(n_jobs=1, verbose=-1).fit(X.astype(words), train["label"])

    some, coded = new[:ROWS], new[:ROWS].astype(words)
    turns = [
        (seconds(onnx, some[at : at + 1]), seconds(single.predict_proba, coded[at : at + 1]))
        for at in range(len(some))
    ]
    row = dict(zip(("onnx", "lightgbm"), 1e3 * np.median(turns, axis=0), strict=True))
    row["native"] = 1e3 * np.median([seconds(native, new[at : at + 1]) for at in range(10)])
    ways = {"onnx": onnx, "native": native}
    batch = {name: 1e6 * seconds(way, new[:BATCH]) / len(new[:BATCH]) for name, way in ways.items()}
    theirs = folder / "plain.autogluon.npz"
    if autogluon and run(theirs, "autogluon", str(autogluon.absolute()), {}):
        about = json.loads(str(np.load(theirs)["about"]))
        batch["autogluon"] = 1e6 * about["seconds"]["batch"] / len(new)
    return {
        "table": table.stem,
        "domains": len(model.domains_),
        "megabytes": (folder / "model" / "model.onnx").stat().st_size / 1e6,
        "difference": float(np.abs(onnx(some) - native(some)).max()),
        "milliseconds_for_one_row": row,
        "row_over_limit": row["onnx"] / max(3, 4 * row["lightgbm"]),
        "microseconds_per_row_of_a_batch": batch,
        "batch_over_autogluon": batch["onnx"] / batch["autogluon"] if len(batch) > 2 else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="+", type=Path, help="of classes, with no date or text")
    parser.add_argument("--autogluon", type=Path, metavar="PYTHON", help="the Python that has it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        for table in options.tables:
            print(json.dumps(measure(table, Path(work), options.autogluon)), flush=True)


if __name__ == "__main__":
    main()
