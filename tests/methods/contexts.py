"""Small problems whose domains disagree, taken as far as the `Context` that methods read."""

from dataclasses import dataclass, field, replace

import numpy as np

from adame.data.examples import Examples
from adame.data.splits.splitting import SplitParams, make_partition
from adame.jobs.queue import JobQueue, Watcher
from adame.learners.tabular.linear import Linear
from adame.methods.context import prepare_context
from adame.methods.params import BaselineParams, FinetuneParams, FitParams, ObjectiveParams, QParams
from adame.methods.trainer import Trainer
from tests.learners.toy_tasks import as_table

DOMAINS = ("east", "north", "west")


@dataclass
class Log(Watcher):
    """The jobs that were trained, and not found in the cache."""

    trained: list = field(default_factory=list)

    def finished(self, job, result):
        if not result.reused:
            self.trained.append(job)


def examples_of(inputs, labels, domains):
    return Examples(
        inputs,
        labels,
        domains,
        np.arange(len(labels)),
        np.full(len(labels), ""),
        tuple(f"c{label}" for label in range(labels.max() + 1)),
        DOMAINS[: domains.max() + 1],
    )


def disagreeing(sizes=(360, 180, 120)):
    """Each domain has its own linear rule, and its own range of `place`. `west` is noisiest."""
    random = np.random.default_rng(0)
    domains = np.repeat(np.arange(len(sizes)), sizes)
    x, y, noise, jitter = random.normal(size=(4, len(domains)))
    rule = np.choose(domains, [x, y, -x]) + noise * np.choose(domains, [0.05, 0.1, 0.4])
    inputs = as_table({"x": x, "y": y, "place": 4.0 * domains + 0.5 * jitter})
    return examples_of(inputs, (rule > 0).astype(np.int64), domains)


def with_shortcut(sizes, agreements, shifts=(0, 0, 0)):
    """`shape` tells the class noisily. `colour` is clear, but right only by `agreements`."""
    random = np.random.default_rng(0)
    domains = np.repeat(np.arange(len(sizes)), sizes)
    labels = random.integers(2, size=len(domains))
    signs, (noise, jitter) = 2.0 * labels - 1, random.normal(size=(2, len(domains)))
    agrees = random.random(len(domains)) < np.take(agreements, domains)
    colour = np.where(agrees, signs, -signs) + 0.1 * jitter + np.take(shifts, domains)
    return examples_of(as_table({"shape": signs + noise, "colour": colour}), labels, domains)


def trainer_of(examples, cache, scheme="crossfit"):
    partition = make_partition(examples, SplitParams(scheme=scheme, folds=2), 0)
    return Trainer(0, examples.inputs, partition, JobQueue(cache, watcher=Log()))


def context_of(
    examples, cache, scheme="crossfit", families=None, q_learner=None, objective="error", **sections
):
    """`sections` replace the fields of the context that hold params."""
    finetune = FinetuneParams(families or {"linear": Linear(adapt_penalty=0.3)})
    params = FitParams(
        finetune,
        QParams(q_learner or Linear()),
        baselines=BaselineParams(cross_fit=True, stumps=10),
    )
    trainer = replace(
        trainer_of(examples, cache, scheme), objective_params=ObjectiveParams(objective)
    )
    return prepare_context(trainer, replace(params, **sections))


def changed(context, **sections):
    """The same pool under other params, with nothing fitted and an empty log."""
    queue = replace(context.trainer.queue, watcher=Log())
    trainer, params = replace(context.trainer, queue=queue), replace(context.params, **sections)
    return replace(context, trainer=trainer, params=params)


def trained(context):
    return context.trainer.queue.watcher.trained


def errors(ensemble, context, examples):
    """(p,) on the test rows."""
    rows = context.trainer.partition.eval_rows
    wrong = ensemble.eval_logits().argmax(axis=1) != examples.labels[rows]
    return np.bincount(examples.domains[rows], wrong) / np.bincount(examples.domains[rows])
