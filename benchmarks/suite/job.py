"""Fit one contender on one table, in a process of its own, and save its predictions and times."""

import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from .rows import Model, features


def cpu_seconds() -> float:
    """Of this process and its children, whether they have ended or not."""
    me = psutil.Process()
    living = sum(sum(child.cpu_times()[:4]) for child in me.children(recursive=True))
    return time.process_time() + float(sum(me.cpu_times()[2:4]) + living)


def seconds_for_a_row(model: Model, inputs: pd.DataFrame) -> float:
    rows = [inputs.iloc[[row]] for row in range(min(20, len(inputs)))]
    start = cpu_seconds()
    for row in rows:
        model.predict(row)
    return (cpu_seconds() - start) / len(rows)


def run(result: Path, setting: str, function: str, params: dict[str, Any]) -> None:
    module, name = function.split(":")
    fit = getattr(importlib.import_module(f".{module}", __package__), name)
    train = pd.read_parquet(result.parent / "train.parquet")
    inputs = features(pd.read_parquet(result.parent / "test.parquet"), setting)

    start = cpu_seconds()
    model = fit(train, setting, **params)
    fitted = cpu_seconds()
    predictions = np.asarray(model.predict(inputs))
    seconds = {"fit": fitted - start, "batch": cpu_seconds() - fitted}

    arrays: dict[str, Any] = {"predictions": predictions}
    if setting != "regression":
        arrays["predictions"] = predictions.astype(str)
        arrays["probabilities"] = np.asarray(model.predict_proba(inputs), dtype=np.float32)
    if model.cover:
        arrays["covered"] = model.cover(inputs)
    seconds["row"] = seconds_for_a_row(model, inputs)
    about = json.dumps({"format": 1, "seconds": seconds, **model.about})
    unfinished = result.with_suffix(".part")
    with unfinished.open("wb") as file:
        np.savez_compressed(file, about=about, **arrays)
    unfinished.replace(result)


if __name__ == "__main__":
    run(Path(sys.argv[1]), sys.argv[2], sys.argv[3], json.loads(sys.argv[4]))
