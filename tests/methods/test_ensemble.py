"""An ensemble that was stored with a fallback still applies it."""

import json
from dataclasses import replace

import numpy as np
import pytest

from adame.learners.base import Workspace
from adame.methods.boosting import adame
from adame.methods.ensemble import Fallback
from adame.methods.saving import describe, restore
from adame.methods.scoring import BatchScores
from adame.model.cascade import STEPS, Exit, cascade
from tests.learners.toy_tasks import as_table
from tests.methods.contexts import context_of, examples_of


def drawn(places, signs, sizes):
    """The class follows `x`, or `-x` in a domain whose sign is -1."""
    domains = np.repeat(np.arange(len(sizes)), sizes)
    x, jitter = np.random.default_rng(0).normal(size=(2, len(domains)))
    inputs = as_table({"x": x, "place": np.take(places, domains) + 0.5 * jitter})
    return examples_of(inputs, (np.take(signs, domains) * x > 0).astype(np.int64), domains)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    examples = drawn([0, 4, 8], [1, 1, -1], [360, 360, 120])
    context = context_of(examples, tmp_path_factory.mktemp("cache"))
    without, scores = context.fit(adame), context.gate.member.held_out
    by_domain = [scores[context.trainer.fit_domains == domain] for domain in range(3)]
    centres = np.stack([rows.mean(axis=0) for rows in by_domain])
    radii = np.array([((rows - rows.mean(axis=0)) ** 2).sum(axis=1).max() for rows in by_domain])
    return replace(without, fallback=Fallback(centres, radii, {"linear": 1.0})), without


def test_a_stranger_beyond_an_odd_domain_gets_the_common_rule_also_once_stored(fitted):
    ensemble, without = fitted
    strangers = drawn([14], [1], [200])
    named = {member.name: member for member in (*ensemble.members, *ensemble.used)}
    stored = json.loads(json.dumps(describe(ensemble.unscored(), lambda member: member.name)))
    score = BatchScores(strangers.inputs, Workspace()).of
    wrong = [
        (variant.answer(score).predicted != strangers.labels).mean()
        for variant in (without, ensemble.unscored(), restore(stored, named.__getitem__))
    ]
    assert wrong[0] > 0.8 and wrong[1] == wrong[2] < 0.2


def test_fast_prediction_and_a_known_domain_treat_strangers_as_they_should(fitted):
    ensemble, without = fitted
    strangers, rows = drawn([14], [1], [200]), np.arange(200)
    scores = BatchScores(strangers.inputs, Workspace())
    fast, _ = cascade(ensemble.pruned(), [Exit(STEPS[0], 0.0)], scores, rows)
    assert (fast.argmax(axis=1) != strangers.labels).mean() < 0.2
    known = [
        replace(variant, domain_known=True).run(scores.of, rows % 3)[0]
        for variant in (ensemble, without)
    ]
    np.testing.assert_array_equal(*known)
