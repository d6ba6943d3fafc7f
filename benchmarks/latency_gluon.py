"""The CPU seconds of AutoGluon's fit and of a batch. `latency.py` runs it in AutoGluon's Python.

python -m benchmarks.latency_gluon TRAIN TEST OUTPUTS
"""

import json
import sys
import tempfile

# AutoGluon would import these while it fits, and nobody is charged for imports.
import autogluon.tabular.models.fastainn.imports_helper  # noqa: F401
import catboost  # noqa: F401
import lightgbm  # noqa: F401
import psutil
import torch._dynamo  # noqa: F401
import xgboost  # noqa: F401

from benchmarks.studies.gluon import read, trained


def cpu_seconds() -> float:
    """Of this process and its children, whether they have ended or not."""
    me = psutil.Process()
    return float(sum(sum(each.cpu_times()[:4]) for each in [me, *me.children(recursive=True)]))


def main(train_file: str, test_file: str, outputs: str) -> None:
    train, test = read(train_file), read(test_file)
    with tempfile.TemporaryDirectory() as scratch:
        start = cpu_seconds()
        predictor = trained(train, outputs, scratch, seed=0)
        predictor.persist()  # or every prediction reads the models from disk
        fitted = cpu_seconds()
        predictor.predict(test)
        print(json.dumps({"fit": fitted - start, "batch": cpu_seconds() - fitted}))


if __name__ == "__main__":
    main(*sys.argv[1:])
