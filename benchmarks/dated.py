"""How well a project's figure foretells a later period, and how well its export does there.

python benchmarks/dated.py FOLDER [KEY=VALUE ...]

Each Parquet table in FOLDER has the columns `label`, `domain` and `date`. A project gets the first
three quarters of its rows, and its export predicts the rest. Only commands are used, so an earlier
release's Python runs this too.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

FEWEST_ROWS = 50


def adame(folder: Path, *arguments: str) -> None:
    command = [sys.executable, "-P", "-m", "adame_stages", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)


def measure(rows: pd.DataFrame, folder: Path, settings: list[str]) -> dict[str, float]:
    """The worst domain is among those with `FEWEST_ROWS` or more."""
    is_future = rows["date"] >= rows["date"].quantile(0.75)
    future, project = rows[is_future].reset_index(drop=True), folder / "project"
    rows[~is_future].to_parquet(folder / "past.parquet", index=False)
    future.drop(columns=["label", "domain"]).to_parquet(folder / "future.parquet")
    options = [word for setting in settings for word in ("--set", setting)]
    adame(folder, "init", "project", "--data", "past.parquet", *options)
    adame(project, "run")
    adame(project, "export", "../model", "--no-log")
    adame(folder, "predict", "model", "future.parquet", "--out", "predictions.csv")

    table = json.loads((project / "results" / "table.json").read_text())
    [tested] = (row["domains"].values() for row in table["rows"] if row["id"] == "adame/test")
    said = pd.read_csv(folder / "predictions.csv", dtype={"prediction": str})
    labels = future["label"].astype(str)
    chances = [said.at[row, f"probability_{label}"] for row, label in labels.items()]
    each = pd.DataFrame({"loss": -np.log(chances), "error": said["prediction"] != labels})
    by_domain = each.groupby(future["domain"])
    worst = by_domain.mean()[by_domain.size() >= FEWEST_ROWS].max()
    return {
        "reported worst error": max(d["mean"] for d in tested if d["n"] >= FEWEST_ROWS),
        "future worst error": worst["error"],
        "future log loss": each["loss"].mean(),
        "future worst log loss": worst["loss"],
    }


def main(data: Path, settings: list[str]) -> None:
    for file in sorted(data.glob("*.parquet")):
        with TemporaryDirectory() as scratch:
            found = measure(pd.read_parquet(file), Path(scratch), settings)
        print(file.stem, *(f"{k} {value:.4f}" for k, value in found.items()), sep="; ", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
