"""What a whole AdaME fit costs beside one `erm` fine-tune, and how much of the gain it keeps.

    python benchmarks/fit_cost.py PATH [--model resnet18.a1_in1k] [--size 64] [--cpu-time]

PATH is a table or a folder of images that has a `test` split. All plans get the same rows,
backbone and augmentation, and an empty cache. A fit runs from the encoded images to the weights.
Test rows are scored afterwards, off the clock.

`tuned` fine-tunes (domains + 3) x 3 networks: members, Q and the gate. Its gain over `erm` is the
one to keep. `shared` has one frozen trunk, with kernel heads for members, Q and the gate. `mixed`
adds fine-tuned members to those, on two folds and with one epoch for each expert.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from adame.data.examples import Examples
from adame.data.inputs import Images
from adame.data.selection import take
from adame.data.sources.registry import DataParams, load_source
from adame.data.splits.partition import TRAIN, UNUSED
from adame.data.splits.splitting import TEST, SplitParams, make_partition
from adame.jobs.queue import JobQueue
from adame.learners.frozen.learner import Frozen
from adame.learners.neural.networks import Augment, Timm, Training
from adame.learners.registry import AnyLearner
from adame.methods.boosting import adame
from adame.methods.context import prepare_context
from adame.methods.ensemble import Ensemble
from adame.methods.members import MemberPlan
from adame.methods.params import (
    BoostParams,
    FinetuneParams,
    FitParams,
    QParams,
    WeakLearnerParams,
)
from adame.methods.trainer import Trainer

RESAMPLES = 2000


@dataclass(frozen=True)
class Plan:
    families: dict[str, AnyLearner]
    q_learner: AnyLearner | None
    """None trains the one family once on all rows, which is `erm`."""
    folds: int = 3

    def fit(self, trainer: Trainer) -> Ensemble:
        if self.q_learner is None:
            [learner] = self.families.values()
            task = trainer.task(trainer.partition.train_rows, trainer.seed("erm"))
            [member] = trainer.train([MemberPlan("erm", (trainer.job("erm", learner, task),))])
            return Ensemble.of(member)
        boost = BoostParams(weak_learner=WeakLearnerParams(calls=0))
        params = FitParams(FinetuneParams(self.families), QParams(self.q_learner), boost=boost)
        return adame(prepare_context(trainer, params))


def plans(tuned: Timm) -> dict[str, Plan]:
    assert tuned.size is not None
    frozen = Frozen(model=tuned.model, pretrained=tuned.pretrained, size=tuned.size, head="rbf")
    brief = replace(tuned, adapt=Training(epochs=1, min_steps=0))
    return {
        "erm": Plan({"tuned": tuned}, None),
        "shared": Plan({"frozen": frozen}, frozen),
        "mixed": Plan({"tuned": brief, "frozen": frozen}, frozen, folds=2),
        "tuned": Plan({"tuned": tuned}, tuned),
    }


def sample(examples: Examples, train: int, test: int) -> Examples:
    """So many random rows of each domain. Training rows come first, so a fit reads no others."""
    order = np.random.default_rng(0).permutation(len(examples))
    splits, domains = examples.splits[order], examples.domains[order]
    if TEST not in splits:
        sys.exit("The data has no `test` split. Give a table or a folder that has one.")
    rows = [
        order[(splits == split) & (domains == domain)][:count]
        for split, count in ((TRAIN, train), (TEST, test))
        for domain in range(len(examples.domain_names))
    ]
    taken = take(examples, np.concatenate(rows))
    assert isinstance(taken.inputs, Images), "the data must be images"
    # The stages read a packed copy, where a row costs less to find than in a Parquet file.
    return replace(taken, inputs=Images(taken.inputs.digests, list(taken.inputs.items)))


def measure(
    examples: Examples, chosen: dict[str, Plan], clock: Callable[[], float], seed: int = 0
) -> dict[str, Any]:
    """Each plan's cost and errors. Those but `erm` also get their gain, with a 95% interval."""
    test = np.flatnonzero(examples.splits == TEST)
    domains = [examples.domains[test] == domain for domain in np.unique(examples.domains[test])]
    results: dict[str, Any] = {}
    for name, plan in chosen.items():
        partition = make_partition(examples, SplitParams(folds=plan.folds), seed)
        unseen = np.where(partition.splits == TRAIN, TRAIN, UNUSED)
        with tempfile.TemporaryDirectory() as cache:
            queue = JobQueue(Path(cache))
            trainer = Trainer(seed, examples.inputs, replace(partition, splits=unseen), queue)
            began = clock()
            ensemble = plan.fit(trainer)
            seconds = clock() - began
            logits = ensemble.logits(partial(trainer.score, rows=test))
        wrong = logits.argmax(axis=1) != examples.labels[test]
        errors = [float(wrong[rows].mean()) for rows in domains]
        # The same seed draws the same rows for every plan, which pairs the differences.
        draw = np.random.default_rng(0).choice
        resampled = np.max([draw(wrong[d], (RESAMPLES, d.sum())).mean(1) for d in domains], axis=0)
        result = results[name] = {
            "seconds": seconds,
            "networks": ensemble.networks,
            "errors": dict(zip(examples.domain_names, errors, strict=True)),
            "worst": max(errors),
        }
        if name == "erm":
            erm, erm_resampled = result, resampled
        else:
            result["times_erm"] = seconds / erm["seconds"]
            result["gain"] = erm["worst"] - result["worst"]
            result["gain_interval"] = np.quantile(
                erm_resampled - resampled, [0.025, 0.975]
            ).tolist()
        print(name, json.dumps(result), file=sys.stderr)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path")
    parser.add_argument("--model", default="resnet18.a1_in1k")
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--train", type=int, default=256, help="training rows per domain")
    parser.add_argument("--test", type=int, default=400, help="test rows per domain")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plans", nargs="+", choices=["shared", "mixed", "tuned"])
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is shared")
    options = parser.parse_args()

    data = DataParams(source="files", path=options.path)
    examples = load_source(data, Path.cwd(), smoke=False, progress=lambda *_: None)
    examples = sample(examples, options.train, options.test)
    augment = Augment(flip_horizontal=True, shift=0.1, scale=0.1)
    tuned = Timm(model=options.model, size=options.size, augment=augment)
    tuned.check()  # Imports and the download are no plan's cost.
    wanted = ["erm", *(options.plans or plans(tuned))]
    chosen = {name: plan for name, plan in plans(tuned).items() if name in wanted}
    clock = time.process_time if options.cpu_time else time.perf_counter
    print(json.dumps(measure(examples, chosen, clock, options.seed), indent=2))


if __name__ == "__main__":
    main()
