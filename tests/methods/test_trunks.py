"""A trunk in one pool with cross-fitted families: what it costs, and what it never sees."""

from dataclasses import replace

import numpy as np
import pytest

from adame.data.splits.splitting import SplitParams, make_partition
from adame.errors import InputError
from adame.evaluation.judging import judged
from adame.jobs.queue import JobQueue
from adame.learners.base import Workspace
from adame.learners.frozen.learner import Frozen
from adame.learners.neural.networks import Training
from adame.learners.tabular.linear import Linear
from adame.learners.tfidf import Tfidf
from adame.learners.trunk.learner import Trunk
from adame.methods.baselines.single import erm_of_pool
from adame.methods.boosting import WeakLearner, adame
from adame.methods.clock import Clock
from adame.methods.context import prepare_context
from adame.methods.gating import train_q
from adame.methods.members import Member
from adame.methods.params import FinetuneParams, FitParams, ObjectiveParams, QParams
from adame.methods.pool import family_learner, train_pool, with_usable_families
from adame.methods.registry import resolve
from adame.methods.scoring import BatchScores
from adame.methods.trainer import Trainer
from adame.model.ensemble import Reader, Writer
from tests.learners.toy_tasks import as_texts, toy
from tests.methods.contexts import Log, examples_of, trained, trainer_of

TRUNK = Trunk(
    pretrained=False,
    train=Training(steps=80, head_steps=0, learning_rate=1e-2),
    adapt=Training(steps=3),
)
BOTH = {"tuned": TRUNK, "words": Tfidf()}


def noise(count=600):
    """Random labels that can be memorised. The first word gives the domain."""
    random, domains = np.random.default_rng(0), np.arange(count) % 2
    words = random.integers(300, size=(count, 5))
    texts = [
        " ".join([f"d{k}", *(f"w{w}" for w in numbers)])
        for k, numbers in zip(domains, words, strict=True)
    ]
    return examples_of(as_texts(texts), random.integers(2, size=count), domains)


def context_of(cache, families, q_learner, scheme="mixed"):
    examples = noise()
    partition = make_partition(examples, SplitParams(scheme, folds=2, test=0.1, holdout=0.4), 0)
    trainer = Trainer(0, examples.inputs, partition, JobQueue(cache, watcher=Log()))
    context = prepare_context(trainer, FitParams(FinetuneParams(families), QParams(q_learner)))
    return replace(context, warn=lambda _: None)


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    context = context_of(tmp_path_factory.mktemp("cache"), BOTH, TRUNK)
    context.fit(adame)
    return context


def test_on_random_labels_every_held_out_figure_is_chance(context):
    trainer, partition = context.trainer, context.trainer.partition
    seen = partition.train_rows[partition.folds[partition.train_rows] < 0]
    assert len(context.pool) == 6
    for member in context.pool:
        assert 0.38 < (member.held_out.argmax(axis=1) != trainer.fit_labels).mean() < 0.62
        memorised = trainer.score(member, seen).argmax(axis=1) == partition.labels[seen]
        assert memorised.mean() > 0.7, "A leak would not show."
    predicted = context.fit(adame).held_out(partition).predicted
    assert 0.38 < (predicted != trainer.fit_labels).mean() < 0.62


def test_the_trunk_trains_once_for_members_q_and_gate_and_on_no_fit_row(context):
    WeakLearner(context).propose(0, 0)
    jobs = [job for job in trained(context) if job.learner == TRUNK]
    assert [job.start is None for job in jobs] == [True, False], "The trunk, and then its branches."
    assert not any(np.isin(job.task.rows, context.trainer.partition.fit_rows).any() for job in jobs)
    assert (context.gate.fit_logits.argmax(axis=1) == context.trainer.fit_domains).mean() > 0.65


def test_an_export_runs_one_network_for_all_of_them(context, tmp_path):
    members = tuple(member for member in context.pool if member.family == "tuned")
    ensemble = replace(context.fit(adame), members=members, alpha=np.ones((2, 3)), fallback=None)
    loaded = Reader(tmp_path).ensemble(Writer(tmp_path).ensemble(ensemble))
    scores, rows = (
        BatchScores(context.trainer.inputs, Workspace()),
        context.trainer.partition.eval_rows,
    )
    logits = loaded.logits(lambda member: scores.of(member, rows))
    np.testing.assert_allclose(logits, ensemble.eval_logits(), atol=1e-3)
    assert scores.runs == len(rows)


def test_crossfit_leaves_trunks_out_unless_they_are_needed(tmp_path):
    context = context_of(tmp_path, BOTH, Tfidf(), "crossfit")
    assert {member.family for member in context.pool} == {"words"}
    with pytest.raises(InputError, match=r"split\.scheme to mixed"):
        train_q(context.trainer, TRUNK)
    with pytest.raises(InputError, match=r"split\.scheme to mixed"):
        context_of(tmp_path, {"tuned": TRUNK}, Tfidf(), "crossfit")


def test_a_trunk_that_time_ran_out_on_leaves_the_others_whole(context):
    pool = train_pool(context.trainer, context.params.finetune, Clock(None, ["tuned"]))
    assert [member.name for member in pool] == ["words", "words/east", "words/north"]


@pytest.mark.parametrize("better", ["english", "multilingual"])
def test_a_trunk_with_no_model_takes_the_one_with_the_least_held_out_loss(context, better):
    right = np.eye(2, dtype=np.float32)[context.trainer.fit_labels]
    families = {name: Frozen(model=f"a/{name}") for name in ("english", "multilingual")}
    pool = [Member(name, (), 12, right * (1 + (name == better)), right) for name in families]
    params = FinetuneParams({**families, "free": Trunk(), "named": Trunk(model="a/own")})
    assert family_learner(context.trainer, params, pool, "free").model == f"a/{better}"
    assert family_learner(context.trainer, params, pool, "named").model == "a/own"


def test_methods_are_judged_with_no_further_trunk(context):
    methods = resolve(["erm-ensemble", "q-ensemble", "dmsa"], ())
    before = len(trained(context))
    for ensemble in judged(context, methods).values():
        assert ensemble.halves and ensemble.held_out(context.trainer.partition)
    assert len(trained(context)) == before


def test_erm_is_not_judged_by_a_trunks_experts_where_the_domain_is_known(context):
    trainer = replace(context.trainer, objective_params=ObjectiveParams(domain_known=True))
    pool = tuple(member for member in context.pool if member.family == "tuned")
    known = replace(context, trainer=trainer, pool=pool)
    assert [member.name for member in known.fit(erm_of_pool).members] == ["tuned"]


def test_a_tables_text_gets_its_default_families_when_its_trunk_is_left_out(tmp_path):
    trainer = trainer_of(examples_of(*toy("row")), tmp_path)
    params = FitParams(FinetuneParams({"tuned": TRUNK, "linear": Linear()}), QParams(Linear()))
    families = with_usable_families(trainer, params).finetune.families
    assert "words" in families and "tuned" not in families
