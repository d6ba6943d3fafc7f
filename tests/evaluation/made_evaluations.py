"""Evaluations of made-up scores, which need no training."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from adame.core.decision import Rule
from adame.core.gate import GateHead
from adame.core.mixtures import Mixtures
from adame.data.examples import Examples
from adame.data.inputs import Features, Images, Texts, make_texts
from adame.data.splits.splitting import SplitParams, make_partition
from adame.evaluation.predictions import held_out_predictions, predict
from adame.evaluation.summary import evaluate
from adame.experiment.project.layout import Step, ancestors
from adame.experiment.project.records import Record, Run
from adame.experiment.reporting.replicates import Evaluated
from adame.jobs.job import Trained
from adame.methods.ensemble import Ensemble, Gate
from adame.methods.members import Member
from adame.methods.params import ObjectiveParams
from adame.provenance.hashing import digest

HOSTILE_DOMAINS = (
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(2)>',
    "=cmd|' /C calc'!A0",
    r"$\frac{a}{$ 50% & #1_x ~^ \input{x}",
    "北京 दिल्ली القاهرة 🙂",
    "_[link](x) **b** `c` | [red]\x1b[31m\n\u202eevil",
    "W" * 150 + "-1",
)
HOSTILE_CLASSES = ("</style></title><b>{{ 7*7 }}", "'; alert(3); // " + "y" * 120)


def make_examples(
    domains=("east", "north", "west"), classes=("no", "yes"), size=60, kind="text", **fields
):
    """`size` rows of each domain, of which the last half is `test`."""
    count = size * len(domains)
    labels = np.arange(count) % len(classes)
    examples = Examples(
        inputs=_inputs(kind, labels),
        labels=labels,
        domains=np.arange(count) // size,
        groups=np.arange(count),
        splits=np.where(np.arange(count) % size < size // 2, "train", "test"),
        class_names=tuple(classes),
        domain_names=tuple(domains),
    )
    return replace(examples, **fields)


def make_ensembles(examples, partition, seed=0):
    """`erm` and `erm-ensemble` are weak, and each expert is strong on its own domain."""
    rng = np.random.default_rng(seed)
    experts = np.array(partition.clusters)[examples.domains]

    def member(name, truth, outputs, skill, held_out=True):
        scores = rng.normal(size=(len(examples), outputs)).astype(np.float32)
        if truth.dtype.kind != "f":
            scores[np.arange(len(examples)), truth] += skill
        models = tuple(Trained(f"{name}{k}", Path(), 1.0, 1e9, 0.0, (), {}) for k in range(2))
        fit = scores[partition.fit_rows] if held_out else None
        return Member(name, models, 12.0, fit, scores[partition.eval_rows])

    classes, names = len(examples.class_names) or 1, partition.domain_names
    general = member("net", examples.labels, classes, 0.8)
    adapted = [
        member(f"net/{name}", examples.labels, classes, np.where(experts == k, 2.2, 0.5))
        for k, name in enumerate(names)
    ]
    gate = None
    if len(names) > 1:
        gate = Gate(member("(Q)", experts, len(names), 4.0), GateHead.identity(len(names)))
    alpha = np.c_[np.full(len(names), 0.3), np.eye(len(names))]
    return {
        "erm": Ensemble.of(member("(erm)", examples.labels, classes, 0.8, held_out=False)),
        "erm-ensemble": Ensemble.of(general),
        **{
            f"expert-{name}": Ensemble.of(expert)
            for name, expert in zip(names, adapted, strict=True)
        },
        "adame": Ensemble((general, *adapted), alpha, gate, 8e9),
    }


def make_evaluated(examples, replicate=0, methods=None, params=None, objective=None, **split):
    objective = objective or ObjectiveParams()
    partition = make_partition(examples, SplitParams(folds=2, **split), replicate)
    ensembles = make_ensembles(examples, partition, replicate)
    rule = Rule(scaling=partition.scaling)
    ensembles = {name: replace(ensembles[name], rule=rule) for name in methods or ensembles}
    predictions = predict(ensembles, examples, partition, objective)
    evaluation = evaluate(ensembles, predictions, examples, partition, Mixtures(), 0.05, objective)
    if "adame" in ensembles:
        evaluation = replace(evaluation, rounds=_rounds(partition.domain_names, replicate))
    children = [Run(m, digest(m, replicate), tags={"adame.method": m}) for m in ensembles]
    read = [Step.of(stage, replicate).name for stage in ancestors("evaluate")[:-1]]
    record = Record(
        "evaluate",
        replicate,
        "made",
        Run("evaluate", digest(replicate), children=children),
        params=params or {},
        params_hash=digest(params or {}),
        code={},
        code_hash=digest("code"),
        upstream={name: digest("run", name) for name in read},
        inputs={name: digest("output", name) for name in read},
        started=0,
        data_hash=examples.digest,
    )
    return Evaluated(
        record, evaluation, predictions, held_out_predictions(ensembles, partition, objective)
    )


def make_replicates(examples, count=3, **options):
    return [make_evaluated(examples, replicate, **options) for replicate in range(count)]


def _inputs(kind, labels):
    digests = make_texts([str(row) for row in range(len(labels))]).digests
    if kind == "text":
        return Texts(digests, [f"<i>review</i> number {row + 1}." for row in range(len(labels))])
    if kind == "table":
        ages = np.where(labels, np.arange(len(labels)) + 0.5, np.nan)
        return Features(digests, pd.DataFrame({"<u>age</u>": ages, "town": "Zürich"}))
    pictures = []
    for label in range(labels.max() + 1):
        content = io.BytesIO()
        Image.new("RGB", (300, 200), (200, 90 * label % 256, 40)).save(
            content, "jpeg", comment="me"
        )
        pictures.append(content.getvalue())
    return Images(digests, [pictures[label] for label in labels])


def _rounds(names, replicate):
    return [
        {
            "index": index,
            "objective": 0.6 / (index + 1 + replicate),
            "losses": {name: 0.6 / (index + 1 + k) for k, name in enumerate(names)},
            "mixture": dict.fromkeys(names, 1 / len(names)),
            "worst_domain": names[0],
            "candidates": [{"name": f"net/{names[0]} #0x1", "objective": 0.3}] if index else [],
            "decision": f"accepted net/{names[0]} #0x1" if index else "start",
            "bound": 4.5,
        }
        for index in range(3)
    ]
