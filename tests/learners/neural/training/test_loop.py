from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax

from adame.errors import TrainingError
from adame.learners.base import GateLoss, Labels, Teacher, WorstDomain
from adame.learners.neural.networks import Attention, Augment, Training
from adame.learners.neural.training.losses import row_loss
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
LABELS = TASK.objective.labels


@pytest.fixture(scope="module")
def trained():
    return small_cnn().fit(TASK, CPU)


def test_a_cnn_learns_rows_that_it_has_not_seen():
    fit = small_cnn(steps=250).fit(first_rows(TASK, 32), CPU)
    assert (scores(fit.model, TASK).argmax(1) == LABELS)[32:].mean() > 0.9
    assert len(fit.losses) == 200 and fit.losses[-1][0] == 250
    assert fit.losses[0][1] > 0.5 > 0.05 > fit.losses[-1][1]


def test_the_seed_alone_decides_the_result_and_global_state_is_left_alone(trained):
    state = torch.manual_seed(123).get_state()
    assert weights(small_cnn().fit(TASK, CPU).model) == weights(trained.model)
    assert weights(small_cnn().fit(replace(TASK, seed=1), CPU).model) != weights(trained.model)
    with pytest.raises(Stop):
        small_cnn().fit(TASK, replace(CPU, progress=stop_at(2)))
    assert torch.equal(torch.get_rng_state(), state)


def test_a_teachers_probabilities_are_matched():
    teacher = np.where(LABELS[:, None], [0.2, 0.7, 0.1], [0.6, 0.1, 0.3])
    task = replace(TASK, objective=Teacher(teacher), outputs=3)
    learnt = softmax(scores(small_cnn(steps=80).fit(task, CPU).model, task), 1)
    assert np.abs(learnt - teacher).mean() < 0.05


def test_group_dro_evens_out_two_domains_that_disagree():
    domains = (np.arange(48) >= 40).astype(int)
    same_image = replace(TASK, rows=np.zeros(48, int))
    chance = {}
    for objective in (Labels(domains), WorstDomain(domains, domains, 0.1)):
        fit = small_cnn(steps=80).fit(replace(same_image, objective=objective), CPU)
        chance[type(objective)] = softmax(scores(fit.model, TASK)[0])[1]
    assert chance[Labels] < 0.3
    assert chance[WorstDomain] == pytest.approx(0.5, abs=0.1)


def test_group_dro_moves_weight_to_the_domain_with_the_higher_loss():
    domains = np.arange(48) // 24
    noisy = np.where(domains, np.arange(48) // 2 % 2, LABELS)
    fits = [
        small_cnn(steps=15).fit(replace(TASK, objective=WorstDomain(noisy, domains, step)), CPU)
        for step in (0.0, 5.0)
    ]
    gaps = []
    for fit in fits:
        losses = -log_softmax(scores(fit.model, TASK), 1)[np.arange(48), noisy]
        gaps.append(losses[24:].mean() - losses[:24].mean())
    assert gaps[1] < gaps[0]


def test_the_gates_loss_is_equation_5():
    random = np.random.default_rng(0)
    logits, q, experts = (random.normal(size=shape) for shape in [(5, 3), (5, 3), (5, 3, 4)])
    labels = random.integers(4, size=5)
    ensemble = np.einsum("np,npc->nc", softmax(logits, 1), experts)
    divergence = softmax(q / 2, 1) * (log_softmax(q / 2, 1) - log_softmax(logits / 2, 1))
    expected = -0.3 * log_softmax(ensemble, 1)[range(5), labels] + 0.7 * 4 * divergence.sum(1)
    loss = row_loss(GateLoss(q, experts, labels, gamma=0.3, tau=2.0), label_smoothing=0.1)
    np.testing.assert_allclose(loss(torch.tensor(logits).float(), np.arange(5)), expected, 1e-5)


def test_a_gate_learns_which_expert_is_right_from_unmixed_images():
    experts = np.tile(4 * np.eye(2), (48, 1, 1))
    task = replace(TASK, objective=GateLoss(np.zeros((48, 2)), experts, LABELS, 0.9, 1.0))
    gate = small_cnn().fit(task, CPU).model
    assert (scores(gate, task).argmax(1) == LABELS).mean() > 0.9
    mixing = replace(small_cnn(), augment=Augment(cutmix=1.0, mixup=1.0))
    assert weights(mixing.fit(task, CPU).model) == weights(gate)


def test_micro_batches_add_up_to_the_whole_batch():
    task = reviews()
    task = replace(task, objective=WorstDomain(task.objective.labels, np.arange(64) % 3, 0.5))
    whole = Training(steps=10, batch_size=14, optimiser="sgd", learning_rate=1.0)
    results = [
        scores(Attention(dropout=0.0, train=training).fit(task, CPU).model, task)
        for training in (whole, replace(whole, micro_batch_size=4))
    ]
    np.testing.assert_allclose(*results, atol=1e-5)


@pytest.mark.parametrize("count", [1, 2, 17])
def test_tasks_near_or_below_one_batch_train(count):
    task = first_rows(TASK, count)
    fit = small_cnn(steps=None, epochs=2, min_steps=30).fit(task, CPU)
    assert (scores(fit.model, task).argmax(1) == LABELS)[:count].all()


def test_adapting_leaves_the_start_and_frozen_blocks_as_they_were(trained):
    before = weights(trained.model)
    for last_blocks, moving in ((0, {"head"}), (1, {"head", "body.layers.4"})):
        after = weights(small_cnn(last_blocks=last_blocks).fit(TASK, CPU, trained.model).model)
        moved = [name for name in before if before[name] != after[name]]
        assert {
            name.split(".branch")[0].split(".weight")[0].split(".bias")[0] for name in moved
        } == (moving)
    assert weights(trained.model) == before


def test_adapting_to_other_outputs_gives_a_new_last_layer(trained):
    task = replace(TASK, outputs=5)
    assert scores(small_cnn(steps=2).fit(task, CPU, trained.model).model, task).shape == (48, 5)


def test_more_effort_costs_more_and_gives_more_capacity(trained):
    less, more = (
        small_cnn().fit(replace(TASK, effort=effort), CPU, trained.model) for effort in (0.5, 2.0)
    )
    assert trained.capacity < less.capacity < more.capacity
    assert more.flops == 4 * less.flops


def test_flops_are_those_of_the_layers_that_run_and_train(trained):
    products = [64 * 4 * 48, 16 * 8 * 36, 16 * 8 * 72, 4 * 16 * 72, 4 * 16 * 144]
    body, head, rows = 2 * sum(products), 2 * 70 * 2, 30 * 16
    assert trained.flops == 3 * (body + head) * rows
    assert small_cnn(last_blocks=0).fit(TASK, CPU).flops == (body + 3 * head) * rows


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_learns_and_is_recorded(monkeypatch, precision):
    monkeypatch.setenv("ADAME_PRECISION", precision)
    task = reviews()
    fit = Attention(train=Training(steps=100, clip_norm=1.0)).fit(task, CPU)
    assert fit.notes["precision"] == precision
    assert (scores(fit.model, task).argmax(1) == task.objective.labels).all()


def test_a_diverged_loss_stops_training():
    with pytest.raises(TrainingError, match=r"diverged.*learning_rate"):
        small_cnn(learning_rate=1e30, optimiser="sgd").fit(TASK, CPU)


def test_running_out_of_memory_names_the_param_to_change():
    greedy = replace(CPU, progress=lambda done, total: torch.empty(1 << 58))
    with pytest.raises(TrainingError, match="micro_batch_size below 16"):
        small_cnn().fit(TASK, greedy)
