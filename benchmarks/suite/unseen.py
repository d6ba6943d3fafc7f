"""`adame` against `erm` on domains that neither was trained on, with the recipe `tabular`.

    OMP_NUM_THREADS=1 python -m benchmarks.suite.unseen TABLES --heart heart.csv --turns 2

It reads only the training rows of the suite's classification tables. Each turn leaves out one more
domain of each table, in the order of their names' checksums; heart.csv gives every hospital. Each
fit is saved when it ends, so the same command resumes.
"""

import argparse
import json
import time
import zlib
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from adame.data.sources.registry import load_source
from adame.data.splits.splitting import TEST, UNSEEN, make_partition
from adame.errors import InputError
from adame.evaluation.predictions import eval_answers
from adame.experiment.params.sections import parse_params
from adame.jobs.queue import MemoryQueue
from adame.methods.context import prepare_context
from adame.methods.registry import resolve
from adame.methods.trainer import Trainer
from adame.provenance.storage import read_json, write_json

from .rows import split

RESAMPLES = 10_000


def measure(rows: pd.DataFrame, domain: str) -> dict[str, dict[str, float]]:
    """Each method's error on `domain`, and on the worst of the other domains' test rows."""
    params = parse_params((files("adame.recipes") / "tabular.yaml").read_text())
    with TemporaryDirectory() as scratch:
        rows.to_parquet(path := Path(scratch, "rows.parquet"))
        data = replace(params.data, path=str(path))
        examples = load_source(data, Path(scratch), False, lambda *_: None)
    partition = make_partition(examples, replace(params.split, leave_out=(domain,)), 0)
    context = prepare_context(Trainer(0, examples.inputs, partition, MemoryQueue()), params.fit)
    methods = resolve(["erm", "adanet", "adame"], partition.domain_names)
    fitted = {name: context.fit(method) for name, method in methods.items()}

    ours = partition.eval_rows
    cells = [partition.splits[ours], examples.domains[ours]]
    found = {}
    for name, ensemble in fitted.items():
        wrong = eval_answers(ensemble, examples, partition).predicted != examples.labels[ours]
        worst = pd.Series(wrong).groupby(cells).mean().groupby(level=0).max()
        found[name] = {UNSEEN: worst[UNSEEN], "sources": worst[TEST]}
    return found


def pairs(folder: Path, heart: Path | None, turns: int) -> list[tuple[str, pd.DataFrame, str]]:
    found = []
    if heart:
        rows = pd.read_csv(heart).rename(columns={"disease": "label", "hospital": "domain"})
        found += [(0, "heart", rows, domain) for domain in sorted(rows["domain"].unique())]
    for table in sorted(folder.glob("*.parquet")):
        if not table.stem.endswith("_reg"):
            rows = split(table, 0, None)[0]
            order = sorted(rows["domain"].unique(), key=lambda name: zlib.crc32(name.encode()))
            found += [(turn, table.stem, rows, name) for turn, name in enumerate(order[:turns])]
    return [item[1:] for item in sorted(found, key=lambda item: item[0])]


def summary(errors: pd.DataFrame) -> dict[str, object]:
    """`errors` has a row for each (table, domain). The interval resamples whole tables."""
    logs = np.log(errors)
    ratios = (logs[UNSEEN, "adame"] - logs[UNSEEN, "erm"]).groupby(level=0).agg(["sum", "size"])
    drawn = np.random.default_rng(0).choice(ratios.to_numpy(), (RESAMPLES, len(ratios))).sum(1)
    return {
        "pairs": len(errors),
        "geometric means": {" ".join(key): item for key, item in np.exp(logs.mean()).items()},
        "adame / erm": np.exp(ratios["sum"].sum() / len(errors)),
        "95% interval": np.exp(np.quantile(drawn[:, 0] / drawn[:, 1], [0.025, 0.975])).tolist(),
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="holds the tables")
    parser.add_argument("--heart", type=Path, metavar="CSV")
    parser.add_argument("--turns", type=int, default=2, help="domains to leave out of each table")
    parser.add_argument("--work", type=Path, default=Path(__file__).parents[1] / "work" / UNSEEN)
    options = parser.parse_args(arguments)
    found = {}
    for table, rows, domain in pairs(options.folder, options.heart, options.turns):
        path = options.work / table / f"{zlib.crc32(domain.encode())}.json"
        if not path.exists():
            try:
                write_json(path, {"domain": domain, "errors": measure(rows, domain)})
            except InputError as error:
                print(f"Skipped {table} without {domain}. {error}")
                continue
            print(f"{table} without {domain}: {time.process_time():.0f} CPU s so far", flush=True)
        found[table, domain] = pd.DataFrame(read_json(path)["errors"]).stack()
    errors = pd.DataFrame(found).T
    print(errors[UNSEEN].round(3).to_string(), json.dumps(summary(errors), indent=1), sep="\n")


if __name__ == "__main__":
    main()
