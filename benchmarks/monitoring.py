"""How often a planted weak slice is found, and a slice or a changed column is made up.

    python benchmarks/monitoring.py [--runs 100]

Each run draws 5,000 rows of eight numbers and four categories. The planted slice holds 5% of them,
and has three times the error of the others.
"""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd

from adame.evaluation.changes import Reference, find_changes
from adame.evaluation.slices import weak_slices

ROWS = 5000
PLANTED: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
    "c20": lambda frame: frame["c20"] == "0",
    "c4 x0": lambda frame: (frame["c4"] == "0") & (frame["x0"] > 0.84),
    "x1 x2": lambda frame: (frame["x1"] > 0.76) & (frame["x2"] < -0.76),
}


def table(random: np.random.Generator, shares: list[float]) -> tuple[pd.DataFrame, list[str]]:
    """The domains differ in `x7`."""
    domains = random.choice(len(shares), ROWS, p=shares)
    numbers = {f"x{k}": random.normal(size=ROWS) + domains * (k == 7) for k in range(8)}
    categories = {f"c{k}": random.integers(0, k, ROWS).astype(str) for k in (2, 4, 5, 20)}
    return pd.DataFrame(numbers | categories), domains.astype(str).tolist()


def run(seed: int) -> dict[str, bool]:
    random = np.random.default_rng(seed)
    (frame, domains), new = table(random, [0.5, 0.3, 0.2]), table(random, [0.1, 0.2, 0.7])
    columns, rule = list(PLANTED.items())[seed % len(PLANTED)]
    found = {}
    for error in (0.1, 0.05):
        slices = weak_slices(frame, random.random(ROWS) < error * (1 + 2 * rule(frame)))
        found[f"slice found, error {error}"] = any(
            {*columns.split()} <= {*s.columns} for s in slices
        )
    reference = Reference.of(frame, domains, None)
    return found | {
        "false slice": bool(weak_slices(frame, random.random(ROWS) < 0.1)),
        "false change, with domains": bool(find_changes(reference, *new)),
        "false change, without": bool(find_changes(reference, new[0])),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    print(pd.DataFrame(map(run, range(1000, 1000 + parser.parse_args().runs))).sum().to_string())
