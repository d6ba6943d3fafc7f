from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from adame.errors import AdameError, InputError
from adame.learners.base import BatchLoss
from adame.learners.neural.networks import Attention, Augment, Training
from adame.learners.neural.training.batches import Batches
from adame.learners.plugins.module import Torch
from benchmarks.gpu import parts
from benchmarks.gpu.cases import Case
from tests.learners.network_tasks import (
    CPU,
    Stop,
    bars,
    first_rows,
    reviews,
    scores,
    small_cnn,
    stop_at,
    weights,
)

TASK = bars()
SEEN = []


def hooked(task, code, held=0, groups=None, balanced=False, keep_best=False, **params):
    """`task` under the loss `code`, with its last `held` rows held out."""
    count = len(task.rows)
    groups = np.arange(count) % 3 if groups is None else groups
    code = code if ":" in code else f"{__name__}:{code}"
    shares = 1.0 * (np.arange(count) >= count - held)
    loss = BatchLoss(task.objective.labels, groups, groups, shares, code, params, balanced)
    return replace(task, objective=replace(loss, keep_best=keep_best))


def watched(batch):
    SEEN.append(batch)
    return batch.losses.mean()


def remembering(batch):
    batch.state["centre"] = 0.5 * batch.state.get("centre", 0) + batch.features.detach().mean(0)
    batch.state["calls"] = batch.state.get("calls", 0) + 1
    spread = (batch.features - batch.state["centre"]).square().mean()
    return batch.losses.mean() + spread / batch.state["calls"]


def turning(batch):
    """Learns, and then unlearns."""
    return batch.losses.mean() * (1 if batch.step < batch.steps / 2 else -1)


def faulty(batch, fault):
    if fault == "state":
        batch.state["array"] = np.zeros(2)
    faults = {"rows": lambda: batch.losses, "float": lambda: 1.0, "typo": lambda: batch.logit}
    return faults.get(fault, batch.losses.mean)()


def module(outputs):
    return torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.LazyLinear(7), torch.nn.Linear(7, outputs)
    )


def test_the_mean_of_a_batchs_losses_trains_as_the_plain_loop_does():
    learner = replace(small_cnn(steps=6, label_smoothing=0.1), augment=Augment(mixup=1, shift=0.1))
    plain = learner.fit(TASK, CPU).model
    through_hook = learner.fit(hooked(TASK, "watched", groups=np.zeros(48, int)), CPU).model
    np.testing.assert_allclose(scores(through_hook, TASK), scores(plain, TASK), atol=1e-4)


def test_a_batch_holds_what_the_last_layer_of_a_users_module_reads_and_balanced_groups():
    SEEN.clear()
    learner = Torch(model=f"{__name__}:module", size=4, train=Training(steps=3, batch_size=12))
    groups = np.repeat([0, 1], [42, 6])
    learner.fit(hooked(TASK, "watched", groups=groups, balanced=True), CPU)
    assert [(batch.step, batch.steps) for batch in SEEN] == [(0, 3), (1, 3), (2, 3)]
    batch = SEEN[-1]
    assert (batch.features.shape, batch.logits.shape) == ((12, 7), (12, 2))
    assert [part.tolist() for part in batch.by_group(batch.groups)] == [[0] * 6, [1] * 6]
    expected = torch.nn.functional.cross_entropy(batch.logits, batch.labels, reduction="none")
    torch.testing.assert_close(batch.losses, expected)


def test_with_many_groups_a_balanced_batch_holds_several_rows_of_a_few():
    groups = np.arange(48) // 2
    batches = Batches(hooked(TASK, "watched", groups=groups, balanced=True), 16)
    drawn = [groups[batches.at(step)] for step in range(60)]
    assert all(np.unique(batch, return_counts=True)[1].tolist() == [4] * 4 for batch in drawn)
    assert len(np.unique(drawn)) == 24


