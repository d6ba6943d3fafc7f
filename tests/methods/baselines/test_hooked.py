from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from adame.errors import InputError
from adame.evaluation.judging import judged
from adame.jobs.processes import Processes
from adame.jobs.queue import JobQueue
from adame.learners.neural.networks import Attention, Cnn, Training
from adame.learners.neural.table_learner import TableNetwork
from adame.learners.tabular.linear import Linear
from adame.learners.tfidf import Tfidf
from adame.methods.baselines.hooked import BUILT_IN, network_of
from adame.methods.members import BUILT_IN_NETWORK
from adame.methods.registry import (
    ON_A_NETWORK,
    default_params,
    default_search,
    load_method,
    resolve,
)
from adame.provenance import plugins
from adame.testing import check_ensemble, check_loss
from tests.learners.toy_tasks import as_table, toy
from tests.methods.contexts import changed, context_of, disagreeing, examples_of, trained

LOSS = """
def loss(batch, margin=0.2):
    return (batch.losses - margin).abs().mean()
loss.search = {"margin": [0.1, 0.2]}

def needy(batch, margin): ...

CALLS = []
def forgetful(batch):
    CALLS[:] = [*CALLS, 1] if batch.step else [1]
    return batch.losses.mean() + batch.logits.square().mean() * len(CALLS)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(LOSS)
    plugins.use_folder(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(
        BUILT_IN, "table", TableNetwork(train=Training(steps=30, learning_rate=0.01))
    )
    yield tmp_path
    plugins.use_folder(None)


def test_a_losss_keywords_are_its_params_and_decide_what_is_trained_again(project):
    method, context = load_method("mine:loss"), context_of(disagreeing(), project / "cache")
    assert default_params(method) == {"margin": 0.2, "checkpoint": "best", "holdout": True}
    assert default_search(method) == {"margin": [0.1, 0.2]}

    def trains(**params):
        fresh = changed(context)
        load_method("mine:loss")(fresh, **params)
        return bool(trained(fresh))

    assert [trains(), trains(margin=0.2), trains(margin=0.3)] == [True, False, True]
    (project / "mine.py").write_text(LOSS.replace(".abs()", ".square()"))
    plugins.use_folder(project)
    assert trains()


def test_a_file_that_a_losss_params_name_counts_by_its_content(project):
    context = context_of(disagreeing((100, 60)), project / "cache")
    (project / "mine.py").write_text(LOSS.replace("margin=0.2", 'margin=0.2, prior="prior.txt"'))
    keys = set()
    for content in ("old", "newer", "old"):
        (project / "prior.txt").write_text(content)
        keys.add(load_method("mine:loss")(context, prior="prior.txt").members[0].models[0].key)
    assert len(keys) == 2


def test_a_worker_trains_a_loss_of_the_project(project):
    context = context_of(disagreeing((100, 60)), project / "cache")
    here = load_method("mine:loss")(context)
    with Processes([""]) as runner:
        trainer = replace(context.trainer, queue=JobQueue(project / "other", runner))
        there = load_method("mine:loss")(replace(context, trainer=trainer))
    np.testing.assert_allclose(there.eval_logits(), here.eval_logits(), atol=1e-4)
    assert there.members[0].models[0].curves.keys() == {"worst_error", "worst_loss", "kept_epoch"}


@pytest.mark.parametrize("case", ["image", "text", "worst-class", "balanced", "one domain"])
def test_each_method_trains_the_familys_network_or_a_built_in_one(case, tmp_path):
    if case in ("image", "text"):
        network = (Cnn(size=16, width=4) if case == "image" else Attention()).smoke()
        families = {"net": network} | ({"words": Tfidf()} if case == "text" else {})
        context = context_of(
            examples_of(*toy(case)), tmp_path, families=families, q_learner=network
        )
    elif case == "one domain":
        context = context_of(disagreeing((200,)), tmp_path)
    else:
        context = context_of(disagreeing(), tmp_path, objective=case)
    for method in resolve(list(ON_A_NETWORK), ()).values():
        ensemble = context.fit(method)
        check_ensemble(ensemble, context.trainer)
        assert ensemble.members[0].family == (
            "net" if case in ("image", "text") else BUILT_IN_NETWORK
        )
    train_rows = context.trainer.partition.train_rows
    assert all(np.isin(job.task.rows, train_rows).all() for job in trained(context))


@pytest.mark.parametrize("loss", ["coral", "jtt", "mine:loss"])
def test_a_loss_meets_the_listed_baselines_on_one_network_and_the_same_rows(loss, tmp_path):
    methods = resolve(["erm", "group-dro", loss], ())
    assert list(methods) == ["erm-network", "group-dro-network", "erm", "group-dro", loss]
    context, jobs = context_of(disagreeing(), tmp_path), []
    for name in ("erm-network", "group-dro-network", loss):
        context.fit(methods[name])
        jobs.append(trained(context)[-1])
    assert len({(job.learner, job.task.seed, job.task.rows.tobytes()) for job in jobs}) == 1
    assert len({job.task.objective.held.tobytes() for job in jobs}) == 1


def test_without_a_loss_no_network_is_added():
    for names in (["erm", "group-dro", "adame"], ["erm", "group-dro", "erm-network"], ["coral"]):
        assert list(resolve(names, ())) == names


def test_a_network_that_is_put_among_the_families_takes_the_built_in_ones_place(tmp_path):
    context, wide = context_of(disagreeing((60,)), tmp_path), TableNetwork(width=300)
    name, _ = network_of(context)
    finetune = replace(context.params.finetune, families={"linear": Linear(), name: wide})
    assert network_of(changed(context, finetune=finetune)) == (name, wide)


def test_a_regression_is_learnt_in_the_labels_units(tmp_path):
    BUILT_IN["table"] = TableNetwork()  # IRM's penalty holds a briefly warmed network at zero
    x, domains = np.random.default_rng(0).normal(size=600), np.arange(600) % 2
    examples = examples_of(as_table({"x": x}), domains, domains)
    examples = replace(examples, labels=500 + 20 * x, class_names=())
    context = context_of(examples, tmp_path)
    methods = resolve(list(ON_A_NETWORK), (), regression=True)
    assert ON_A_NETWORK.keys() - methods.keys() == {"group-dro-network", "jtt"}
    for name, method in methods.items():
        found = context.fit(method).answer(lambda member: member.eval_scores).predicted
        assert np.abs(found - examples.labels[context.trainer.partition.eval_rows]).mean() < 6, name


def test_no_held_out_answer_changes_with_its_own_folds_labels(tmp_path):
    context = context_of(disagreeing(), tmp_path)
    partition, methods = context.trainer.partition, resolve(["mine:loss", "jtt"], ())
    flipped = np.where(partition.folds == 1, 1 - partition.labels, partition.labels)
    trainer = replace(context.trainer, partition=replace(partition, labels=flipped))
    before, after = judged(context, methods), judged(replace(context, trainer=trainer), methods)
    inside = partition.folds[partition.fit_rows] == 1
    for name in methods:
        a, b = (fits[name].held_out(partition).probabilities for fits in (before, after))
        np.testing.assert_array_equal(a[inside], b[inside])
        assert np.abs(a - b)[~inside].max() > 0.05


def test_holdout_decides_whether_rows_are_set_aside_and_there_is_a_curve(tmp_path):
    context = context_of(disagreeing(), tmp_path)
    for holdout, share in ((True, 0.2), (False, 0)):
        [member] = context.fit(partial(load_method("coral"), holdout=holdout)).members
        assert np.mean(trained(context)[-1].task.objective.held > 0) == pytest.approx(
            share, abs=0.01
        )
        assert bool(member.models[0].curves) == holdout


def test_bad_arguments_are_refused(tmp_path):
    with pytest.raises(InputError, match="has the argument margin"):
        load_method("mine:needy")
    with pytest.raises(InputError, match="best or last"):
        load_method("coral")(context_of(disagreeing((60,)), tmp_path), checkpoint="first")


def test_the_check_finds_state_that_a_resumed_run_would_lose():
    check_loss("mine:loss", disagreeing(), margin=0.1)
    with pytest.raises(AssertionError, match="resumed run differs"):
        check_loss("mine:forgetful", disagreeing())
