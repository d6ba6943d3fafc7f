"""The family `trunk` against a tuned single fine-tune of the same model, and in the recipes.

    OMP_NUM_THREADS=1 python -m benchmarks.trunk FOLDER [--seeds 0 1] [--parts single recipe]

FOLDER holds pacs.parquet and sentiment.parquet. Each result goes to benchmarks/trunk.json as it
ends, and one that is there is not run again. The tables of docs/benchmarks.md are printed last.
"""

import argparse
import base64
import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from adame.data.examples import Examples
from adame.data.inputs import Features, Texts, make_images, make_texts
from adame.data.selection import take
from adame.data.sources.registry import DataParams, load_source
from adame.data.splits.partition import TRAIN, UNUSED
from adame.data.splits.splitting import TEST, SplitParams, make_partition
from adame.experiment.params.recipes import find_recipe
from adame.experiment.params.sections import parse_params
from adame.experiment.params.yaml_file import with_values
from adame.jobs.queue import JobQueue
from adame.learners.base import Workspace
from adame.learners.frozen.learner import Frozen
from adame.learners.neural.networks import Augment, Training
from adame.learners.sharing import for_one_batch
from adame.learners.tfidf import Tfidf
from adame.learners.trunk.learner import Trunk
from adame.methods.boosting import adame
from adame.methods.context import prepare_context
from adame.methods.ensemble import Ensemble
from adame.methods.members import MemberPlan
from adame.methods.params import BoostParams, FinetuneParams, FitParams, QParams, WeakLearnerParams
from adame.methods.pool import merit
from adame.methods.scoring import BatchScores
from adame.methods.trainer import Trainer
from adame.model.ensemble import Reader, Writer

RESULTS = Path(__file__).with_suffix(".json")
ROWS, WORDS, RESAMPLES = {"pacs": 600, "sentiment": 300}, 32, 2000
TRUNKS = {
    "pacs": Trunk(
        model="resnet18.a1_in1k",
        size=64,
        augment=Augment(flip_horizontal=True, shift=0.1, scale=0.1),
        train=Training(epochs=6, head_epochs=1),
    ),
    "sentiment": Trunk(
        model="sentence-transformers/all-MiniLM-L6-v2",
        max_tokens=40,
        train=Training(epochs=2, head_epochs=0.1, batch_size=16),
    ),
}
RATES = {"pacs": (5e-4, 1.5e-3, 4e-3, 1e-2), "sentiment": (2e-5, 5e-5, 1.2e-4, 3e-4)}
BESIDE = {"pacs": Frozen(model="resnet18.a1_in1k", size=64, head="rbf"), "sentiment": Tfidf()}
BOOST = BoostParams(floor=0.5, shrink=2000, weak_learner=WeakLearnerParams(calls=0))
RECIPES = {
    "pacs": ("images", "size", 70, ("dino",)),
    "sentiment": ("text", "max_tokens", 40, ("e5", "multilingual")),
}
"""Each with the setting that makes it affordable on a CPU, and the families that get it."""
MIXED = SplitParams("mixed")


@cache
def load(folder: Path, name: str) -> Examples:
    """ROWS training rows of each domain, then all test rows. Texts keep their first WORDS words."""
    data = DataParams(source="files", path=str(folder / f"{name}.parquet"))
    examples = load_source(data, Path.cwd(), smoke=False, progress=lambda *_: None)
    order = np.random.default_rng(0).permutation(np.flatnonzero(examples.splits == TRAIN))
    ours = [order[examples.domains[order] == k][: ROWS[name]] for k in np.unique(examples.domains)]
    examples = take(examples, np.concatenate([*ours, np.flatnonzero(examples.splits == TEST)]))
    assert not isinstance(examples.inputs, Features)
    items: list[Any] = list(examples.inputs.items)
    if isinstance(examples.inputs, Texts):
        return replace(examples, inputs=make_texts([" ".join(t.split()[:WORDS]) for t in items]))
    return replace(examples, inputs=make_images(items))