@pytest.mark.parametrize("name", ["coral", "irm", "vrex"])
def test_a_penalty_sees_the_whole_batch_when_it_is_taken_in_parts(name):
    task = hooked(reviews(), f"adame.methods.baselines.losses:{name}", balanced=True)
    whole = Training(head_steps=2, steps=6, batch_size=14, optimiser="sgd", learning_rate=1.0)
    results = [
        scores(Attention(dropout=0.0, train=training).fit(task, CPU).model, task)
        for training in (whole, replace(whole, micro_batch_size=4))
    ]
    np.testing.assert_allclose(*results, atol=1e-5)


def test_parts_keep_their_random_numbers_and_count_once_in_batch_norm():
    learner = small_cnn(steps=4, micro_batch_size=8, stochastic_depth=0.5, optimiser="sgd")
    plain = learner.fit(TASK, CPU).model
    through_hook = learner.fit(hooked(TASK, "watched"), CPU).model
    np.testing.assert_allclose(scores(through_hook, TASK), scores(plain, TASK), atol=1e-5)


def test_state_and_the_best_checkpoint_survive_resuming(tmp_path, monkeypatch):
    monkeypatch.setenv("ADAME_CHECKPOINT_SECONDS", "0")
    learner, task = small_cnn(steps=8), hooked(TASK, "remembering", held=16, keep_best=True)
    whole = learner.fit(task, CPU)
    for step in (3, 8):
        workspace = replace(CPU, checkpoint=tmp_path / str(step))
        with pytest.raises(Stop):
            learner.fit(task, replace(workspace, progress=stop_at(step)))
        resumed = learner.fit(task, replace(workspace, progress=stop_at(0)))
        assert weights(resumed.model) == weights(whole.model)
        assert resumed.curves == whole.curves


def test_held_out_rows_are_only_measured():
    learner, groups = small_cnn(steps=8), np.arange(48) % 3
    fit = learner.fit(hooked(TASK, "watched", held=16), CPU)
    without = learner.fit(hooked(first_rows(TASK, 32), "watched"), CPU)
    assert weights(fit.model) == weights(without.model) and not without.curves
    losses = -log_softmax(scores(fit.model, TASK), 1)[np.arange(48), TASK.objective.labels]
    worst = max(losses[32:][groups[32:] == group].mean() for group in range(3))
    assert [epoch for epoch, _ in fit.curves["worst_loss"]] == [1, 2, 3, 4]
    assert fit.curves["worst_loss"][-1][1] == pytest.approx(worst, abs=1e-5)


def test_the_best_epoch_is_kept_on_request():
    errors = {}
    for keep_best in (True, False):
        task = hooked(TASK, "turning", 16, np.zeros(48, int), keep_best=keep_best)
        fit = small_cnn(steps=80, schedule="step").fit(task, CPU)
        errors[keep_best] = np.mean(
            (scores(fit.model, TASK).argmax(1) != task.objective.labels)[32:]
        )
        [(_, kept)] = fit.curves["kept_epoch"]
        assert dict(fit.curves["worst_error"])[kept] == errors[keep_best]
    assert errors[True] < 0.2 < 0.4 < errors[False]


@pytest.mark.parametrize("name", ["coral", "vrex", "group_dro"])  # the fake has no autograd.grad
def test_every_tensor_of_a_loss_lies_on_the_gpu(name):
    task = hooked(TASK, f"adame.methods.baselines.losses:{name}", 16, balanced=True, keep_best=True)
    assert parts.on_fake_cuda(Case(small_cnn(steps=2, micro_batch_size=8), task))["ok"]


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("rows", InputError, r"returned the shape \(16,\)"),
        ("float", InputError, "returned 1.0"),
        ("state", InputError, "ndarray in batch.state"),
        ("typo", AdameError, r"test_hook.py:\d+.*logit"),
    ],
)
def test_a_faulty_loss_is_named_with_its_fault(fault, kind, words):
    with pytest.raises(kind, match=words):
        small_cnn().fit(hooked(TASK, "faulty", fault=fault), CPU)
