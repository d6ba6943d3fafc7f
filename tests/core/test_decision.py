import numpy as np
import pytest

from adame.core.decision import fit_temperature
from adame.core.losses import softmax


@pytest.mark.parametrize("temperature", [0.3, 4.0])
def test_recovers_a_known_temperature(temperature):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(5000, 4))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(temperature * logits, labels) == pytest.approx(temperature, rel=0.05)


def test_separable_rows_give_the_confidence_that_their_number_supports():
    labels = np.arange(98) % 3
    logits = 5.0 * np.eye(3)[labels]
    assert softmax(logits / fit_temperature(logits, labels)).max() == pytest.approx(0.99)


@pytest.mark.parametrize("shape", [(0, 3), (5, 1), (5, 3)])
def test_logits_that_say_nothing_are_left_alone(shape):
    assert fit_temperature(np.zeros(shape), np.zeros(shape[0], int)) == 1
