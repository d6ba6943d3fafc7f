"""Who is compared in each setting, and the running of the fits that are not yet saved."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .rows import split

CONTENDERS = {
    "adame": "product:fit",
    "stack": "product:stack",
    "autogluon": "gluon:fit",
    "lightgbm": "peers:boosting",
    "logistic": "peers:logistic",
}
_WEIGHTED = ["plain.autogluon", "balanced.autogluon", "balanced.lightgbm", "balanced.logistic"]
PEERS = {
    "plain": ["plain.autogluon", "plain.stack", "plain.lightgbm"],
    "told": ["told.autogluon", "told.lightgbm"],
    "regression": ["regression.autogluon", "regression.lightgbm"],
    "balanced": _WEIGHTED,
    "worst-class": _WEIGHTED,
}
"""Each setting's peers. A fit is named SETTING.CONTENDER, and can serve several settings."""
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}


def serves(table: str, setting: str) -> bool:
    return table.endswith("_reg") == (setting == "regression")


def prepare(table: Path, work: Path, seed: int, develop: int | None) -> Path:
    """The table's folder. Its rows are written once, so that every contender reads the same."""
    folder = work / table.stem
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "rows.lock"):
        if not (folder / "test.parquet").exists():
            for name, rows in zip(("train", "test"), split(table, seed, develop), strict=True):
                rows.to_parquet(folder / "rows.part")
                (folder / "rows.part").replace(folder / f"{name}.parquet")
    return folder


def run(result: Path, contender: str, python: str, params: dict[str, Any]) -> bool:
    """Make SETTING.NAME.npz, unless it is there or another process is at it. False if it fails."""
    setting, log = result.name.split(".")[0], result.with_suffix(".log")
    job = [str(result), setting, CONTENDERS[contender], json.dumps(params)]
    try:
        with FileLock(result.with_suffix(".lock"), timeout=0):
            if result.exists():
                return True
            print(f"Fitting {result.parent.name} {result.stem}", file=sys.stderr, flush=True)
            with log.open("w") as output, tempfile.TemporaryDirectory() as scratch:
                ended = subprocess.run(
                    [python, "-m", f"{__package__}.job", *job],
                    cwd=Path(__file__).parents[2],
                    env=os.environ | ONE_THREAD | {"TMPDIR": scratch, "CUDA_VISIBLE_DEVICES": ""},
                    stdout=output,
                    stderr=output,
                )
    except Timeout:
        return True
    if ended.returncode:
        print(f"It failed: see {log}", file=sys.stderr, flush=True)
    return ended.returncode == 0