def stored() -> dict[str, Any]:
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def saved(key: str, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    if key not in stored():
        result = measure()
        lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in (stored() | {key: result}).items())
        RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return dict(stored()[key])


def trainer_of(examples: Examples, split: SplitParams, seed: int, work: Path) -> Trainer:
    """It scores no test row."""
    partition = make_partition(examples, split, seed)
    partition = replace(partition, splits=np.where(partition.splits == TRAIN, TRAIN, UNUSED))
    return Trainer(seed, examples.inputs, partition, JobQueue(work))


def single(learner: Trunk, trainer: Trainer) -> Ensemble:
    """One plain fine-tune on every training row."""
    task = trainer.task(trainer.partition.train_rows, trainer.seed("erm"))
    [member] = trainer.train([MemberPlan("erm", (trainer.job("erm", learner, task),))])
    return Ensemble.of(member)


def try_rate(examples: Examples, learner: Trunk, work: Path) -> dict[str, Any]:
    """The worst domain's error and loss on a fifth of the training rows."""
    trainer = trainer_of(examples, SplitParams("holdout", folds=1), 0, work)
    task = trainer.task(trainer.rows_trained(0), 0)
    job = trainer.job("erm", learner, task, scored=trainer.partition.fit_rows)
    [member] = trainer.train([MemberPlan("erm", (job,))])
    return dict(zip(("error", "loss"), merit(trainer, member.held_out), strict=True))


def mistakes(examples: Examples, logits: Any) -> dict[str, str]:
    """For each domain, its test rows' number, and a bit for each that says it is wrong."""
    test = examples.splits == TEST
    wrong, domains = logits.argmax(axis=1) != examples.labels[test], examples.domains[test]
    ours = {name: wrong[domains == k] for k, name in enumerate(examples.domain_names)}
    return {
        k: f"{len(v)} {base64.b64encode(bytes(np.packbits(v))).decode()}" for k, v in ours.items()
    }


def timed(examples: Examples, fit: Callable[[], Ensemble], spent: float = 0) -> dict[str, Any]:
    """CPU seconds to fit, and for the exported model to predict the test rows from their bytes."""
    began = time.process_time()
    ensemble = fit()
    seconds = spent + time.process_time() - began
    test = take(examples, np.flatnonzero(examples.splits == TEST)).inputs
    with tempfile.TemporaryDirectory() as folder:
        loaded = Reader(Path(folder)).ensemble(Writer(Path(folder)).ensemble(ensemble))
        began = time.process_time()
        logits = loaded.logits(BatchScores(test, for_one_batch(Workspace())).of)
        predicting = time.process_time() - began
    return {"fit": seconds, "predict": predicting, "wrong": mistakes(examples, logits)}


def tuned(name: str, examples: Examples, work: Path) -> Trunk:
    """With the best of RATES, which the single fine-tune and the trunk both get."""
    base = TRUNKS[name]
    tried = {r: replace(base, train=replace(base.train, learning_rate=r)) for r in RATES[name]}
    found = {
        rate: saved(f"{name}/rate/{rate:g}", partial(try_rate, examples, item, work / "rates"))
        for rate, item in tried.items()
    }
    return tried[min(found, key=lambda rate: (found[rate]["error"], found[rate]["loss"]))]


def against_single(name: str, examples: Examples, seed: int, work: Path) -> None:
    learner = tuned(name, examples, work)
    learner.build(trainer_of(examples, MIXED, 0, work).task(np.arange(2), 0))  # imports are free

    def fit(**beside: Any) -> Ensemble:
        params = FitParams(
            FinetuneParams({"trunk": learner, **beside}), QParams(learner), boost=BOOST
        )
        return adame(
            prepare_context(trainer_of(examples, MIXED, seed, work / f"{name}-{seed}"), params)
        )

    alone = partial(single, learner, trainer_of(examples, MIXED, seed, work / f"{name}-erm-{seed}"))
    saved(f"{name}/single/{seed}", partial(timed, examples, alone))
    spent = saved(f"{name}/trunk/{seed}", partial(timed, examples, fit))["fit"]
    # The trunk comes from the job cache this time, so its cost is added.
    both = partial(fit, beside=BESIDE[name])
    saved(f"{name}/beside/{seed}", partial(timed, examples, both, spent))


