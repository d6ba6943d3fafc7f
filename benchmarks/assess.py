"""`adame assess` against `adame predict` on the same file: their time and their peak memory.

    OMP_NUM_THREADS=1 python benchmarks/assess.py [--rows 100000 1000000] [--default-members]

The table is generated, with twelve columns, a label and four domains. The model has only linear
members. It predicts so quickly that all else counts most, which is the hardest case for the ratio.
Both are whole commands, and `assess` also creates its MLflow store.
The targets are twice the CPU time of `predict`, and memory that hardly grows with the rows.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

_CHUNK = 50_000
_FIT = """
import sys
from adame_stages.cli import invoke
cheap = "finetune.families={linear: {kind: linear}}", "train_q.learner={kind: linear}"
settings = ["methods=[adame]", "boost.weak_learner.calls=0", *cheap * (sys.argv[1] == "False")]
init = ["init", ".", "--data", "../train.csv", *(f"--set={setting}" for setting in settings)]
stages = "download", "split", "finetune", "train-q", "distill", "boost", "evaluate"
for command in (init, *zip(stages), ["export", "../model", "--no-log"]):
    assert not invoke(command)
"""


def write_table(path: Path, rows: int, seed: int) -> None:
    """In chunks, since a child process starts with its parent's peak memory."""
    random = np.random.default_rng(seed)
    for start in range(0, rows, _CHUNK):
        size = min(_CHUNK, rows - start)
        domains = random.integers(4, size=size)
        numbers = random.normal(size=(size, 12)) + 0.3 * domains[:, None]
        lead = numbers[:, 0] * (domains - 1) + numbers[:, 1] + random.logistic(size=size)
        table = pd.DataFrame(numbers.round(3)).add_prefix("x")
        table = table.assign(label=np.where(lead > 0, "yes", "no"), domain=domains)
        table.to_csv(path, mode="a" if start else "w", header=not start, index=False)


def cost(folder: Path, *arguments: str) -> dict[str, float]:
    command = [sys.executable, "-P", "-m", "adame_stages", *arguments]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    if code := os.waitstatus_to_exitcode(status):
        sys.exit(code)
    return {"seconds": round(used.ru_utime + used.ru_stime, 1), "megabytes": used.ru_maxrss // 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--default-members", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        write_table(Path(scratch, "train.csv"), 2000, 0)
        fit = [sys.executable, "-c", _FIT, str(options.default_members)]
        (project := Path(scratch, "project")).mkdir()
        subprocess.run(fit, cwd=project, check=True, stdout=subprocess.DEVNULL)
        for rows in options.rows:
            (folder := Path(scratch, str(rows))).mkdir()
            write_table(folder / "new.csv", rows, 1)
            predict = cost(folder, "predict", "../model", "new.csv", "--out", "predicted.csv")
            assess = cost(folder, "assess", "new.csv", "--model", "../model", "--out", "assessed")
            ratio = round(assess["seconds"] / predict["seconds"], 2)
            found = {"rows": rows, "predict": predict, "assess": assess, "times_predict": ratio}
            print(json.dumps(found), flush=True)


if __name__ == "__main__":
    main()
