"""How long `fit` takes under `time_limit`, as a ratio to the limit, on tables of every shape.

    OMP_NUM_THREADS=1 python benchmarks/time_limit.py --limits 5

This takes about two minutes. The seconds count from when the table is read, which takes the seconds
`reading`. The tables are made up, and each model's error on new rows stands beside that of the best
constant answer. On a busy machine give `--cpu-time`: the fit and its measurement then both read the
process's CPU time as their clock, which on one thread is the wall clock of an idle machine.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from adame import AdaMEClassifier, AdaMERegressor
from adame.estimators import reading

_NEW_ROWS = 1000


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int = 20
    classes: int = 2
    """Or 0, for regression."""
    domains: int = 4
    words: int = 0
    """In each cell of one more column."""
    copies: int = 1
    """How many near copies there are of each row."""
    categorical: int = 0
    """More columns, of 300 categories each."""
    whole_numbers: bool = False
    """Any such column might be an id that ties near copies."""
    members: tuple[Any, ...] | None = None
    """The caller's own, which no deadline can stop."""


SHAPES = {
    "classes": Shape(3000, classes=100),
    "1000-classes": Shape(20_000, classes=1000),
    "columns": Shape(3000, columns=1500),
    "integers": Shape(3000, columns=1500, classes=100, whole_numbers=True),
    "categories": Shape(5000, classes=10, categorical=60),
    "100-domains": Shape(30_000, domains=100, classes=5),
    "classes-and-domains": Shape(10_000, domains=50, classes=100),
    "million": Shape(1_000_000, columns=10),
    "copies": Shape(200_000, copies=4),
    "texts": Shape(4000, columns=3, words=600),
    "regression": Shape(50_000, classes=0, domains=10),
    "forest": Shape(50_000, columns=50, members=(RandomForestClassifier(),)),
}


def table_of(shape: Shape) -> tuple[pd.DataFrame, Any, Any]:
    """Columns, labels and domains. The label depends on ten columns, and on the words."""
    rng, count = np.random.default_rng(0), shape.rows + _NEW_ROWS
    originals = np.arange(count) // shape.copies
    domains = rng.integers(shape.domains, size=count)[originals]
    cells = rng.normal(size=(count, shape.columns))[originals]
    cells += 0.01 * rng.normal(size=cells.shape)
    cells[:, :3] += rng.normal(size=(shape.domains, 3))[domains]
    signal = np.c_[cells[:, :10], cells[:, 0] * cells[:, 1]]
    scores = signal @ rng.normal(size=(signal.shape[1], shape.classes or 1))
    scores += 0.5 * rng.normal(size=scores.shape)
    labels = scores.argmax(axis=1) if shape.classes else scores[:, 0]
    frame = pd.DataFrame((20 * cells).round() if shape.whole_numbers else cells).add_prefix("x")
    for column in range(shape.categorical):
        frame[f"category {column}"] = [f"kind {k}" for k in rng.integers(300, size=count)]
    if shape.words:
        words = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(20_000)])
        drawn = (rng.zipf(1.2, (count, shape.words)) + 5 * labels[:, None]) % len(words)
        frame["text"] = [" ".join(words[row]) for row in drawn]
    return frame, labels, domains


def measure(shape: Shape, limit: float, clock: Callable[[], float]) -> dict[str, Any]:
    frame, labels, domains = table_of(shape)
    old, new = slice(shape.rows), slice(shape.rows, None)
    estimator = AdaMEClassifier if shape.classes else AdaMERegressor
    model = estimator(shape.members, time_limit=limit, random_state=0)
    read, read_examples = [], reading.read_examples

    def stamped(*arguments: Any) -> Any:
        examples = read_examples(*arguments)
        read.append(clock())
        return examples

    began = clock()
    with patch.object(reading, "read_examples", stamped), patch("time.time", clock):
        model.fit(frame[old], labels[old], domains[old])
    seconds, predicted = clock() - read[0], model.predict(frame[new])
    if shape.classes:
        errors = [np.mean(labels[new] != p) for p in (predicted, np.bincount(labels).argmax())]
    else:
        errors = [np.std(labels[new] - p) for p in (predicted, labels.mean())]
    return {
        "ratio": round(seconds / limit, 2),
        "reading": round(read[0] - began, 1),
        "error": round(float(errors[0]), 3),
        "constant": round(float(errors[1]), 3),
        "cut": model.cut_short_,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--limits", nargs="+", type=float, default=[5.0])
    parser.add_argument("--cpu-time", action="store_true")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.time
    warnings.simplefilter("ignore")
    for name in options.shapes:
        for limit in options.limits:
            found = measure(SHAPES[name], limit, clock)
            print(json.dumps({"shape": name, "limit": limit, **found}), flush=True)


if __name__ == "__main__":
    main()