def in_recipe(name: str, examples: Examples, seed: int, work: Path) -> None:
    recipe, key, value, families = RECIPES[name]
    sections = ["train_q.learner", *(f"finetune.families.{family}" for family in families)]
    text = with_values(find_recipe(recipe).text, [(f"{item}.{key}", value) for item in sections])

    def measure(values: list[tuple[str, Any]]) -> dict[str, Any]:
        params = parse_params(with_values(text, values))
        partition = make_partition(examples, params.split, seed)
        trainer = Trainer(seed, examples.inputs, partition, JobQueue(work / f"{name}-{seed}"))
        families = {**params.finetune.families, "tuned": tuned(name, examples, work)}
        finetune = replace(params.finetune, families=families)
        context = prepare_context(trainer, replace(params.fit, finetune=finetune))
        wrong = mistakes(examples, adame(context).eval_logits())
        ours = {m.name: merit(trainer, m.held_out) for m in context.pool if m.domain is None}
        return {"held_out": ours, "wrong": wrong}

    saved(f"{name}/recipe/{seed}", partial(measure, []))
    saved(f"{name}/recipe+trunk/{seed}", partial(measure, [("split.scheme", "mixed")]))


def worst_errors(results: list[dict[str, Any]]) -> Any:
    """The mean over seeds: on the test rows, then on resamples that are the same for every plan."""
    errors = []
    for result in results:
        random, domains = np.random.default_rng(0), []
        for count, bits in map(str.split, result["wrong"].values()):
            wrong = np.unpackbits(np.frombuffer(base64.b64decode(bits), np.uint8))[: int(count)]
            domains.append([wrong.mean(), *random.choice(wrong, (RESAMPLES, len(wrong))).mean(1)])
        errors.append(np.max(domains, axis=0))
    return np.mean(errors, axis=0)


def table(pairs: dict[str, str]) -> list[str]:
    """A row for each task and plan, against the plan that `pairs` gives it, on shared seeds."""
    found, lines = stored(), []
    for name in TRUNKS:
        for plan, rival in pairs.items():
            keys = [key for key in found if key.startswith(f"{name}/{plan}/")]
            if not keys:
                continue
            ours = [found[key] for key in keys]
            other = [found[key.replace(f"/{plan}/", f"/{rival}/")] for key in keys]
            errors, rivals = worst_errors(ours), worst_errors(other)
            ratios = errors / rivals
            low, high = np.quantile(ratios[1:], [0.025, 0.975])
            cells = [name, f"`{plan}`", len(keys), f"{rivals[0]:.3f}", f"{errors[0]:.3f}"]
            cells.append(f"{ratios[0]:.2f} [{low:.2f}, {high:.2f}]")
            for cost in (cost for cost in ("fit", "predict") if cost in ours[0]):
                mine, theirs = (np.mean([item[cost] for item in side]) for side in (ours, other))
                cells.append(f"{mine / theirs:.2f} × {theirs:.0f} s")
            lines.append(f"| {' | '.join(map(str, cells))} |")
    return lines


def tables() -> list[str]:
    pairs = {"trunk": "single", "beside": "single"}, {"recipe+trunk": "recipe"}
    return ["\n".join(table(item)) for item in pairs]


def main() -> None:
    parts = {"single": against_single, "recipe": in_recipe}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--tasks", nargs="+", choices=TRUNKS, default=list(TRUNKS))
    parser.add_argument("--work", type=Path, help="an empty folder for the job caches, to keep")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in options.seeds:
            for part in options.parts:
                for name in options.tasks:
                    examples = load(options.folder, name)
                    parts[part](name, examples, seed, options.work or Path(scratch))
    print(*tables(), sep="\n\n")


if __name__ == "__main__":
    main()
