import pytest

from adame.learners.neural.networks import Encoder, Timm, Training
from adame.learners.neural.training.params import learning_rate, plan_phases

# steps, rate, warm-up, factor, steps between cuts; then the rate at chosen steps
APPENDIX_B = {
    "all domains": (
        (120_000, 1e-3, 600, 0.995, 600),
        {0: 1e-3 / 600, 299: 5e-4, 599: 1e-3, 1199: 1e-3, 1200: 9.95e-4, 119_999: 3.7066e-4},
    ),
    "one region": (
        (60_000, 1e-5, 400, 0.96, 300),
        {199: 5e-6, 399: 1e-5, 699: 1e-5, 700: 9.6e-6, 1000: 9.216e-6, 59_999: 3.0882e-9},
    ),
    "Q": (
        (60_000, 2e-4, 600, 0.96, 600),
        {59: 2e-5, 600: 2e-4, 1200: 1.92e-4, 1800: 1.8432e-4, 59_999: 3.6610e-6},
    ),
}


@pytest.mark.parametrize(("params", "rates"), APPENDIX_B.values(), ids=APPENDIX_B)
def test_the_papers_schedules_have_the_stated_rates(params, rates):
    steps, rate, warmup, factor, every = params
    training = Training(
        steps=steps,
        learning_rate=rate,
        warmup_steps=warmup,
        schedule="step",
        decay_factor=factor,
        decay_steps=every,
    )
    (phase,) = plan_phases(training, steps_per_epoch=600, effort=1)
    assert phase.steps == steps
    for step, expected in rates.items():
        assert learning_rate(training, phase, step) == pytest.approx(expected, rel=1e-3)


def test_each_phase_warms_up_and_then_follows_a_cosine():
    training = Training(head_epochs=1, epochs=11, learning_rate=0.1, warmup_steps=10)
    head, full = plan_phases(training, steps_per_epoch=10, effort=1)
    assert (head.last_blocks, full.last_blocks, full.first, full.end) == (0, None, 10, 120)
    assert learning_rate(training, head, 9) == training.head_learning_rate
    rates = [learning_rate(training, full, step) for step in (10, 20, 70, 119)]
    assert rates == pytest.approx([0.01, 0.1, 0.05, 0], abs=1e-4)


def test_a_tiny_task_gets_the_minimum_of_steps_times_its_effort():
    training = Training(epochs=2, min_steps=30, learning_rate=0.1)
    assert [phase.steps for phase in plan_phases(training, 1, effort=2)] == [60]
    assert [phase.steps for phase in plan_phases(training, 100, effort=0.5)] == [100]


def test_a_partly_given_section_keeps_its_learners_own_rate_and_length():
    assert Encoder(train=Training(epochs=9)).train.learning_rate == Encoder().train.learning_rate
    assert Timm(adapt=Training(learning_rate=1.0)).adapt.epochs == Timm().adapt.epochs
    assert Timm(train=Training(head_epochs=0)).train.head_epochs == 0
