from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from adame.core.requirement import Flagging, checks_of, fewest_examples, fit_thresholds

LEVELS = {"recall": 0.8, "precision": 0.6, "flagged": 0.1}


def draw(random, rows, clarity=3.0, together=1):
    """Calibrated log odds in four domains, from few positives to many, and a gate."""
    groups = np.arange(rows) // together
    domains = random.integers(0, 4, rows)[groups]
    gate = softmax(clarity * (random.normal(size=(rows, 4)) + clarity * np.eye(4)[domains]), 1)
    odds = np.linspace(-2, 0.5, 4)[domains] + 2.5 * random.normal(size=rows)[groups]
    return odds, gate, random.random(rows)[groups] < expit(odds), domains, groups


def fitted(measure, odds, gate, positive, domains, groups):
    rule = Flagging(measure, LEVELS[measure], 1, [])
    parts = [np.flatnonzero(domains == domain) for domain in range(4)]
    checks = checks_of(rule, 0.05, odds, positive, parts, groups)
    thresholds, passed = fit_thresholds(rule, checks, [(odds, gate)], positive)
    return replace(rule, thresholds=thresholds), passed


def holds(rule, odds, gate, positive, domains, _):
    flagged = rule.margins(odds, gate) >= 0
    if rule.measure == "flagged":
        return np.bincount(domains, flagged) <= rule.level * np.bincount(domains)
    among = positive if rule.measure == "recall" else flagged
    return np.bincount(domains, flagged & positive) >= rule.level * np.bincount(domains, among)


@pytest.mark.parametrize(
    ("measure", "clarity", "together"),
    [("recall", 3, 1), ("recall", 1, 1), ("recall", 3, 6), ("flagged", 1, 1), ("precision", 3, 1)],
)
def test_the_requirement_holds_in_every_domain(measure, clarity, together):
    random, runs = np.random.default_rng(0), 100
    everyone, broken, promised = draw(random, 60_000, clarity), 0, 0
    for _ in range(runs):
        rule, passed = fitted(measure, *draw(random, 2000 * together, clarity, together))
        broken += (passed & ~holds(rule, *everyone)).any()
        promised += passed.mean()
    assert broken <= 0.05 * runs and promised >= 0.9 * runs


def test_a_gate_flags_fewer_rows_than_one_threshold():
    odds, gate, *truth = draw(np.random.default_rng(0), 8000)
    shares = [
        (fitted("recall", odds, given, *truth)[0].margins(odds, given) >= 0).mean()
        for given in (gate, np.ones((len(odds), 1)))
    ]
    assert shares[0] < shares[1] - 0.04


@pytest.mark.parametrize("lacking", [0, 1])
def test_a_domain_needs_just_the_fewest_examples(lacking):
    odds, gate, positive, domains, groups = draw(np.random.default_rng(0), 2000)
    needed = fewest_examples("recall", 0.8, 0.05, 4)
    positive[np.flatnonzero(positive & (domains == 2))[needed - lacking :]] = False
    passed = fitted("recall", odds, gate, positive, domains, groups)[1]
    assert needed == 20 and passed.tolist() == [True, True, not lacking, True]


@pytest.mark.parametrize(
    ("measure", "flags"), [("recall", True), ("flagged", False), ("precision", False)]
)
def test_equal_scores_all_fall_on_the_safe_side(measure, flags):
    odds, gate, positive, *parts = draw(np.random.default_rng(0), 2000)
    rule, _ = fitted(measure, 0 * odds, gate[:, :1] ** 0, positive & (odds > 2), *parts)
    assert ((rule.margins(1e-5 * np.sign(odds), gate[:, :1] ** 0) >= 0) == flags).all()


def test_a_row_that_is_not_flagged_gets_the_likeliest_other_class():
    logits = np.array([[0.0, 1, 2], [3, 4, 0], [0, 4, 3]])
    decided = Flagging("recall", 0.8, 1, [-2.0, 5.0]).decide(logits, np.eye(2)[[0, 1, 1]])
    assert decided.tolist() == [1, 0, 2]
