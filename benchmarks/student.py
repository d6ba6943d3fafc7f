"""How much of `adame`'s gain over `erm` the student keeps, without copies and with them.

    python benchmarks/student.py --data FOLDER [--test] hotel_bookings covertype ...

It judges on held-out training rows. `--test` is for reporting on tables once all is chosen.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from developing import CACHE, fit_of, interval, resampled
from suite.rows import features, split

from adame.core.arrays import Floats, Ints
from adame.core.losses import cross_entropy
from adame.data.examples import Examples
from adame.data.streams import stream_inputs
from adame.learners.base import Workspace
from adame.methods.baselines.single import erm
from adame.methods.baselines.student import student
from adame.methods.boosting import adame
from adame.methods.context import Context
from adame.methods.ensemble import Ensemble
from adame.methods.scoring import BatchScores

TEST_ROWS = 10_000
Judged = tuple[list[Floats], Ints, Ints, Ints]
"""Each fit's logits, and the rows' labels, domains and groups."""


def fits_of(context: Context) -> list[Ensemble]:
    """`erm`, `adame`, and the student without copies and with them."""
    fits, params = [context.fit(erm), context.fit(adame), student(context)], context.params
    params = replace(params, baselines=replace(params.baselines, student_copies=0))
    plain = replace(context, params=params, earlier_fits=context.fitted)
    return [*fits[:2], student(plain), fits[2]]


def on_held_out(fits: Sequence[Ensemble], examples: Examples, rows: Ints) -> Judged:
    logits = [one.eval_logits() for one in fits]
    return logits, examples.labels[rows], examples.domains[rows], examples.groups[rows]


def on_test(fits: Sequence[Ensemble], examples: Examples, table: Path) -> Judged:
    rows = split(table, 0, None)[1].sample(frac=1, random_state=0)[:TEST_ROWS]
    assert examples.inputs.schema is not None
    [batch] = stream_inputs(features(rows, "plain"), examples.inputs.schema, TEST_ROWS)
    scores = BatchScores(batch.inputs, Workspace())
    labels = pd.Index(examples.class_names).get_indexer(rows["label"])
    domains, groups = (pd.factorize(rows[name])[0] for name in ("domain", "group"))
    return [one.logits(scores.of) for one in fits], labels, domains, groups


def worst(name: str, judged: Judged) -> Floats:
    """(2, draws, fits) the worst domain's error and log loss."""
    logits, labels, domains, groups = judged
    classes = np.argmax(logits, axis=2)
    losses = np.array([cross_entropy(one, labels)[0] for one in logits])
    measures = 1.0 * (classes != labels), losses
    found = np.array([resampled(one, domains, groups).max(axis=2) for one in measures])
    unlike = np.mean(classes != classes[1], axis=1).round(3)
    print(name, len(labels), *found[:, 0].round(3), f"unlike adame {unlike}", flush=True)
    return found


def print_kept(found: list[Floats]) -> None:
    """Geometric means over `erm`'s figure. The share of the gain is that of their logarithms."""
    for measure, own in zip(("error", "log loss"), np.log(found).mean(axis=0), strict=True):
        gains = own[:, 1:] - own[:, :1]
        ratios = " | ".join(interval(np.exp(one)) for one in gains.T)
        kept = ", ".join(interval(gains[:, index] / gains[:, 0], 2) for index in (1, 2))
        print(f"| worst {measure} | {ratios} | kept {kept}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--test", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--cache", type=Path, default=CACHE)
    options, found = parser.parse_args(), []
    for name in options.names:
        context, examples = fit_of(name, options.data, options.cache, options.set)
        if options.test:
            judged = on_test(fits_of(context), examples, options.data / f"tables/{name}.parquet")
        else:
            judged = on_held_out(fits_of(context), examples, context.trainer.partition.eval_rows)
        found.append(worst(name, judged))
    print_kept(found)
