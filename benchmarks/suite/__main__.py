"""AdaME against AutoGluon's default preset and tuned LightGBM, on a folder of tables.

    python -m venv ../autogluon
    ../autogluon/bin/pip install 'autogluon.tabular[lightgbm,catboost,xgboost,fastai]==1.6.3'
    python -m benchmarks.suite TABLES --autogluon ../autogluon/bin/python --json figures.json

A table is a Parquet file with `label`, `domain`, features, and optionally `group` and `text`. A
name that ends in `_reg` marks regression. About 6,000 rows train, or half of a smaller table, in
whole groups, and the others test. Each fit has one thread and is saved when it ends, so the same
command resumes, and several copies of it share the work. The report covers all saved fits, and a
bare `--contenders` only reports. Choose defaults with `--develop`, which tests on a third of the
training rows.

  plain        no domain at prediction; the worst domain's error. `stack` is AdaME's learners
               with no domain in training either: no gate, and the average loss
  told         every contender is given the domain; the worst domain's error
  regression   the worst domain's RMSE
  balanced     the worst domain's balanced error; the peers weigh classes equally
  worst-class  the error of the worst (domain, class) cell; the same peers
"""

import argparse
import json
import sys
from pathlib import Path

from .report import LEGEND, compare, text
from .runs import CONTENDERS, PEERS, prepare, run, serves


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = made.add_argument
    add("folder", type=Path, help="holds the tables")
    add("--tables", nargs="+", metavar="NAME", help="default: all")
    add("--settings", nargs="+", choices=PEERS, default=list(PEERS))
    add("--contenders", nargs="*", choices=CONTENDERS, default=list(CONTENDERS), help="whom to fit")
    add("--autogluon", type=Path, metavar="PYTHON", help="the Python that has AutoGluon")
    add("--work", type=Path, default=Path(__file__).parents[1] / "work" / "suite")
    add("--seed", type=int, default=0, help="draws the training rows")
    add("--develop", type=int, nargs="?", const=0, metavar="SEED", help="use no test rows")
    add("--name", default="adame", help="keep AdaME's fits under this name, beside earlier ones")
    add("--params", type=json.loads, default={}, metavar="JSON", help="for AdaME's estimator")
    add("--json", type=Path, metavar="FILE", help="write the figures here")
    return made


def main(arguments: list[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    found = {table.stem: table for table in sorted(options.folder.glob("*.parquet"))}
    names = options.tables or list(found)
    if not found or set(names) - set(found):
        parser().error(f"{options.folder} has these tables: {', '.join(found) or 'none'}")
    if options.name in set(CONTENDERS) - {"adame"} or (options.params and options.name == "adame"):
        parser().error("give these fits a --name of their own")
    mode = "test" if options.develop is None else f"develop-{options.develop}"
    work = options.work.absolute() / f"seed-{options.seed}" / mode
    folders = [prepare(found[name], work, options.seed, options.develop) for name in names]

    fits = {
        folder / f"{fit}.npz": "adame" if fit not in PEERS[setting] else fit.split(".")[1]
        for setting in options.settings
        for folder in folders
        if serves(folder.name, setting)
        for fit in [*PEERS[setting], f"{setting}.{options.name}"]
    }
    fits = {path: who for path, who in fits.items() if who in options.contenders}
    due = {who for path, who in fits.items() if not path.exists()}
    if "autogluon" in due and not (options.autogluon and options.autogluon.is_file()):
        parser().error("name AutoGluon's Python with --autogluon, or leave it out of --contenders")
    succeeded = True
    for path, who in fits.items():
        python = options.autogluon if who == "autogluon" and who in due else Path(sys.executable)
        params = options.params if who == "adame" else {}
        succeeded &= run(path, who, str(python.absolute()), params)
    report(options, folders)
    return 0 if succeeded else 1


def report(options: argparse.Namespace, folders: list[Path]) -> None:
    smallest_cell = 30 if options.develop is None else 10
    print(f"{LEGEND}\nA (domain, class) cell of under {smallest_cell} test rows is left out.")
    settings = {}
    for setting in options.settings:
        served = [folder for folder in folders if serves(folder.name, setting)]
        settings[setting] = compare(served, setting, options.name, smallest_cell)
        for title, section in settings[setting].items():
            if section:
                print(f"\n== {setting}: {title}\n{text(section)}")
    if options.json:
        drawn = {"format": 1, "seed": options.seed, "develop": options.develop}
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps(drawn | {"settings": settings}, indent=1) + "\n")


if __name__ == "__main__":
    sys.exit(main())
