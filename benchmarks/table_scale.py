"""The default fit of a large table: its time and memory.

    OMP_NUM_THREADS=1 python benchmarks/table_scale.py --rows 100000 1000000

The table is generated: 30 columns, and 50 domains that differ in their inputs and their rule.
Each fit has a process of its own, whose peak memory includes the table.
"""

import argparse
import json
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from adame import AdaMEClassifier

DOMAINS, NUMBERS, CATEGORIES = 50, 25, 5


def fit(rows: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    centres, rules = random.normal(0, 0.3, (2, DOMAINS, NUMBERS))
    domains = random.integers(DOMAINS, size=rows)
    numbers = random.normal(size=(rows, NUMBERS)) + centres[domains]
    lead = numbers[:, 0] * numbers[:, 1] + np.einsum("nd,nd->n", numbers, rules[domains] / 2 + 0.3)
    table = pd.DataFrame(numbers).add_prefix("number ")
    for column in range(CATEGORIES):
        codes = random.integers(8, size=rows)
        table[f"category {column}"] = pd.Categorical.from_codes(codes, list("abcdefgh"))
        lead += 0.4 * (codes == column) - 0.05
    labels = lead + random.logistic(size=rows) > 0
    began, cpu = time.perf_counter(), time.process_time()
    AdaMEClassifier(random_state=0).fit(table, labels, domains)
    return {
        "rows": rows,
        "seconds": time.perf_counter() - began,
        "cpu_seconds": time.process_time() - cpu,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    options = parser.parse_args()
    for rows in options.rows:
        with ProcessPoolExecutor(1) as process:
            print(json.dumps(process.submit(fit, rows).result()), flush=True)


if __name__ == "__main__":
    main()
