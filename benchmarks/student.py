"""How much of `adame`'s gain over `erm` the student keeps, on held-out training rows.

python benchmarks/student.py --data FOLDER digits hotel_bookings covertype ...
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from developing import CACHE, fit_of, interval, resampled

from adame.arrays import Floats
from adame.core.softmax import cross_entropy
from adame.data.examples import Examples
from adame.methods.baselines.single import erm
from adame.methods.baselines.student import student
from adame.methods.boosting.boosted import adame
from adame.methods.context import Context


def worst(name: str, context: Context, examples: Examples) -> Floats:
    """(2, draws, 4) error and log loss of `erm`, `adame`, and a student without and with copies."""
    fits, params = [context.fit(erm), context.fit(adame), student(context)], context.params
    context.params = replace(params, baselines=replace(params.baselines, student_copies=0))
    fits.insert(2, student(context))
    rows, logits = context.trainer.partition.eval_rows, [one.eval_logits() for one in fits]
    labels, domains, groups = examples.labels[rows], examples.domains[rows], examples.groups[rows]
    errors = np.array([one.argmax(axis=1) != labels for one in logits], float)
    losses = np.array([cross_entropy(one, labels)[0] for one in logits])
    found = np.array([resampled(one, domains, groups).max(axis=2) for one in (errors, losses)])
    families = context.best.name, fits[-1].members[0].family
    gap = interval(found[0, :, 3] - found[0, :, 1])
    print(name, *families, *found[:, 0].round(3), f"student - adame: {gap}", flush=True)
    return found


def print_kept(found: list[Floats]) -> None:
    """The gain is the logarithm of `erm`'s figure over the method's, added up over the tasks."""
    for measure, own in zip(("error", "log loss"), np.log(found).sum(axis=0), strict=True):
        gains = own[:, :1] - own[:, 1:]
        plain, copied = (interval(gains[:, index] / gains[:, 0], 2) for index in (1, 2))
        print(f"worst {measure}: kept {plain} without copies, and {copied} with")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cache", type=Path, default=CACHE)
    options = parser.parse_args()
    print_kept([worst(one, *fit_of(one, options.data, options.cache)) for one in options.names])
