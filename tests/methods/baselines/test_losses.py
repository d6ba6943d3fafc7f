from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional

from adame.learners.neural.training.hook import Batch
from adame.methods.baselines import losses
from adame.methods.registry import ON_A_NETWORK, default_params, default_search, load_method
from tests.methods.contexts import context_of, errors, with_shortcut

GROUPS = np.repeat([0, 2, 3], [5, 4, 6])


def batch_of(step=9):
    random = torch.Generator().manual_seed(0)
    features, logits = (torch.randn(15, width, generator=random).double() for width in (4, 3))
    labels, groups = torch.randint(3, (15,), generator=random), torch.tensor(GROUPS)
    losses_of = partial(functional.cross_entropy, target=labels, reduction="none")
    on_host = {"groups": GROUPS, "domains": GROUPS}
    parts = features, logits, labels, losses_of(logits), losses_of, groups, 4, groups
    return Batch(*parts, step, 10, {}, on_host)


def each_group(values):
    return [values.numpy()[group == GROUPS] for group in (0, 2, 3)]


RISKS = np.array([part.mean() for part in each_group(batch_of().losses)])


def test_coral_adds_the_mean_distance_between_pairs_of_domains():
    a, b, c = each_group(batch_of().features)
    distances = [
        np.mean((x.mean(0) - y.mean(0)) ** 2) + np.mean((np.cov(x.T) - np.cov(y.T)) ** 2)
        for x, y in ((a, b), (a, c), (b, c))
    ]
    assert losses.coral(batch_of(), 3).item() == pytest.approx(
        RISKS.mean() + 3 * np.mean(distances)
    )


def test_irm_adds_the_products_of_different_rows_slopes():
    batch = batch_of()
    slopes = ((batch.logits.softmax(1) - functional.one_hot(batch.labels)) * batch.logits).sum(1)
    products = [np.outer(s, s)[~np.eye(len(s), dtype=bool)].mean() for s in each_group(slopes)]
    assert losses.irm(batch, 4).item() == pytest.approx((RISKS.mean() + 4 * np.mean(products)) / 4)


def test_vrex_adds_the_variance_of_the_risks_in_full_after_its_warmup():
    assert losses.vrex(batch_of(), 4).item() == pytest.approx(RISKS.mean() / 4 + RISKS.var())
    assert losses.vrex(batch_of(step=0), 4).item() == pytest.approx(RISKS.mean() + RISKS.var())


def test_group_dro_weighs_each_group_by_the_losses_that_it_has_had():
    batch = batch_of()
    for steps in (1, 2):
        weights = np.exp(0.5 * steps * RISKS)
        assert losses.group_dro(batch, 0.5).item() == pytest.approx(weights @ RISKS / weights.sum())


@pytest.mark.parametrize("name", ["group-dro", "reweight", *ON_A_NETWORK])
def test_each_has_a_search_space_over_its_params_or_its_networks(name):
    method = load_method(name)
    assert default_search(method).keys() <= default_params(method).keys()


@pytest.fixture(scope="module")
def worst_error(tmp_path_factory):
    examples = with_shortcut(sizes=(1800, 300), agreements=(0.98, 0.1))
    context = context_of(examples, tmp_path_factory.mktemp("cache"))

    def worst(name, **params):
        return errors(context.fit(partial(load_method(name), **params)), context, examples).max()

    return worst


@pytest.mark.parametrize(
    "name", ["group-dro-network", "reweight-network", "coral", "irm", "vrex", "jtt"]
)
def test_each_beats_erm_on_a_small_domain_where_a_shortcut_misleads(worst_error, name):
    """All keep their last epoch, so that the method makes the difference and not the choice."""
    erm = worst_error("erm-network", checkpoint="last")
    assert worst_error(name, checkpoint="last") < erm - 0.1


def test_reweight_beats_erm_on_a_linear_model(worst_error):
    assert worst_error("reweight") < worst_error("erm") - 0.1


@pytest.mark.parametrize(
    ("name", "agreements", "shifts"),
    [
        ("irm", (0.95, 0.8, 0.1), (0, 0, 0)),
        ("vrex", (0.95, 0.8, 0.1), (0, 0, 0)),
        ("coral", (0.95, 0.95, 0.5), (-1, 1, 4)),
    ],
)
def test_the_penalty_itself_helps_in_a_domain_never_seen(name, agreements, shifts, tmp_path):
    examples = with_shortcut((1500, 1500, 600), agreements, shifts)
    examples = replace(examples, splits=np.where(examples.domains == 2, "test", "train"))
    context = context_of(examples, tmp_path)
    labels = examples.labels[context.trainer.partition.eval_rows]

    def error(weight):
        ensemble = context.fit(partial(load_method(name), weight=weight, checkpoint="last"))
        return np.mean(ensemble.eval_logits().argmax(axis=1) != labels)

    assert error(1000) < error(0) - 0.1
