import numpy as np
import pytest

from adame.core.tasks import Classification, Regression, task_of

CLASSES, VALUES = np.array([2, 0, 2, 1]), np.array([1.5, -2.0, 0.25, 9.0])


def test_data_that_names_no_class_is_a_regression():
    assert task_of(()) == Regression()
    assert task_of(("no", "yes")) == Classification(("no", "yes"))


@pytest.mark.parametrize(
    ("task", "name", "labels"),
    [
        (task_of("abc"), "squared", CLASSES),
        (task_of(()), "squared", VALUES),
        (task_of(()), "absolute", VALUES),
    ],
)
def test_a_loss_has_the_gradient_and_the_curvature_that_it_gives(task, name, labels):
    loss, step = task.loss(name), 1e-4
    targets = task.targets(labels, task.scaling(labels, by_median=False))
    scores, direction = np.random.default_rng(0).normal(size=(2, len(labels), task.outputs))
    below, at, above = (loss.each(scores + k * step * direction, targets)[0] for k in (-1, 0, 1))
    gradient = loss.each(scores, targets)[1]
    assert (gradient * direction).sum(1) == pytest.approx((above - below) / 2 / step, abs=1e-5)
    curvature = loss.curvature(gradient, targets)
    bend = (curvature * loss.centred(direction[None].copy(), curvature)[0] ** 2).sum(1)
    assert bend == pytest.approx((above - 2 * at + below) / step**2, abs=1e-4)


def test_labels_are_decoded_as_the_data_spells_them():
    assert task_of(("a", "b", "c")).decoded(CLASSES).tolist() == ["c", "a", "c", "b"]
    assert task_of(()).decoded(VALUES).tolist() == VALUES.tolist()
