"""The cost of reading tables, as ratios of CPU time. Each command runs in a process of its own.

python benchmarks/reading.py [ROWS]
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

WRITE = """
import sys, numpy as np, pandas as pd, adame
rows, rng = int(sys.argv[1]), np.random.default_rng(0)
frame = pd.DataFrame(rng.normal(size=(rows, 6)).round(4), columns=list("abcdef"))
frame[["age", "count"]] = rng.integers(100, size=(rows, 2))
for name in ("ward", "kind", "domain"):
    frame[name] = rng.choice(["north", "south", "east"], rows)
frame["label"] = np.where(frame["a"] + rng.normal(size=rows) > 0, "yes", "no")
frame.to_csv("large.csv", index=False)
frame[: rows // 10].to_csv("small.csv", index=False)
X, y, domains = frame.iloc[:600, :-2], frame["label"][:600], frame["domain"][:600]
adame.AdaMEClassifier(folds=2, random_state=0).fit(X, y, domains).save("model")
"""


def cost(folder: Path, *arguments: str) -> tuple[float, float]:
    """CPU seconds, imports included, and peak megabytes."""
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def least(folder: Path, *arguments: str) -> tuple[float, float]:
    """The best of five, since one short run is much at the mercy of the machine."""
    return min(cost(folder, *arguments) for _ in range(5))


def main(rows: int) -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cost(folder, "-c", WRITE, str(rows))
        base, memory = least(folder, "-c", "import pandas; pandas.read_csv('large.csv')")
        print(f"pandas.read_csv, {rows:,} rows: {base:.1f} s, {memory:.0f} MB")
        for command, run in ((["inspect"], least), (["predict", "model"], cost)):
            small, large = (
                run(folder, "-m", "adame_stages", *command, name)
                for name in ("small.csv", "large.csv")
            )
            print(
                f"{command[0]}: {large[0]:.1f} s, {large[1]:.0f} MB; "
                f"{large[0] / base:.1f} times pandas.read_csv; against a tenth of the rows, "
                f"{large[0] / small[0]:.1f} times the time and {large[1] / small[1]:.2f} the memory"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
