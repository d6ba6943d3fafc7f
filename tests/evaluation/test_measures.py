from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import beta, binomtest
from sklearn import metrics as reference

from adame.core.intervals import Interval
from adame.evaluation.figures import figures_of
from adame.evaluation.measures import GAINS, Outcomes

COSTS = np.array([[0.0, 1.0], [5.0, 0.0]])
OF_CLASSES = {
    "error": lambda o, p: 1 - reference.accuracy_score(o.labels, o.predicted),
    "weighted_error": lambda o, p: np.average(o.labels != o.predicted, weights=o.weights),
    "balanced_error": lambda o, p: 1 - reference.balanced_accuracy_score(o.labels, o.predicted),
    "cost": lambda o, p: (reference.confusion_matrix(o.labels, o.predicted) * COSTS).sum() / len(p),
    "recall/yes": lambda o, p: reference.recall_score(o.labels, o.predicted),
    "worst_class_error": lambda o, p: (
        1 - reference.recall_score(o.labels, o.predicted, average=None).min()
    ),
    "log_loss": lambda o, p: reference.log_loss(o.labels, p),
    "auroc": lambda o, p: reference.roc_auc_score(o.labels, p),
    "average_precision": lambda o, p: reference.average_precision_score(o.labels, p),
}
OF_VALUES = {
    "rmse": reference.root_mean_squared_error,
    "mae": reference.mean_absolute_error,
    "r2": reference.r2_score,
}


def classified(rows, seed=0):
    """Two domains, a rare class, tied scores, and probabilities that are calibrated."""
    rng = np.random.default_rng(seed)
    domains = np.arange(rows) % 2
    logits = (rng.normal(size=rows) * (1 + domains) - 1.5).round(1)
    labels, predicted = (rng.random(rows) < expit(logits)).astype(int), (logits > 0).astype(int)
    truth = labels, domains, np.arange(rows), rng.uniform(0.5, 2, rows), COSTS
    answers = predicted, expit(abs(logits)), np.where(labels, logits, -logits)
    return Outcomes(("no", "yes"), ("a", "b"), *truth, *answers, positive="yes")


def regressed(rows, seed=0):
    rng = np.random.default_rng(seed)
    domains, predicted = np.arange(rows) % 2, 50 + 10 * rng.normal(size=rows)
    truth = predicted + rng.normal(size=rows) * (3 + domains), domains, np.arange(rows), None, None
    return Outcomes((), ("a", "b"), *truth, predicted, np.ones(rows))


@pytest.mark.parametrize("name", [*OF_CLASSES, *OF_VALUES])
def test_each_measure_is_scikit_learn_s(name):
    def expected(part):
        if name in OF_VALUES:
            return OF_VALUES[name](part.labels, part.predicted)
        return OF_CLASSES[name](part, expit(np.where(part.labels, part.log_odds, -part.log_odds)))

    outcomes = regressed(400) if name in OF_VALUES else classified(400)
    found = figures_of(outcomes, name).metrics[name]
    each = [expected(outcomes.take(outcomes.domains == k)) for k in (0, 1)]
    assert [figure.mean for figure in found.domains.values()] == pytest.approx(each)
    assert found.worst.mean == pytest.approx((min if name.startswith(GAINS) else max)(each))
    assert found.uniform.mean == pytest.approx(np.mean(each))
    assert found.average.mean == pytest.approx(expected(outcomes))


@pytest.mark.parametrize("name", [*OF_CLASSES, *OF_VALUES])
def test_intervals_cover_the_truth_and_are_no_wider_than_they_need_be(name):
    make, counted = regressed if name in OF_VALUES else classified, np.ones(2, bool)

    def intervals(outcomes):
        estimate = outcomes.estimate(name)
        return np.vstack(
            [e.intervals() for e in (estimate, estimate.uniform(counted), estimate.worst(counted))]
        )

    truth = intervals(make(200_000, 999))[:, 0]
    found, low, high = np.array([intervals(make(1000, seed)) for seed in range(100)]).T
    assert ((low <= truth[:, None]) & (truth[:, None] <= high)).mean(axis=1).min() >= 0.88
    assert ((high - low).mean(axis=1) < 2 * 3.92 * found.std(axis=1)).all()


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    honest = classified(100_000)
    assert honest.estimate("calibration_error").values.max() < 0.01
    sure = replace(honest, confidence=np.ones(100_000))
    assert sure.estimate("calibration_error").values == pytest.approx(sure.estimate("error").values)


def test_an_error_s_interval_is_wilson_s_even_with_no_mistake():
    outcomes = classified(60)
    for case in (outcomes, replace(outcomes, predicted=outcomes.labels)):
        found, low, high = case.estimate("error").intervals()[0]
        assert (low, high) == pytest.approx(
            binomtest(round(30 * found), 30).proportion_ci(method="wilson"), abs=1e-9
        )


def test_a_measure_is_left_out_where_it_is_not_defined():
    outcomes = classified(200)
    found = figures_of(outcomes.take((outcomes.labels == 0) | (outcomes.domains == 1)), "error")
    assert [list(found.metrics[name].domains) for name in ("auroc", "recall/yes")] == [["b"]] * 2
    assert "auroc" not in figures_of(outcomes.take(outcomes.labels == 0), "error").metrics
    flat = replace(regressed(30), labels=np.full(30, 0.1), groups=np.zeros(30, int))
    assert "r2" not in figures_of(flat, "rmse").metrics
    assert figures_of(flat, "rmse").metrics["rmse"].worst.high is None


def test_copies_within_a_group_narrow_no_interval():
    once = classified(600)
    copies = once.take(np.repeat(np.arange(600), 10))
    for name in ("error", "log_loss"):
        assert copies.estimate(name).intervals() == pytest.approx(once.estimate(name).intervals())
        assert copies.estimate(name).resampled() == pytest.approx(once.estimate(name).resampled())


def test_a_paired_interval_matches_the_normal_one_on_many_rows():
    a = classified(100_000).pooled()
    b = replace(a, predicted=np.where(np.arange(100_000) % 8, a.predicted, 0))
    gap = Interval.of((a.estimate("error").resampled() - b.estimate("error").resampled())[:, 0])
    paired = a.losses("error").astype(float) - b.losses("error")
    assert gap.mean == pytest.approx(paired.mean())
    assert gap.high - gap.low == pytest.approx(3.92 * paired.std() / 1e5**0.5, rel=0.1)


def test_the_certificate_of_classes_joins_a_limit_for_each_cell():
    outcomes = classified(400)
    cells = [
        outcomes.losses("error")[2 * outcomes.domains + outcomes.labels == k] for k in range(4)
    ]
    each = np.reshape([beta.ppf(1 - 0.05 / 4, c.sum() + 1, (~c).sum()) for c in cells], (2, 2))
    assert outcomes.limits("balanced_error", 0.05) == pytest.approx(each.mean(axis=1))
    assert outcomes.limits("worst_class_error", 0.05) == pytest.approx(each.max(axis=1))


@pytest.mark.parametrize("name", ["cost", "weighted_error", "weighted_balanced_cost"])
def test_the_certificate_of_costs_and_weights_holds_and_says_something(name):
    truth = classified(200_000, 999).estimate(name).by_domain
    limits = np.array([classified(2000, seed).limits(name, 0.1) for seed in range(100)])
    assert (limits >= truth).all(axis=1).mean() >= 0.9
    assert (limits.mean(axis=0) < 1.5 * truth).all()
