"""`require={"recall": 0.8}` on real tables, beside LightGBM with one threshold.

    python benchmarks/requirement.py TABLE.parquet ... [--seed 0] [--develop SEED]
    python benchmarks/requirement.py --simulate 60

Each table has the columns `label`, `domain` and perhaps `group`, and its rarest class is the
positive one. LightGBM gets the same promise by the same test: its one threshold is the highest
that every domain's out-of-fold scores pass, and it predicts with the mean of its folds' models.
With `--develop`, the test rows are taken from the training rows. A simulation fits 1,500
rows of three domains, and finds the true recall on 60,000 more.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, early_stopping
from rows import features, split
from scipy.stats import binom
from sklearn.model_selection import GroupKFold

from adame import AdaMEClassifier
from adame.core.arrays import Bools
from adame.core.requirement import Flagging, checks_of, fit_thresholds

RECALL, DELTA, FOLDS = 0.8, 0.05, 5
USUAL = {"learning_rate": 0.06, "num_leaves": 24, "feature_fraction": 0.5}


def by_adame(train: pd.DataFrame, test: pd.DataFrame, positive: str) -> tuple[Bools, int]:
    """The test rows that it flags, and the number of domains that its promise leaves out."""
    model = AdaMEClassifier(require={"recall": RECALL}, positive=positive, random_state=0)
    model.fit(features(train), train["label"], train["domain"], train["group"])
    rule = model.ensemble_.rule.flagging
    assert rule
    return model.predict(features(test)) == positive, rule.unmet


def by_lightgbm(train: pd.DataFrame, test: pd.DataFrame, positive: str) -> Bools:
    both = features(pd.concat([train, test])).drop(columns="text", errors="ignore")
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude=["number", "bool"]), "category"))
    x, y = both[: len(train)], (train["label"] == positive).to_numpy()
    held_out, tested = np.zeros(len(train)), np.zeros(len(test))
    for fitted, held in GroupKFold(FOLDS, shuffle=True, random_state=0).split(x, y, train["group"]):
        model = LGBMClassifier(n_estimators=1500, n_jobs=1, verbose=-1).set_params(**USUAL)
        check, stop = [(x.iloc[held], y[held])], early_stopping(30, verbose=False)
        model.fit(x.iloc[fitted], y[fitted], eval_set=check, callbacks=[stop])
        held_out[held] = model.predict(x.iloc[held], raw_score=True)
        tested += np.asarray(model.predict(both[len(train) :], raw_score=True)) / FOLDS
    rule, domains = Flagging("recall", RECALL, 1, []), train.groupby("domain").indices.values()
    checks = checks_of(rule, DELTA, held_out, y, list(domains), pd.factorize(train["group"])[0])
    [threshold], _ = fit_thresholds(rule, checks, [(held_out, np.ones((len(y), 1)))], y)
    return tested >= threshold


def measured(flagged: Bools, test: pd.DataFrame, positive: str) -> dict[str, float]:
    """A domain is short if a one-sided binomial test at 5% puts its recall below the aim."""
    is_positive = test["label"] == positive
    found = pd.Series(flagged)[is_positive].groupby(test["domain"]).agg(["sum", "size", "mean"])
    short = binom.cdf(found["sum"], found["size"], RECALL) < 0.05
    return {"flagged": flagged.mean(), "lowest recall": found["mean"].min(), "short": short.sum()}


def drawn(seed: int, rows: int) -> pd.DataFrame:
    """The domains differ in their share of positives, their noise and the column `place`."""
    random = np.random.default_rng(seed)
    domain, (a, b, noise) = random.integers(0, 3, rows), random.normal(size=(3, rows))
    odds = np.choose(domain, [3 * a, a + b - 1, 1.5 * a * b - 2])
    label = np.where(random.logistic(size=rows) < odds, "yes", "no")
    columns = {"a": a, "b": b, "noise": noise, "place": random.normal(2.5 * domain)}
    return pd.DataFrame(columns | {"label": label, "domain": domain, "group": np.arange(rows)})


def simulate(runs: int) -> None:
    positives = drawn(runs, 60_000).query("label == 'yes'").reset_index(drop=True)
    found = (by_adame(drawn(seed, 1500), positives, "yes")[0] for seed in range(runs))
    lowest = np.array([measured(flagged, positives, "yes")["lowest recall"] for flagged in found])
    print(f"It held in {(lowest >= RECALL).sum()} of {runs} runs.", np.sort(lowest)[:5].round(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--develop", type=int)
    parser.add_argument("--simulate", type=int, metavar="RUNS")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # the domains that are left out are counted instead
    if options.simulate:
        simulate(options.simulate)
    for table in options.tables:
        train, test = split(table, options.seed, options.develop)
        positive = train["label"].value_counts().sort_index().idxmin()
        flagged, unmet = by_adame(train, test, positive)
        print(f"{table.stem}, {positive}: {train['domain'].nunique()} domains, {unmet} left out")
        for name, found in ("adame", flagged), ("lightgbm", by_lightgbm(train, test, positive)):
            figures = measured(found, test, positive).items()
            print(f"  {name:9}", ", ".join(f"{k} {v:.3g}" for k, v in figures), flush=True)


if __name__ == "__main__":
    main()
