"""What a source, a learner, a loss and a method must do, as checks for their authors' tests.

Outside code is named as in `params.yaml`. A check that fails raises `AssertionError`.
"""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from adame.core.losses import cross_entropy
from adame.core.tasks import task_of
from adame.data.examples import Examples
from adame.data.selection import take
from adame.data.sources.registry import DataParams, load_source
from adame.data.splits.splitting import SplitParams, make_partition
from adame.errors import TimeUpError
from adame.jobs.queue import JobQueue
from adame.learners.base import BatchLoss, Labels, Learner, Model, Task, Workspace
from adame.learners.kernels.learners import Hog
from adame.learners.model_folders import load_model, save_model
from adame.learners.plugins.custom import Custom
from adame.learners.tabular.linear import Linear
from adame.learners.tfidf import Tfidf
from adame.methods.baselines.hooked import BUILT_IN
from adame.methods.context import prepare_context
from adame.methods.ensemble import Ensemble
from adame.methods.params import FinetuneParams, FitParams, QParams
from adame.methods.registry import is_loss, resolve, target
from adame.methods.trainer import Trainer
from adame.provenance import plugins
from adame.provenance.hashing import digest_files

__all__ = ["check_ensemble", "check_learner", "check_loss", "check_method", "check_source"]


def check_source(source: str, **data: Any) -> Examples:
    """Returns its examples, for the other checks. `data` holds further keys of that section."""
    plugins.use_folder(Path.cwd())
    params = DataParams(source, **data)
    first, second = (load_source(params, Path.cwd(), False, lambda *_: None) for _ in range(2))
    assert first.digest == second.digest, "Two reads gave different examples."
    for column in (first.inputs, first.domains, first.groups, first.splits):
        assert len(column) == len(first), "Each label needs one input, domain, group and split."
    for column, names in ((first.labels, first.class_names), (first.domains, first.domain_names)):
        assert set(column) <= set(range(len(set(names)))), f"An index is beyond {names}."
    return first


def check_learner(learner: str | Learner, examples: Examples, **params: Any) -> None:
    """`examples` should be a few hundred rows that it can learn. `params` go to its class."""
    plugins.use_folder(Path.cwd())
    checked = Custom(learner, params) if isinstance(learner, str) else learner
    labels, classes, every = examples.labels, len(examples.class_names), np.arange(len(examples))
    trained, workspace = every[every % 4 > 0], Workspace(device="cpu")
    task = Task(examples.inputs, trained, Labels(labels[trained]), classes, seed=0)

    def fit(start: Model | None = None, **changes: Any) -> Model:
        return checked.fit(replace(task, **changes), workspace, start).model

    def scores(model: Model, rows: Any = every, inputs: Any = task.inputs) -> Any:
        found = model.scores(inputs, rows, Workspace(device="cpu"))
        assert found.shape == (len(rows), classes) and found.dtype == np.float32
        assert np.isfinite(found).all(), "Scores must be finite, also for a class with no rows."
        return found

    whole = scores(model := fit())
    loss = cross_entropy(whole[trained], labels[trained])[0].mean()
    assert loss < np.log(classes), "It does no better on its own rows than a uniform guess."
    assert model.features(task.inputs, every[:5], workspace).shape[0] == 5
    scores(model, every[:0])
    few = np.array([8, 3, 3, 1])
    alone = scores(model, np.arange(4), take(examples, few).inputs)
    assert_allclose(alone, whole[few], atol=1e-4, err_msg="A row's scores depend on other rows.")
    with TemporaryDirectory() as scratch:
        first, second, assets = (Path(scratch, name) for name in ("first", "second", "assets"))
        save_model(model, first)
        save_model(fit(inputs=take(examples, trained).inputs, rows=every[: len(trained)]), second)
        same = digest_files(first) == digest_files(second)
        assert same, "The saved bytes depend on chance, or on rows that are not in task.rows."
        model.bundle(assets)
        for loaded in (load_model(first), load_model(first, assets)):
            assert_array_equal(scores(loaded), whole, "Once loaded, it scores differently.")
    fit(model, objective=Labels((labels[trained] + 1) % classes))
    assert_array_equal(scores(model), whole, "Adapting changed the model that it started from.")
    for rows in (every[labels == labels[0]], every[:1]):
        said = scores(fit(rows=rows, objective=Labels(labels[rows])))[rows].argmax(axis=1)
        assert (said == labels[0]).all(), "Trained on one class, it names another."


def check_loss(loss: str, examples: Examples, **params: Any) -> None:
    """Trains a built-in network with it for a few steps: twice whole, and once with a break."""
    plugins.use_folder(Path.cwd())
    function = plugins.load(code := target(loss))
    assert is_loss(function), "A loss must call its first argument batch."
    learner, rows = BUILT_IN[examples.inputs.kind], np.arange(len(examples))
    learner = replace(learner, train=replace(learner.train, steps=12, batch_size=32))
    kind, balanced = task_of(examples.class_names), getattr(function, "balanced", False)
    labels = kind.targets(examples.labels, kind.scaling(examples.labels, by_median=False))
    domains, held = examples.domains, np.zeros(len(rows))
    objective = BatchLoss(labels, domains, domains, held, code, params, balanced)
    objective = replace(objective, regression="squared" if kind.is_regression else None)
    task, cpu = Task(examples.inputs, rows, objective, kind.outputs, 0), Workspace(device="cpu")

    def scores(workspace: Workspace) -> Any:
        return learner.fit(task, workspace).model.scores(task.inputs, rows, cpu)

    def stop(done: int, total: int) -> None:
        if done == total // 2:
            raise TimeUpError("Stopped, to be resumed.")

    whole = scores(cpu)
    assert whole.any(), "The network learnt nothing. The loss must depend on the logits."
    with TemporaryDirectory() as scratch, patch.dict(os.environ, ADAME_CHECKPOINT_SECONDS="0"):
        resumable = replace(cpu, checkpoint=Path(scratch, "checkpoint"))
        with suppress(TimeUpError):
            scores(replace(resumable, progress=stop))
        advice = "Keep what it remembers in batch.state, and draw random numbers from torch."
        assert_array_equal(scores(cpu), whole, f"Two runs differ. {advice}")
        assert_array_equal(scores(resumable), whole, f"A resumed run differs. {advice}")


def check_method(method: str, examples: Examples) -> None:
    """Fits it twice, on a small pool."""
    plugins.use_folder(Path.cwd())
    learner: Any = {"table": Linear(), "text": Tfidf(), "image": Hog()}[examples.inputs.kind]
    params = FitParams(FinetuneParams({learner.kind: learner}), QParams(learner))
    partition = make_partition(examples, SplitParams(folds=2), 0)
    with TemporaryDirectory() as cache:
        trainer = Trainer(0, examples.inputs, partition, JobQueue(Path(cache)))
        for function in resolve([method], partition.domain_names).values():
            first, second = (prepare_context(trainer, params).fit(function) for _ in range(2))
            check_ensemble(first, trainer)
            assert_array_equal(first.eval_logits(), second.eval_logits(), "Two fits differ.")


def check_ensemble(ensemble: Ensemble, trainer: Trainer) -> None:
    """One answer of a method: it scores each evaluated row as its saved models do."""
    partition, logits = trainer.partition, ensemble.eval_logits()
    assert logits.shape == (len(partition.eval_rows), len(partition.class_names))
    assert np.isfinite(logits).all() and ensemble.alpha.min() >= 0
    again = ensemble.logits(lambda member: trainer.score(member, partition.eval_rows))
    assert_allclose(again, logits, atol=1e-3, err_msg="Its saved models score differently.")
